//! A directory's state, and what changed between two of them.

mod compare;
mod listing;
mod walk;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use self::listing::{Dir, Scope};
use crate::encoding::{Name, decode, encode};
use crate::error::Error;
use crate::report::Report;

/// The files and links under a directory at one moment, by their metadata.
///
/// Links are not followed. `.git`, Cargo's target directory and tagged caches are skipped.
///
/// ```
/// use treeguard::{Change, Snapshot};
///
/// let dir = tempfile::tempdir()?;
/// let before = Snapshot::take(&dir)?;
/// std::fs::write(dir.path().join("out.txt"), "stray")?;
/// let report = before.compare(&Snapshot::take(&dir)?);
/// assert_eq!(report.findings[0].change, Change::Added);
/// assert_eq!(report.findings[0].path.to_str(), Some("out.txt"));
/// # Ok::<(), treeguard::Error>(())
/// ```
#[derive(Debug)]
pub struct Snapshot {
    root: Name,
    scope: Scope,
    dirs: Vec<Dir>,
}

/// How to take a [`Snapshot`].
#[derive(Clone, Debug, Default)]
#[must_use = "options do nothing until `take`"]
pub struct SnapshotOptions {
    skip: Vec<PathBuf>,
    scope: Scope,
    skips_clock_wait: bool,
}

impl SnapshotOptions {
    /// The options of [`Snapshot::take`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out these paths, which need not exist yet.
    pub fn skip(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.skip.extend(paths);
        self
    }

    /// Lists only these entries of the directory, and all that they hold.
    pub fn only(mut self, names: &[&str]) -> Self {
        self.scope.only.extend(names.iter().map(Name::from));
        self
    }

    /// Lists caches, build output and version control too.
    pub fn complete(mut self) -> Self {
        self.scope.is_complete = true;
        self
    }

    /// Does not wait for the file clock, so a rewrite of the same size within one tick is missed.
    pub fn without_waiting(mut self) -> Self {
        self.skips_clock_wait = true;
        self
    }

    /// Lists `dir`.
    pub fn take(mut self, dir: impl AsRef<Path>) -> Result<Snapshot, Error> {
        fs_err::read_dir(dir.as_ref())?;
        let root = dunce::simplified(&fs_err::canonicalize(dir)?).to_owned();
        for path in self.skip {
            let path = dunce::canonicalize(&path).unwrap_or(path);
            self.scope.skip.extend(path.strip_prefix(&root).map(Name::from));
        }
        let snapshot = Snapshot {
            dirs: walk::walk(&root, &self.scope, None),
            root: (&root).into(),
            scope: self.scope,
        };
        if !self.skips_clock_wait {
            snapshot.wait_for_clock_tick();
        }
        Ok(snapshot)
    }
}

impl Snapshot {
    /// Lists `dir`. A subdirectory that cannot be read becomes a warning in the comparison.
    ///
    /// If a file has only just changed, this waits for the file clock's next tick (20 ms on most
    /// file systems), so that a rewrite cannot get the same timestamp.
    pub fn take(dir: impl AsRef<Path>) -> Result<Self, Error> {
        SnapshotOptions::new().take(dir)
    }

    /// What was added, modified or deleted between this snapshot and a `later` one.
    pub fn compare(&self, later: &Self) -> Report {
        let mut report = self.changes_until(later);
        report.resolve_doubts_with_git();
        report
    }

    /// The canonical path of the directory.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Encodes it for another process.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(&(&self.root, &self.scope, &self.dirs))
    }

    /// Decodes what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (root, scope, dirs) = decode(bytes)?;
        Ok(Self { root, scope, dirs })
    }

    /// Lists the same directory again. It skips what was skipped before, so a new mark hides nothing.
    pub(crate) fn retake(&self) -> Self {
        let dirs = walk::walk(self.root(), &self.scope, Some(&self.dirs));
        Self { root: self.root.clone(), scope: self.scope.clone(), dirs }
    }

    /// The comparison, with the findings that are in doubt.
    pub(crate) fn changes_until(&self, later: &Self) -> Report {
        compare::compare(later.root(), &self.dirs, &later.dirs)
    }

    /// Waits until any further write must get a newer timestamp than those listed.
    fn wait_for_clock_tick(&self) {
        const SECOND: i64 = 1_000_000_000;
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64);
        let wait_for = |changed: i64| {
            // Whole seconds mark a coarse file system; FAT counts in twos.
            let tick = if changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
            let age = now.saturating_sub(changed);
            if (-tick..tick).contains(&age) { tick - age.max(0) } else { 0 }
        };
        let files = self.dirs.iter().flat_map(|dir| &dir.files);
        if let Some(nanos @ 1..) = files.map(|(_, meta)| wait_for(meta.changed)).max() {
            std::thread::sleep(Duration::from_nanos(nanos as u64));
        }
    }
}
