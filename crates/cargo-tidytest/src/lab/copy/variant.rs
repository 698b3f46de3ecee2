//! One copy with its build.
//!
//! The copy lasts for one search. The build may last longer, with a stamp of all the files that it
//! was made from. Cargo does not know everything that a build script or a macro reads, so under
//! another stamp the members are built again. With no stamp a search was cut short, and all is.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use testmain::Env;
use tidytest_trace::Trace;

use super::build_dir::Profile;
use super::layout::Layout;
use super::location::Location;
use super::mirror::{self, Listing};
use super::variables::Variable;
use crate::cargo::{Args, Workspace};
use crate::evidence::LaunchRecord;
use crate::paths::{CACHE_TAG, remove_all};

const ERROR_LINES: usize = 30;
const STAMP: &str = "stamp";
/// The file that is written when the stamp changes.
const SINCE: &str = "since";
/// The stamp of a build whose members must not be used again.
const SPOILED: &str = "spoiled";

/// What to build in a copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wanted {
    /// The index of the unit, in a packager's copy.
    pub(super) unit: Option<usize>,
    /// The one binary. With none, it is all that the user chose.
    pub(super) binary: Option<String>,
}

pub(super) struct Variant {
    pub(super) location: Location,
    pub(super) layout: Layout,
    /// The directory that Cargo builds in, which lies in the location's.
    pub(super) target_dir: PathBuf,
    pub(super) built: HashMap<Wanted, Arc<Built>>,
    /// Whether its build is kept for the next search.
    pub(super) is_kept: bool,
    /// `None` while the build's directory may hold what a test left.
    stamp: Option<String>,
    files: Listing,
    build: Listing,
}

/// One build of a copy.
pub(crate) struct Built {
    pub(crate) location: Location,
    /// Cargo's errors, if the build failed.
    pub(crate) failure: Option<String>,
    /// What a build that failed looked for in vain.
    pub(crate) missing: Vec<PathBuf>,
    /// What makes Cargo work on this copy.
    pub(crate) args: Args,
    pub(crate) env: Env,
    /// The packager's variables among those.
    pub(crate) variables: Vec<Variable>,
    pub(super) settings: Option<String>,
    pub(super) launches: Vec<LaunchRecord>,
}

impl Built {
    /// The program of `binary`, which nextest too has started to list its tests.
    pub(crate) fn program(&self, binary: &str) -> Option<&Path> {
        let own = self.launches.iter().find(|launch| launch.binary.as_deref() == Some(binary));
        Some(&own?.executable)
    }

    /// How Cargo would start `binary`, unless the copy lacks it or nextest starts it.
    pub(crate) fn launch(&self, binary: &str) -> Result<Option<&LaunchRecord>> {
        if let Some(errors) = &self.failure {
            bail!("a copy of the workspace cannot be built:\n{}", first_lines(errors));
        }
        Ok(self
            .launches
            .iter()
            .find(|launch| launch.binary.as_deref() == Some(binary) && launch.invocation.is_some()))
    }
}

impl Variant {
    /// Makes the copy, and readies its target directory. `inputs` stands for all that a build can read.
    pub(super) fn create(
        location: Location,
        layout: Layout,
        target_dir: PathBuf,
        is_kept: bool,
        inputs: impl Hash,
        (workspace, profiles): (&Workspace, &[Profile]),
    ) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        inputs.hash(&mut hasher);
        let (stamp, stamp_file) = (format!("{:x}", hasher.finish()), location.dir.join(STAMP));
        let last = std::fs::read_to_string(&stamp_file).ok();
        remove_all(if last.is_some() { &stamp_file } else { &location.dir })?;
        let (files, build) = Default::default();
        let mut new = Self {
            location,
            layout,
            target_dir,
            built: HashMap::new(),
            is_kept,
            stamp: None,
            files,
            build,
        };
        fs_err::create_dir_all(&new.target_dir)?;
        for profile in profiles {
            if last.as_ref() != Some(&stamp) {
                profile.remove_members(workspace, &new.target_dir)?;
            }
            profile.share_dependencies(workspace, &new.target_dir)?;
        }
        remove_all(&new.location.files_dir())?;
        // A test's own build, or one with another profile, sees only by a file's time that it has changed.
        let since = new.location.dir.join(SINCE);
        if last.as_ref() != Some(&stamp) || !since.exists() {
            fs_err::write(&since, &stamp)?;
        }
        mirror::create(&new.layout, fs_err::metadata(since)?.modified()?)?;
        new.files = new.list_files()?;
        new.stamp = Some(stamp);
        Ok(new)
    }

    /// Runs `work`, which changes the variant. If it fails, the build is not kept.
    pub(super) fn change<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let stamp = self.stamp.take();
        let result = work(self)?;
        self.stamp = self.stamp.take().or(stamp);
        Ok(result)
    }

    /// Takes what a build has left as the state that each experiment starts from.
    pub(super) fn note_build(&mut self) -> Result<()> {
        let files = self.list_files()?;
        // The next copy would lack what a build script wrote there, and the script would not run.
        if self.files.differs_in(&files) {
            self.stamp = Some(SPOILED.to_owned());
        }
        (self.files, self.build) = (files, self.list_build()?);
        Ok(())
    }

    /// Undoes what an experiment changed. With a `trace` of all its processes, that needs no look at the rest.
    pub(super) fn restore(&mut self, trace: Option<&Trace>) -> Result<()> {
        let was_changed = |dir: PathBuf| {
            let Some(trace) = trace else { return true };
            let mut changed = trace.paths.iter().filter(|(_, history)| {
                history.touches.iter().any(|touch| touch.action.changes_entry())
            });
            changed.any(|(path, _)| Path::new(path).starts_with(&dir))
        };
        if was_changed(self.location.files_dir()) {
            let now = self.list_files()?;
            self.files.restore(now, &self.layout)?;
        }
        if was_changed(self.location.build_dir()) {
            let now = self.list_build()?;
            if !self.build.restore(now, &Layout::default())? {
                self.stamp = Some(SPOILED.to_owned());
            }
        }
        Ok(())
    }

    fn list_files(&self) -> Result<Listing> {
        Listing::of(&self.location.files_dir(), |_| false)
    }

    /// A build that a test made, as trybuild does, stays: it would take too long to make each time.
    fn list_build(&self) -> Result<Listing> {
        let is_a_build =
            |dir: &Path| [CACHE_TAG, ".rustc_info.json"].iter().any(|mark| dir.join(mark).exists());
        let is_skipped = |dir: &Path| {
            dir.ends_with("incremental")
                || !self.target_dir.starts_with(dir) && is_a_build(dir) && !self.is_cargos(dir)
        };
        Listing::of(&self.location.build_dir(), is_skipped)
    }

    /// Whether `dir` is the directory of a `--target`, which Cargo tags too.
    fn is_cargos(&self, dir: &Path) -> bool {
        self.built
            .values()
            .flat_map(|built| &built.launches)
            .any(|launch| launch.executable.starts_with(dir))
    }
}

impl Drop for Variant {
    /// Errors are dropped, since the next search removes whatever has no stamp.
    fn drop(&mut self) {
        let inputs = [self.location.files_dir(), self.location.settings_file()];
        let is_empty = inputs.iter().all(|path| remove_all(path).is_ok());
        match &self.stamp {
            Some(stamp) if self.is_kept && is_empty => {
                drop(std::fs::write(self.location.dir.join(STAMP), stamp))
            }
            _ => drop(remove_all(&self.location.dir)),
        }
    }
}

/// As much of Cargo's `errors` as a message shows.
pub(crate) fn first_lines(errors: &str) -> String {
    errors.lines().take(ERROR_LINES).collect::<Vec<_>>().join("\n")
}

/// Removes the variants in `dir` that a search left when it was killed.
pub(super) fn remove_unfinished(dir: &Path) -> Result<()> {
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        if !entry.path().join(STAMP).exists() {
            remove_all(&entry.path())?;
        }
    }
    Ok(())
}
