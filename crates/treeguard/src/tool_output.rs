//! Changes that test tools make on purpose.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use testmain::Env;

use crate::finding::{Change, Finding, Place};
use crate::report::Report;

/// A variable that asks a library to rewrite its snapshots.
struct Request {
    variable: &'static str,
    is_on: fn(&str) -> bool,
    /// The endings of the files that the library names by itself.
    endings: &'static [&'static str],
    /// Whether the user may also give it any other file.
    takes_any_file: bool,
}

const INSTA: Request = Request {
    variable: "INSTA_UPDATE",
    is_on: |value| matches!(value, "always" | "1" | "unseen" | "force"),
    endings: &[".snap"],
    takes_any_file: false,
};
const OVERWRITE: Request = Request {
    variable: "",
    is_on: |value| value == "overwrite",
    endings: &[],
    takes_any_file: true,
};
const ANY_VALUE: Request = Request { is_on: |_| true, ..OVERWRITE };
const ONE: Request = Request { is_on: |value| value == "1", ..OVERWRITE };

const REQUESTS: [Request; 13] = [
    INSTA,
    Request { variable: "INSTA_FORCE_UPDATE", is_on: ONE.is_on, ..INSTA },
    Request { variable: "INSTA_FORCE_UPDATE_SNAPSHOTS", is_on: ONE.is_on, ..INSTA },
    Request { variable: "TRYBUILD", endings: &[".stderr"], takes_any_file: false, ..OVERWRITE },
    Request {
        variable: "MACROTEST",
        endings: &[".expanded.rs"],
        takes_any_file: false,
        ..OVERWRITE
    },
    Request { variable: "TRYCMD", endings: &[".stdout", ".stderr"], ..OVERWRITE },
    Request { variable: "SNAPSHOTS", endings: &[".term.svg"], ..OVERWRITE },
    Request { variable: "EXPECTORATE", ..OVERWRITE },
    Request { variable: "UPDATE_EXPECT", ..ANY_VALUE },
    Request { variable: "UPDATE_GOLDENFILES", ..ONE },
    Request { variable: "REGENERATE_GOLDENFILES", ..ONE },
    Request { variable: "K9_UPDATE_SNAPSHOTS", endings: &[".snap"], takes_any_file: false, ..ONE },
    Request {
        variable: "RUSTC_BLESS",
        is_on: |value| value != "0",
        endings: &[".stderr", ".stdout", ".fixed"],
        takes_any_file: false,
    },
];

const INSTA_CONFIGS: [&str; 3] = [".config/insta.yaml", "insta.yaml", ".insta.yaml"];

/// The changes that test tools make on purpose, which are no leaks.
///
/// - Coverage profiles, serial_test's lock files, and what proptest, insta and trybuild keep from a failing test.
/// - Snapshots that were rewritten on request, by a variable such as `INSTA_UPDATE` or by insta's
///   configuration. A request covers modified files, and added ones whose ending shows that the
///   library made them. A note lists them all.
#[derive(Clone, Debug)]
pub struct ToolOutput {
    tests_passed: bool,
    /// Indexes into `REQUESTS`.
    requests: Vec<usize>,
    /// Where the tests ran, and so where insta's configuration may be.
    dirs: Vec<PathBuf>,
    /// Whether that configuration asks for updates. It is read when the first change needs it.
    insta_updates: OnceLock<bool>,
}

/// Why a tool made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The tool keeps the file for itself, as with a coverage profile.
    Artifact,
    /// Its name is a snapshot's, and those were rewritten on request.
    Snapshot,
    /// It was modified while a library that takes any file rewrote its snapshots on request.
    PossibleSnapshot,
}

impl ToolOutput {
    /// The output of a run in which no snapshots were requested.
    pub fn new(tests_passed: bool) -> Self {
        Self {
            tests_passed,
            requests: Vec::new(),
            dirs: Vec::new(),
            insta_updates: OnceLock::new(),
        }
    }

    /// The variables that [`with_env`](Self::with_env) reads.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        REQUESTS.iter().map(|request| request.variable)
    }

    /// Adds the requests in an environment that tests ran with.
    #[must_use]
    pub fn with_env(mut self, env: &Env) -> Self {
        for (index, request) in REQUESTS.iter().enumerate() {
            let value = env.get(request.variable).unwrap_or_default();
            if !value.is_empty()
                && (request.is_on)(&value.to_string_lossy())
                && !self.requests.contains(&index)
            {
                self.requests.push(index);
            }
        }
        self.dirs.extend(env.dir().ok().filter(|dir| !self.dirs.contains(dir)));
        self.insta_updates.take();
        self
    }

    /// Whether `path` is a file that a tool keeps for itself, whatever was requested.
    pub fn is_artifact(&self, path: &Path) -> bool {
        let name = file_name(path);
        // These are the tools' own even in a passing run, since `should_panic` and insta's
        // force-pass hide the failure. Other files under a `wip/` might be anyone's.
        is_pending_snapshot(path)
            || is_regression_file(path)
            || name.ends_with(".profraw")
            || is_under(path, "wip")
                && (!self.tests_passed || name.ends_with(".stderr") || name == ".gitignore")
    }

    /// Why a tool made this change, if one did.
    pub fn purpose(&self, finding: &Finding) -> Option<Purpose> {
        if self.is_kept_by_a_tool(finding) {
            return Some(Purpose::Artifact);
        }
        let insta_updates =
            || self.dirs.iter().flat_map(|dir| dir.ancestors()).any(insta_config_updates);
        let insta =
            INSTA.explains(finding).filter(|_| *self.insta_updates.get_or_init(insta_updates));
        let purposes = self
            .requests
            .iter()
            .filter_map(|&index| REQUESTS[index].explains(finding))
            .chain(insta);
        purposes
            .min_by_key(|purpose| *purpose != Purpose::Snapshot)
            .filter(|_| finding.place == Place::Tree)
    }

    /// Drops those changes from `report`, and returns them.
    pub fn remove_from(&self, report: &mut Report) -> Vec<Finding> {
        let removed: Vec<_> =
            report.findings.extract_if(.., |finding| self.purpose(finding).is_some()).collect();
        report.notes.extend(Self::note(
            removed.iter().filter(|finding| self.purpose(finding) != Some(Purpose::Artifact)),
        ));
        removed
    }

    /// The note that lists `snapshots`, if there are any.
    pub fn note<'f>(snapshots: impl Iterator<Item = &'f Finding>) -> Option<String> {
        let listed: Vec<_> = snapshots
            .map(|finding| format!("{} {}", finding.change, finding.path_text()))
            .collect();
        (!listed.is_empty())
            .then(|| format!("snapshots were rewritten on request: {}", listed.join(", ")))
    }

    fn is_kept_by_a_tool(&self, finding: &Finding) -> bool {
        let path = &finding.path;
        let has_shrunk = || finding.absolute.metadata().ok().map(|now| now.len()) < finding.old_len;
        match (finding.place, finding.change) {
            (Place::Process, _) | (_, Change::Blocked) => false,
            _ if file_name(path).ends_with(".profraw") => true,
            // serial_test's `#[file_serial]` keeps its lock and its count there.
            (Place::Temp, _) => file_name(path).starts_with("serial-test-"),
            // insta removes its own leftovers once a test passes.
            (Place::Tree, Change::Deleted) => is_pending_snapshot(path),
            // proptest only appends to its seeds.
            (Place::Tree, Change::Modified) if is_regression_file(path) => !has_shrunk(),
            // Of the files that were there, only those with a tool's own name are the tool's.
            (Place::Tree, Change::Modified) => Self::new(true).is_artifact(path),
            (Place::Tree, _) => self.is_artifact(path),
            _ => false,
        }
    }
}

impl Request {
    fn explains(&self, finding: &Finding) -> Option<Purpose> {
        let name = file_name(&finding.path);
        // insta keeps a binary snapshot beside its `.snap`, as `.snap.<extension>`.
        let has_ending = self
            .endings
            .iter()
            .any(|ending| name.ends_with(ending) || name.contains(&format!("{ending}.")));
        // An inline snapshot lives in a source file that is already there.
        let may_hold_one =
            self.takes_any_file || self.endings == INSTA.endings && name.ends_with(".rs");
        let is_possible = finding.change == Change::Modified && may_hold_one;
        has_ending.then_some(Purpose::Snapshot).or(is_possible.then_some(Purpose::PossibleSnapshot))
    }
}

/// Whether insta's configuration in `dir` asks it to write snapshots in place.
fn insta_config_updates(dir: &Path) -> bool {
    let asks = |line: &str| {
        let (key, value) =
            line.split('#').next().and_then(|line| line.split_once(':')).unwrap_or_default();
        let (key, value) = (key.trim(), value.trim().trim_matches(['"', '\'']));
        key == "update" && (INSTA.is_on)(value) || key == "force_update" && value == "true"
    };
    INSTA_CONFIGS
        .iter()
        .filter_map(|name| std::fs::read_to_string(dir.join(name)).ok())
        .any(|text| text.lines().any(asks))
}

fn is_pending_snapshot(path: &Path) -> bool {
    let name = file_name(path);
    name.ends_with(".snap.new") || name.contains(".snap.new.") || name.ends_with(".pending-snap")
}

fn is_regression_file(path: &Path) -> bool {
    file_name(path).ends_with(".proptest-regressions") || is_under(path, "proptest-regressions")
}

fn is_under(path: &Path, dir: &str) -> bool {
    path.parent().is_some_and(|parent| parent.iter().any(|part| part == dir))
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
