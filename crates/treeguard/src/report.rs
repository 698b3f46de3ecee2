//! What the guards find, as data. `render` turns it into text.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Where something was left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// The folder that the tests ran in.
    Tree,
    /// The temp folder.
    Temp,
    /// The home folder. Only `cargo tidytest` looks there.
    Home,
    /// The process table.
    Process,
}

/// What happened to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// It is new.
    Added,
    /// It was written to, or its permissions changed.
    Modified,
    /// It is gone.
    Deleted,
}

/// One thing that a run left behind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Where.
    pub place: Place,
    /// What happened.
    pub change: Change,
    /// The path, relative to its place. For a process, its command line.
    pub path: PathBuf,
    /// The id of a process.
    pub pid: Option<u32>,
    #[doc(hidden)]
    pub culprits: Vec<Culprit>,
}

impl Finding {
    #[doc(hidden)]
    pub fn new(place: Place, change: Change, path: impl Into<PathBuf>) -> Self {
        Self { place, change, path: path.into(), pid: None, culprits: Vec::new() }
    }
}

/// A test that reproduced a finding when it ran alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Culprit {
    /// Its name, as the harness prints it.
    pub name: String,
    /// A shell command that runs it again.
    pub rerun: String,
}

/// All that a check has to say. `{}` prints it, and `{:#}` adds terminal colours.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// What was left, sorted by place and path. Any finding fails a run.
    pub findings: Vec<Finding>,
    /// Where a guard could not look. A warning does not fail a run.
    pub warnings: Vec<String>,
    /// What helps to read the findings.
    pub notes: Vec<String>,
}

impl Report {
    /// Whether nothing was found.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    /// Adds all that `other` says.
    pub fn merge(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.findings.sort_by(|a, b| (a.place, &a.path, a.pid).cmp(&(b.place, &b.path, b.pid)));
        self.warnings.extend(other.warnings);
        self.notes.extend(other.notes);
    }

    #[doc(hidden)]
    pub fn of(findings: impl IntoIterator<Item = Finding>) -> Self {
        let mut report = Self::default();
        report.merge(Self { findings: findings.into_iter().collect(), ..Self::default() });
        report
    }

    #[doc(hidden)]
    pub fn warning(text: String) -> Self {
        Self { warnings: vec![text], ..Self::default() }
    }
}
