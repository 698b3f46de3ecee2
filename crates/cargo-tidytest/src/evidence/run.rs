//! The run as a whole, and each change in it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use testmain::Status;
use tidytest_trace::{Site, Trace};
use treeguard::{Allowlist, Change, Finding, Purpose};

use super::launch::LaunchRecord;
use super::origin::Origin;
use crate::paths::Areas;

pub(crate) struct Run {
    /// The number by which the undo journal knows it.
    pub(crate) id: u64,
    /// The directory whose path marks each process that the run started.
    pub(crate) ipc_dir: PathBuf,
    pub(crate) status: Status,
    pub(crate) was_interrupted: bool,
    pub(crate) scope: Scope,
    /// The root of the tree.
    pub(crate) root: PathBuf,
    pub(crate) areas: Areas,
    /// The launches, by their ids.
    pub(crate) launches: HashMap<u64, LaunchRecord>,
    /// What the guards inside a launch allow, by its id.
    pub(crate) own_allowlists: HashMap<u64, Rc<Allowlist>>,
    /// Every difference that was seen, sorted by place and path.
    pub(crate) changes: Vec<Observed>,
    pub(crate) has_tracer: bool,
    /// What the tracer saw, which is nothing in an untraced run.
    pub(crate) trace: Trace,
    /// The origin of each site of the trace. Only the origins that a report may show have lines.
    pub(crate) origins: Vec<Rc<Origin>>,
    /// The ways in which the tests could have changed a file unseen, other than the trace's blind spots.
    pub(crate) side_channels: Vec<String>,
    /// The tests' results, by the id of their binary.
    pub(crate) tests: HashMap<Option<String>, TestResults>,
    /// The binary and the name of each test that nextest ran without our runner.
    pub(crate) unguarded: Vec<(String, String)>,
    /// The message of each `once` layer whose teardown failed after nextest had exited.
    pub(crate) failed_teardowns: Vec<String>,
    /// The names of the credentials that were set, and that the tests did not get.
    pub(crate) cleared_credentials: Vec<String>,
    /// Where a check could not look, and what `--undo` will not be able to do.
    pub(crate) gaps: Vec<String>,
    /// The files of the tree that git tracks, if it tracks any. They are listed only if the tree changed.
    pub(crate) tracked: Option<HashSet<PathBuf>>,
    /// The words of the workspace's sources, if a baseline is to be written.
    pub(crate) words: HashSet<String>,
}

/// What was asked to run, and how.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// False under `exec`.
    pub(crate) is_cargo: bool,
    /// Whether every test of the workspace was.
    pub(crate) is_whole: bool,
    /// Whether every test of the chosen binaries was.
    pub(crate) is_unfiltered: bool,
    /// Whether the user asked to build or to list only.
    pub(crate) runs_no_test: bool,
    /// Whether the project's own configuration runs one test at a time.
    pub(crate) is_serial: bool,
    /// nextest's groups that do so.
    pub(crate) serial_groups: Vec<String>,
}

/// The tests of one binary, as far as they are known.
#[derive(Default)]
pub(crate) struct TestResults {
    pub(crate) started: BTreeSet<String>,
    pub(crate) failed: BTreeSet<String>,
    pub(crate) times: BTreeMap<String, Duration>,
    /// Whether the binary has `harness = false`.
    pub(crate) has_own_harness: bool,
}

/// One difference between before and after, with the evidence of who made it.
#[derive(Clone, Debug)]
pub(crate) struct Observed {
    pub(crate) finding: Finding,
    /// The traced calls that made the path what it is.
    pub(crate) authors: Vec<Rc<Origin>>,
    /// For a directory that is reported as a whole, the calls that made what it holds.
    pub(crate) content_authors: Vec<Rc<Origin>>,
    /// The untraced launches that were running when it changed, each as its binary and its test.
    pub(crate) suspects: Vec<Rc<Origin>>,
    pub(crate) content: Content,
    /// Whether it was a file, and is a symbolic link now.
    pub(crate) is_replaced_by_link: bool,
    /// Why `--undo` cannot put it back, if its original could not be saved.
    pub(crate) unsaved: Option<String>,
    /// Whether git has the same bytes for it. That is asked only where its change time alone moved.
    pub(crate) is_as_in_git: bool,
    /// Why a tool made it, as far as its name and the tests' variables tell.
    pub(crate) purpose: Option<Purpose>,
    /// Whether it is a file that a test locked, and that holds no more than a process id.
    pub(crate) is_lock_file: bool,
    /// Whether an earlier run left it, and a test found it in place of making it.
    pub(crate) is_from_earlier_run: bool,
    /// It is worked out only where there is a baseline.
    pub(crate) provenance: Provenance,
}

/// Whose file a change is to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Provenance {
    /// git tracks it.
    Tracked,
    /// There is no git to tell.
    Unknown,
    Untracked,
    /// An earlier run added a file at this path. Something has written it since, as plain `cargo test` would.
    Rewritten,
    /// It is the tests' own: they have just made it, or it is as an earlier run left it.
    Leftover,
}

/// How a file compares with the original that the tracer saved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    Unknown,
    Same,
    Different,
}

impl Run {
    /// A run that passed and did nothing.
    pub(crate) fn new(root: PathBuf, areas: Areas) -> Self {
        Self {
            id: 0,
            ipc_dir: PathBuf::new(),
            status: Status::PASSED,
            was_interrupted: false,
            scope: Scope::default(),
            root,
            areas,
            launches: HashMap::new(),
            own_allowlists: HashMap::new(),
            changes: Vec::new(),
            has_tracer: false,
            trace: Trace::default(),
            origins: Vec::new(),
            side_channels: Vec::new(),
            failed_teardowns: Vec::new(),
            cleared_credentials: Vec::new(),
            tests: HashMap::new(),
            unguarded: Vec::new(),
            gaps: Vec::new(),
            tracked: None,
            words: HashSet::new(),
        }
    }

    pub(crate) fn origin(&self, site: Site) -> &Rc<Origin> {
        &self.origins[site.0 as usize]
    }

    /// The launches that ran tests untraced.
    pub(crate) fn untraced(&self) -> impl Iterator<Item = &LaunchRecord> {
        self.launches.values().filter(|launch| launch.runs_tests && launch.untraced.is_some())
    }

    /// Whether every test ran traced.
    pub(crate) fn is_traced(&self) -> bool {
        self.has_tracer && self.untraced().next().is_none()
    }

    /// A way in which traced tests could have changed a file unseen, if they had one.
    pub(crate) fn unseen_way(&self) -> Option<String> {
        self.trace
            .blind_spots
            .first()
            .map(ToString::to_string)
            .or_else(|| self.side_channels.first().cloned())
    }

    /// `path` as a finding would have it.
    pub(crate) fn as_finding(&self, path: &Path) -> Finding {
        self.areas.as_finding(path, &self.root, Change::Modified)
    }

    /// Whether `origin` is of a test that failed.
    pub(crate) fn has_failed(&self, origin: &Origin) -> bool {
        let results = self.tests.get(&origin.binary);
        origin
            .test
            .as_ref()
            .is_some_and(|test| results.is_some_and(|results| results.failed.contains(test)))
    }
}

impl Observed {
    /// A change of which nothing more is known.
    pub(crate) fn new(finding: Finding) -> Self {
        Self {
            finding,
            authors: Vec::new(),
            content_authors: Vec::new(),
            suspects: Vec::new(),
            content: Content::Unknown,
            is_replaced_by_link: false,
            unsaved: None,
            is_as_in_git: false,
            purpose: None,
            is_lock_file: false,
            is_from_earlier_run: false,
            provenance: Provenance::Leftover,
        }
    }

    /// The traced calls that account for it.
    pub(crate) fn traced(&self) -> impl Iterator<Item = &Rc<Origin>> {
        self.authors.iter().chain(&self.content_authors)
    }

    /// Whom a report names: each traced test, and the binary or the test that all suspects share.
    pub(crate) fn origins(&self) -> Vec<Rc<Origin>> {
        let mut origins = super::origin::one_for_each_test(self.traced());
        if let Some(first) = self.suspects.first()
            && first.binary.is_some()
            && self.suspects.iter().all(|other| other.binary == first.binary)
        {
            let is_one_test = self.suspects.iter().all(|other| other.test == first.test);
            origins.push(if is_one_test {
                first.clone()
            } else {
                Rc::new(Origin { test: None, ..Origin::clone(first) })
            });
        }
        origins
    }
}
