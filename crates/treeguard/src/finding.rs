//! One thing that a run left behind.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// How many of a directory's entries a finding names.
const FIRST_ENTRIES: usize = 3;

/// Where something was left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    /// The directory that the tests ran in.
    Tree,
    /// The temp directory.
    Temp,
    /// The home directory. Only `cargo tidytest` looks there.
    Home,
    /// Any other path. Only `cargo tidytest` looks there.
    Outside,
    /// The process table.
    Process,
}

/// What happened to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Change {
    /// It is new.
    Added,
    /// It was written to, or its permissions changed.
    Modified,
    /// It is gone.
    Deleted,
    /// A test tried to change it, and `cargo tidytest` refused.
    Blocked,
}

/// One thing that a run left behind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Where.
    pub place: Place,
    /// What happened.
    pub change: Change,
    /// The path, relative to its place; absolute for [`Place::Outside`]. For a process, its
    /// command line.
    pub path: PathBuf,
    /// The absolute path. It is empty for a process.
    pub absolute: PathBuf,
    /// The id of a process.
    pub pid: Option<u32>,
    /// When it last changed, by the file system's clock. It is unknown for a deleted file.
    pub changed_at: Option<SystemTime>,
    /// The size that a modified or deleted file had.
    pub old_len: Option<u64>,
    /// Why a file that looks modified may not be.
    pub ctime_only: Option<CtimeOnly>,
    /// The outermost new directory that holds it, relative to its place.
    pub new_dir: Option<PathBuf>,
    /// What it holds, if it is a directory that is reported as a whole.
    pub contents: Option<Contents>,
}

/// Why a file may not have been modified, though its change time moved.
///
/// Its size, its mode and its time of writing are as they were. So either a rewrite put that time
/// back, or something harmless happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CtimeOnly {
    /// Nothing else changed, as after a short-lived hard link or a rename there and back.
    OnlyTouched,
    /// Its number of hard links changed, which would explain it.
    Relinked,
}

/// The entries of a leaked directory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// The first few names, sorted.
    pub first: Vec<PathBuf>,
    /// How many there are.
    pub count: usize,
}

impl Finding {
    /// A finding at `path` under the directory `base`, of which nothing more is known.
    pub fn new(place: Place, change: Change, base: &Path, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self {
            place,
            change,
            absolute: if place == Place::Process { PathBuf::new() } else { base.join(&path) },
            path,
            pid: None,
            changed_at: None,
            old_len: None,
            ctime_only: None,
            new_dir: None,
            contents: None,
        }
    }

    /// A process that is still running.
    pub fn process(command: &str, pid: u32) -> Self {
        Self { pid: Some(pid), ..Self::new(Place::Process, Change::Added, Path::new(""), command) }
    }

    /// A new entry at `path` under `base`. A directory is one finding, with its first entries.
    pub fn added_whole(place: Place, base: &Path, path: impl Into<PathBuf>) -> Self {
        let mut finding = Self::new(place, Change::Added, base, path);
        let Ok(metadata) = finding.absolute.symlink_metadata() else { return finding };
        finding.changed_at = metadata.modified().ok();
        if metadata.is_dir() {
            let entries = finding.absolute.read_dir().into_iter().flatten().flatten();
            finding.contents =
                Some(Contents::of(entries.map(|entry| entry.file_name().into()).collect()));
        }
        finding
    }

    /// The path as reports give it: a command line as it is, and any other with `/` between parts.
    pub fn path_text(&self) -> String {
        match self.place {
            Place::Process => self.path.display().to_string(),
            _ if self.path.as_os_str().is_empty() => ".".to_owned(),
            _ => crate::text::path(&self.path),
        }
    }
}

impl Contents {
    pub(crate) fn of(mut names: Vec<PathBuf>) -> Self {
        let count = names.len();
        names.sort();
        names.truncate(FIRST_ENTRIES);
        Self { first: names, count }
    }
}

impl Place {
    /// Every place.
    pub const ALL: [Self; 5] = [Self::Tree, Self::Temp, Self::Home, Self::Outside, Self::Process];

    /// Its name in reports and settings, such as `tree`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tree => "tree",
            Self::Temp => "temp",
            Self::Home => "home",
            Self::Outside => "outside",
            Self::Process => "process",
        }
    }

    /// The place with this [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|place| place.name() == name)
    }
}

/// Its name in reports, such as `added`.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
            Self::Blocked => "blocked",
        })
    }
}
