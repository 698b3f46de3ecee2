//! One line of the baseline, and what it matches.

use std::fmt;
use std::rc::Rc;

use fast_glob::glob_match;
use treeguard::{Change, Place};

use crate::evidence::{Origin, Provenance};
use crate::levels::{Lint, SearchKind};

/// The test name that stands for every test of the binary. An untraced run knows no more than the
/// binary.
pub(super) const ANY_TEST: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) binary: Option<String>,
    pub(super) who: Who,
    pub(super) kind: Kind,
    /// A glob. With a `/` at its end it covers a directory and all that it holds.
    pub(super) path: Option<String>,
    /// The kind of change that was blessed. Lints and processes have none, and nor have entries from before version 3.
    pub(super) change: Option<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Who {
    /// No test is named. An entry with a path then matches any test, and one without matches a call
    /// whose test is unknown.
    Unnamed,
    /// A doctest's name lacks its line, which moves.
    Test(String),
    /// Code that runs for whichever test gets there first, such as the closure of a `Once`.
    Function(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Place(Place),
    Lint(Lint),
}

/// One origin's part in one finding or warning. Each needs an entry.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub(super) origin: Rc<Origin>,
    pub(super) kind: Kind,
    /// The finding's path or the warning's subject. A process has none.
    pub(super) path: Option<String>,
    /// Whether the origin wrote inside the directory at `path`, and did not make that.
    pub(super) is_inside: bool,
    /// The directory that this run made for it, at or above `path`.
    pub(super) new_dir: Option<String>,
    /// Whether its own test made that directory, as any test may that finds it missing.
    pub(super) made_dir: bool,
    /// What was done to the path, and whose file that was. Lints and processes have neither.
    pub(super) change: Option<(Change, Provenance)>,
}

impl Entry {
    pub(super) fn matches(&self, claim: &Claim) -> bool {
        if self.kind != claim.kind || !self.accepts_change(claim) {
            return false;
        }
        let Some(glob) = &self.path else { return self.names(&claim.origin) };
        // A fixed path is the same stray whoever leaves it, and so is a directory with its maker's files.
        let is_anyones = !is_pattern(glob)
            && !self.is_by_portable()
            && match glob.strip_suffix('/') {
                None => !claim.is_inside || claim.made_dir,
                Some(dir) => {
                    claim.made_dir
                        && claim.new_dir.as_ref().is_some_and(|made| is_within(dir, made))
                }
            };
        let may_be_inside = glob.ends_with('/') || !claim.is_inside || claim.made_dir;
        self.covers(claim) && may_be_inside && (is_anyones || self.names(&claim.origin))
    }

    /// Whether it may be for `claim`, of which an untraced run knows only the binary.
    pub(super) fn may_match(&self, claim: &Claim) -> bool {
        let is_anyones =
            self.path.as_ref().is_some_and(|glob| self.binary.is_none() || !is_pattern(glob));
        self.kind == claim.kind
            && self.accepts_change(claim)
            && self.covers(claim)
            && (is_anyones || self.binary == claim.origin.binary)
    }

    /// Whether the change of `claim` is of the kind that was blessed.
    ///
    /// A test that adds a file finds that file on the next run. So an entry for an addition also accepts
    /// a change to what may be its own leak. The less the entry names, the surer that must be.
    pub(super) fn accepts_change(&self, claim: &Claim) -> bool {
        let Some((change, provenance)) = claim.change else { return true };
        let glob = self.path.as_deref().unwrap_or_default();
        let is_dir = glob.ends_with('/');
        let names_file = !glob.is_empty() && !is_dir && !is_pattern(glob);
        let has_word =
            glob.rsplit('/').next().is_some_and(|name| name.contains(char::is_alphanumeric));
        match (self.change, change, provenance) {
            // An older entry does not say what was blessed, and that was seldom the loss of a file.
            (None, Change::Deleted, Provenance::Tracked | Provenance::Untracked) => false,
            (None, ..) if names_file => true,
            (_, _, Provenance::Tracked) => names_file && self.change == Some(change),
            (Some(Change::Deleted), Change::Deleted, _) => {
                has_word || names_file || glob.is_empty()
            }
            (Some(blessed), ..) if blessed == change => true,
            // With no git, a file that was blessed as modified may have been the test's own leak.
            (Some(Change::Modified), _, Provenance::Leftover | Provenance::Rewritten) => true,
            (Some(Change::Modified | Change::Deleted | Change::Blocked), ..)
            | (_, Change::Blocked, _) => false,
            (_, _, Provenance::Leftover) | (_, Change::Modified, Provenance::Rewritten) => true,
            (_, Change::Modified, Provenance::Untracked) => has_word || names_file || is_dir,
            (_, Change::Modified, Provenance::Unknown) => has_word || names_file,
            _ => false,
        }
    }

    /// Whether it names a subject that only `--portable` gives.
    pub(super) fn is_by_portable(&self) -> bool {
        matches!((self.kind, &self.path), (Kind::Lint(lint), Some(subject)) if is_proved(lint, subject))
    }

    /// Whether it is for a path, and from before entries said which kind of change they accept.
    pub(super) fn lacks_change(&self) -> bool {
        self.change.is_none() && matches!(self.kind, Kind::Place(place) if place != Place::Process)
    }

    fn covers(&self, claim: &Claim) -> bool {
        let (Some(glob), Some(path)) = (&self.path, &claim.path) else {
            return self.path.is_none();
        };
        match glob.strip_suffix('/') {
            Some(dir) => glob_match(dir, path) || glob_match(format!("{dir}/**"), path),
            None => glob_match(glob, path),
        }
    }

    fn names(&self, origin: &Origin) -> bool {
        let is_in_binary = self.binary == origin.binary;
        match &self.who {
            Who::Unnamed if self.path.is_some() => is_in_binary || self.binary.is_none(),
            Who::Unnamed => is_in_binary && origin.test.is_none(),
            Who::Test(test) => {
                is_in_binary
                    && (test == ANY_TEST || origin.test.as_deref().map(stable_name) == Some(test))
            }
            // An optimised build may have lost the function's name.
            Who::Function(function) => {
                let is_lost = origin
                    .setup
                    .as_ref()
                    .is_some_and(|setup| setup.is_empty() || function.is_empty());
                is_in_binary && (is_lost || origin.function() == Some(function))
            }
        }
    }
}

impl Who {
    /// Whom an entry for `origin` names.
    pub(super) fn of(origin: &Origin) -> Self {
        match (&origin.setup, &origin.test, origin.function()) {
            (None, Some(test), _) => Self::Test(stable_name(test).to_owned()),
            (_, _, Some(function)) => Self::Function(function.to_owned()),
            _ => Self::Unnamed,
        }
    }
}

/// Whether only `--portable` fires `lint` with this `subject`.
pub(super) fn is_proved(lint: Lint, subject: &str) -> bool {
    match lint {
        Lint::HomeWrite => subject == "~",
        Lint::HomeRead | Lint::Program => false,
        _ => lint.search() == Some(SearchKind::Portable),
    }
}

/// Whether `glob` has a wildcard.
pub(super) fn is_pattern(glob: &str) -> bool {
    glob.replace("\\\\", "").replace("\\*", "").contains('*')
}

fn is_within(path: &str, dir: &str) -> bool {
    std::path::Path::new(path).starts_with(dir)
}

/// A test's name, less the line of a doctest such as `src/lib.rs - save (line 6)`.
pub(super) fn stable_name(test: &str) -> &str {
    test.rsplit_once(" (line ")
        .filter(|(item, _)| item.contains(" -"))
        .map_or(test, |(item, _)| item)
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Place(place) => place.name(),
            Kind::Lint(lint) => lint.name(),
        };
        let who = match &self.who {
            Who::Test(name) | Who::Function(name) => Some(name),
            Who::Unnamed => None,
        };
        let names: Vec<_> =
            self.binary.iter().chain(who).chain(&self.path).map(String::as_str).collect();
        write!(f, "{} ({kind})", names.join(" "))
    }
}
