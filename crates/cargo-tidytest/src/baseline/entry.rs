//! One line of the baseline, and what it matches.

use std::fmt;
use std::rc::Rc;

use fast_glob::glob_match;
use treeguard::Place;

use crate::evidence::Origin;
use crate::levels::Lint;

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
}

impl Entry {
    pub(super) fn matches(&self, claim: &Claim) -> bool {
        if self.kind != claim.kind {
            return false;
        }
        let Some(glob) = &self.path else { return self.names(&claim.origin) };
        // A fixed path is the same stray whoever leaves it, and so is a directory with its maker's files.
        let is_anyones = !is_pattern(glob)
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
            && self.covers(claim)
            && (is_anyones || self.binary == claim.origin.binary)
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
