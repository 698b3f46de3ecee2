//! How an experiment went, as plain data. Its paths and names are the checkout's, even if it ran in a copy.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use testmain::Status;
use tidytest_trace::{Address, BlindSpot, CallSite, Course, Frame, Program, Site, Step, Visit};

use super::scenario::{Scenario, TestId};
use crate::evidence::Origin;
use crate::locate::{Locator, locate};

/// What runs scenarios: the real [`Lab`](super::Lab), or a table in a test.
pub(crate) trait Experiments: Sync {
    /// Runs `scenario` once. This is the only way to rerun a test.
    fn run(&self, scenario: &Scenario, purpose: Purpose) -> Result<Outcome>;
}

/// What an experiment is for. That decides how much it records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// To see which tests fail.
    Check,
    /// To learn what each test touches too.
    Survey,
    /// To get the line of each step too.
    Explain,
    /// To show the tests' own output.
    Replay,
    /// To learn the names of the tests, and run none.
    List,
    /// To learn the names of the ignored tests.
    ListIgnored,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TestResult {
    Passed,
    Failed,
    Hung,
    /// It ended the whole process.
    Aborted,
    /// It did not start, or was cut short by another test. That is no pass.
    NotRun,
}

pub(crate) struct Outcome {
    /// The result of each test, and that of the binary as a whole. The binary fails only if no
    /// test is to blame.
    pub(crate) results: BTreeMap<TestId, TestResult>,
    /// The steps under a schedule. Their tests are indexes into the scenario's.
    pub(crate) steps: Vec<Step>,
    /// What each steered test did, and the tests that came to their hold.
    pub(crate) courses: BTreeMap<TestId, Course>,
    pub(crate) held: BTreeSet<TestId>,
    pub(crate) accesses: Vec<Access>,
    /// The stacks of the steps and the accesses, as far as the purpose needs them.
    pub(crate) sites: HashMap<Site, CallSite>,
    pub(crate) frames: Vec<Frame>,
    pub(crate) status: Status,
    /// All of stdout and stderr for a replay. Otherwise only the lines that say why no test ran.
    pub(crate) output: [String; 2],
    /// What each test that failed printed, or the errors of a build that failed.
    pub(crate) messages: BTreeMap<TestId, String>,
    /// Whether the tests could not be built. The binary as a whole then has the errors.
    pub(crate) is_unbuilt: bool,
    pub(crate) is_in_copy: bool,
    /// Whether a test reached a server that outlasts the experiment.
    pub(crate) reached_server: bool,
    /// Whether the harness told nothing of its tests.
    pub(crate) is_opaque: bool,
}

/// Something that a test reached for.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    /// The test, or the whole binary if the test is not known.
    pub(crate) test: TestId,
    pub(crate) target: Target,
    pub(crate) site: Site,
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    /// A path that the checkout has and the copy lacks, and the outermost missing path above it.
    Missing {
        path: PathBuf,
        top: PathBuf,
    },
    /// A path in the home that was missing, from the home.
    MissingInHome(PathBuf),
    /// A program that is not the project's own.
    Program(Program),
    /// A path that could not be changed, since the scenario makes the sources read-only.
    ReadOnlySource(PathBuf),
    Refused(Refused),
}

/// What the lab kept a test from, so that the experiment would do no harm.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Refused {
    Server(Address),
    Write(PathBuf),
    Unseen(BlindSpot),
}

impl TestResult {
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Hung | Self::Aborted)
    }

    /// The word for a failure.
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Hung => "hangs",
            Self::Aborted => "aborts",
            _ => "fails",
        }
    }
}

impl Outcome {
    /// An outcome that has only `results`.
    pub(crate) fn of(results: impl IntoIterator<Item = (TestId, TestResult)>) -> Self {
        Self {
            results: results.into_iter().collect(),
            steps: Vec::new(),
            courses: BTreeMap::new(),
            held: BTreeSet::new(),
            accesses: Vec::new(),
            sites: HashMap::new(),
            frames: Vec::new(),
            status: Status::PASSED,
            output: Default::default(),
            messages: BTreeMap::new(),
            is_unbuilt: false,
            is_in_copy: false,
            reached_server: false,
            is_opaque: false,
        }
    }

    pub(crate) fn result(&self, test: &TestId) -> TestResult {
        self.results.get(test).copied().unwrap_or(TestResult::NotRun)
    }

    pub(crate) fn visits(&self, test: &TestId) -> &[Visit] {
        self.courses.get(test).map_or(&[], |course| &course.visits)
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &TestId> {
        self.results.iter().filter(|(_, result)| result.is_failure()).map(|(test, _)| test)
    }

    /// The origin of a call that `test` made at `site`, with its lines if its stack was read.
    pub(crate) fn origin(&self, test: &TestId, site: Site, locator: &mut Locator<'_>) -> Origin {
        let mut origin = test.origin();
        if let Some(call) = self.sites.get(&site) {
            let mut frames = Vec::new();
            let mut own = |stack: &[u32]| {
                let start = frames.len() as u32;
                frames.extend(
                    stack
                        .iter()
                        .map(|&index| Rc::new(locator.frame(self.frames[index as usize].clone()))),
                );
                (start..frames.len() as u32).collect()
            };
            let call = CallSite {
                command: call.command.clone(),
                stack: own(&call.stack),
                thread_start: own(&call.thread_start),
            };
            locate(&mut origin, call, &frames, locator, None);
        }
        origin
    }

    /// The accesses that may be those of `test`, its own first.
    pub(crate) fn accesses_of<'o>(&'o self, test: &TestId) -> impl Iterator<Item = &'o Access> {
        let own = self.accesses.iter().filter(move |access| access.test == *test);
        let may_be_own = move |access: &&Access| access.test.name.is_none() != test.name.is_none();
        own.chain(self.accesses.iter().filter(may_be_own))
    }

    pub(crate) fn refusals<'o>(&'o self, test: &TestId) -> impl Iterator<Item = &'o Refused> {
        self.accesses_of(test).filter_map(Access::refused)
    }

    /// The refusals that are known to be those of `test`.
    pub(crate) fn own_refusals<'o>(&'o self, test: &TestId) -> impl Iterator<Item = &'o Refused> {
        self.accesses.iter().filter(move |access| access.test == *test).filter_map(Access::refused)
    }
}

impl Access {
    pub(crate) fn refused(&self) -> Option<&Refused> {
        match &self.target {
            Target::Refused(refused) => Some(refused),
            _ => None,
        }
    }
}

impl Refused {
    /// Says why a pass after this refusal proves nothing.
    pub(crate) fn after_pass(&self) -> String {
        format!("it passed, but may have skipped its checks, since {self}")
    }
}

/// Says why a test is left out, and how to bring it back where a setting can.
impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(address) => write!(
                f,
                "an experiment may not reach the server at {address}; to let it, add {{ glob = {:?}, reason = \"...\" }} to `allow`",
                format!("server:{address}")
            ),
            Self::Write(path) => {
                write!(f, "an experiment may not change {}", treeguard::text::path(path))
            }
            Self::Unseen(spot) => {
                write!(f, "an experiment could not have protected your files once {spot}")
            }
        }
    }
}
