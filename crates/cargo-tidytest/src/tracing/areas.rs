//! What each part of the file system is to a run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cargo::cargo_home;
use crate::paths::{StoredPath, resolved};
use crate::project::Project;

/// What Cargo and rustup write whenever they run, unlike their programs, settings and credentials.
const CARGO_CACHES: &str = "registry git .package-cache .package-cache-mutate .global-cache .global-cache-journal .global-cache-wal .global-cache-shm";
const RUSTUP_CACHES: &str = "tmp downloads update-hashes";
const SHARED_TEMP: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const KERNEL: [&str; 3] = ["/proc", "/dev/pts", "/dev/mqueue"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Area {
    /// Any write is fine.
    Free,
    /// The source tree.
    Tree,
    /// The run's own temp directory.
    Temp,
    /// The run's own home.
    Home,
    /// `CARGO_TARGET_TMPDIR`, where tests may leave anything but may still collide.
    TargetTemp,
    /// A temp directory that other programs use too.
    SharedTemp,
    /// The project's git repository.
    Repository,
    /// The user's own home.
    RealHome,
    /// Everything else.
    Elsewhere,
}

/// Canonical directories with their areas. The longest that holds a path decides.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Areas(Vec<(StoredPath, Area)>);

impl Areas {
    pub(crate) fn new(subject: &Project, scratch: &Path, temp: &Path, home: &Path) -> Self {
        let tree = &subject.tree;
        let mut areas = Self(Vec::new());
        // Of two equal directories, the later one wins.
        areas.add(Area::Elsewhere, tree.work_trees.iter().map(|dir| dir.to_path_buf()));
        areas.add(Area::RealHome, std::env::home_dir().filter(|home| home.parent().is_some()));
        areas.add(
            Area::SharedTemp,
            SHARED_TEMP.map(PathBuf::from).into_iter().chain([std::env::temp_dir()]),
        );
        areas.add(Area::Free, KERNEL.map(PathBuf::from).into_iter().chain([scratch.to_owned()]));
        areas.add(Area::Free, tree.skip.iter().map(|dir| dir.to_path_buf()));
        let rustup_home = std::env::var_os("RUSTUP_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".rustup")));
        for (tool_home, caches) in [(cargo_home(), CARGO_CACHES), (rustup_home, RUSTUP_CACHES)] {
            areas.add(
                Area::Free,
                tool_home.iter().flat_map(|dir| caches.split(' ').map(|name| dir.join(name))),
            );
            areas.add(Area::Elsewhere, tool_home);
        }
        areas.add(Area::Tree, tree.dirs().map(Path::to_owned));
        areas.add(
            Area::TargetTemp,
            subject
                .cargo()
                .iter()
                .flat_map(|cargo| &cargo.workspace.output_dirs)
                .map(|dir| dir.join("tmp")),
        );
        areas.add(Area::Repository, tree.repository.iter().map(|dir| dir.to_path_buf()));
        // git-lfs writes there whenever git looks at a changed file.
        areas.add(Area::Free, tree.repository.iter().map(|dir| dir.join("lfs")));
        areas.add(
            Area::Free,
            ["/proc/self/fd/1", "/proc/self/fd/2"]
                .iter()
                .filter_map(|link| Path::new(link).canonicalize().ok()),
        );
        areas.add(Area::Temp, [temp.to_owned()]);
        areas.add(Area::Home, [home.to_owned()]);
        areas.0.reverse();
        areas.0.sort_by_key(|(dir, _)| std::cmp::Reverse(dir.as_os_str().len()));
        areas
    }

    /// The area of `path`, and the directory that decides it.
    pub(crate) fn find(&self, path: &Path) -> (&Path, Area) {
        // By bytes, since this runs for each call of each test.
        let bytes = path.as_os_str().as_encoded_bytes();
        let holds = |dir: &Path| {
            bytes
                .strip_prefix(dir.as_os_str().as_encoded_bytes())
                .is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
        };
        let found = self.0.iter().find(|(dir, _)| holds(dir));
        found.map_or((Path::new("/"), Area::Elsewhere), |(dir, area)| (dir, *area))
    }

    pub(crate) fn of(&self, path: &Path) -> Area {
        self.find(path).1
    }

    /// Whether a free directory lies inside `dir`, which then had to be made for its sake.
    pub(crate) fn leads_to_free(&self, dir: &Path) -> bool {
        self.0.iter().any(|(free, area)| *area == Area::Free && free.starts_with(dir))
    }

    fn add(&mut self, area: Area, dirs: impl IntoIterator<Item = PathBuf>) {
        self.0.extend(
            dirs.into_iter()
                .filter(|dir| !dir.as_os_str().is_empty())
                .map(|dir| (resolved(&dir).into(), area)),
        );
    }
}

impl Area {
    /// Whether what is left here is a finding in the place `outside`.
    pub(crate) fn is_outside(self) -> bool {
        matches!(self, Self::SharedTemp | Self::RealHome | Self::Elsewhere | Self::Repository)
    }
}
