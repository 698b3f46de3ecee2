//! What each part of the file system is to a run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use treeguard::{Change, Finding, Place};

use super::stored::{StoredPath, cargo_home, resolved, tool_home};
use super::tree::Tree;

/// What Cargo and rustup write whenever they run, unlike their programs, settings and credentials.
const CARGO_CACHES: &str = "registry git .package-cache .package-cache-mutate .global-cache .global-cache-journal .global-cache-wal .global-cache-shm";
const RUSTUP_CACHES: &str = "tmp downloads update-hashes";
const REPOSITORY_CACHES: &str = "lfs/tmp lfs/cache lfs/logs cache wcache";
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
    /// `$XDG_RUNTIME_DIR`, which lies in the run's home and not in a real one.
    Runtime,
    /// `CARGO_TARGET_TMPDIR`, where tests may leave anything but may still collide.
    TargetTemp,
    /// A temp directory that other programs use too.
    SharedTemp,
    /// The project's git, Jujutsu or Mercurial repository.
    Repository,
    /// Git LFS's objects, to which anyone may add.
    ObjectStore,
    /// This tool's own files, and the originals that `--undo` puts back.
    Store,
    /// The user's own home.
    RealHome,
    /// Everything else.
    Elsewhere,
}

/// Canonical directories with their areas. The longest that holds a path decides.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Areas(Vec<(StoredPath, Area)>);

/// What a path is to the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Class<'a> {
    pub(crate) area: Area,
    /// The directory that decides it.
    pub(crate) top: &'a Path,
}

/// The directories that were made for one run.
pub(crate) struct RunDirs<'d> {
    /// The directory that holds the run's other directories.
    pub(crate) scratch: &'d Path,
    pub(crate) temp: &'d Path,
    pub(crate) home: &'d Path,
    pub(crate) runtime: Option<PathBuf>,
    /// The directory of this tool's own files, which outlasts the run.
    pub(crate) store: PathBuf,
}

impl Areas {
    pub(crate) fn new(tree: &Tree, target_temps: Vec<PathBuf>, run: RunDirs<'_>) -> Self {
        let RunDirs { scratch, temp, home, runtime, store } = run;
        let mut areas = Self::default();
        areas.add(Area::Elsewhere, tree.work_trees.iter().map(|dir| dir.to_path_buf()));
        areas.add(Area::RealHome, std::env::home_dir().filter(|home| home.parent().is_some()));
        areas.add(
            Area::SharedTemp,
            SHARED_TEMP.map(PathBuf::from).into_iter().chain([std::env::temp_dir()]),
        );
        areas.add(Area::Free, KERNEL.map(PathBuf::from).into_iter().chain([scratch.to_owned()]));
        areas.add(Area::Free, tree.skip.iter().map(|dir| dir.to_path_buf()));
        let rustup_home = tool_home("RUSTUP_HOME", ".rustup");
        for (tool_home, caches) in [(cargo_home(), CARGO_CACHES), (rustup_home, RUSTUP_CACHES)] {
            areas.add(
                Area::Free,
                tool_home.iter().flat_map(|dir| caches.split(' ').map(|name| dir.join(name))),
            );
            areas.add(Area::Elsewhere, tool_home);
        }
        areas.add(Area::Tree, tree.dirs().map(Path::to_owned));
        areas.add(Area::TargetTemp, target_temps);
        areas.add(Area::Repository, tree.repository.iter().map(|dir| dir.to_path_buf()));
        // Reading a repository writes to these. git-lfs also adds an object for each changed file.
        let in_repository = |names: &'static str| {
            tree.repository.iter().flat_map(move |dir| names.split(' ').map(|name| dir.join(name)))
        };
        areas.add(Area::Free, in_repository(REPOSITORY_CACHES));
        areas.add(Area::ObjectStore, in_repository("lfs/objects"));
        areas.add(Area::Store, [store]);
        areas.add(
            Area::Free,
            ["/proc/self/fd/1", "/proc/self/fd/2"]
                .iter()
                .filter_map(|link| Path::new(link).canonicalize().ok()),
        );
        areas.add(Area::Temp, [temp.to_owned()]);
        areas.add(Area::Home, [home.to_owned()]);
        areas.add(Area::Runtime, runtime.filter(|dir| dir.starts_with(home)));
        areas.0.into_iter().collect()
    }

    /// The one answer to what `path` is.
    pub(crate) fn classify(&self, path: &Path) -> Class<'_> {
        // By bytes, since this runs for each call of each test.
        let bytes = path.as_os_str().as_encoded_bytes();
        let holds = |dir: &Path| {
            bytes.strip_prefix(dir.as_os_str().as_encoded_bytes()).is_some_and(|rest| {
                rest.first().is_none_or(|&next| std::path::is_separator(next.into()))
            })
        };
        let found = self.0.iter().find(|(dir, _)| holds(dir));
        let (top, area) =
            found.map_or((Path::new("/"), Area::Elsewhere), |(dir, area)| (dir, *area));
        // Coverage writes a profile wherever a process ends.
        let is_profile = bytes.ends_with(b".profraw") && !area.is_private();
        Class { area: if is_profile { Area::Free } else { area }, top }
    }

    pub(crate) fn of(&self, path: &Path) -> Area {
        self.classify(path).area
    }

    /// `path` as a finding would have it. `root` is the tree's.
    pub(crate) fn as_finding(&self, path: &Path, root: &Path, change: Change) -> Finding {
        let Class { area, top } = self.classify(path);
        let home = || self.classify(top.parent().unwrap_or(top)).top;
        let (place, base) = match area {
            Area::Tree | Area::TargetTemp if path.starts_with(root) => (Place::Tree, root),
            Area::Temp => (Place::Temp, top),
            Area::Home => (Place::Home, top),
            Area::Runtime => (Place::Home, home()),
            _ => (Place::Outside, Path::new("")),
        };
        Finding::new(place, change, base, path.strip_prefix(base).unwrap_or(path))
    }

    /// Whether a free directory lies inside `dir`, which then had to be made for its sake.
    pub(crate) fn leads_to_free(&self, dir: &Path) -> bool {
        self.0.iter().any(|(free, area)| *area == Area::Free && free.starts_with(dir))
    }

    /// Whether `dir` is, or holds, any directory that decides an area.
    pub(crate) fn leads_to_any(&self, dir: &Path) -> bool {
        self.0.iter().any(|(top, _)| top.starts_with(dir))
    }

    fn add(&mut self, area: Area, dirs: impl IntoIterator<Item = PathBuf>) {
        self.0.extend(
            dirs.into_iter()
                .filter(|dir| !dir.as_os_str().is_empty())
                .map(|dir| (resolved(&dir).into(), area)),
        );
    }
}

/// Of two equal directories, the later one wins.
impl FromIterator<(StoredPath, Area)> for Areas {
    fn from_iter<I: IntoIterator<Item = (StoredPath, Area)>>(areas: I) -> Self {
        let mut areas: Vec<_> = areas.into_iter().collect();
        areas.reverse();
        areas.sort_by_key(|(dir, _)| std::cmp::Reverse(dir.as_os_str().len()));
        Self(areas)
    }
}

impl Area {
    /// Whether nothing there is the user's.
    pub(crate) fn is_private(self) -> bool {
        matches!(self, Self::Temp | Self::Home | Self::Runtime | Self::TargetTemp)
    }

    /// Whether what is left here is a finding in the place `outside`.
    pub(crate) fn is_outside(self) -> bool {
        matches!(self, Self::SharedTemp | Self::RealHome | Self::Elsewhere | Self::Repository)
    }
}
