//! What an experiment runs: some tests of one binary, under some conditions.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tidytest_trace::{Hold, ListingOrder, Point};
use treeguard::text::listed;

use super::plan::Plan;
use crate::evidence::{Origin, TestKind};
use crate::libtest;

/// How many tests, and how many turns, the log has for one scenario.
const MOST_LOGGED: usize = 12;

/// The name of a build, which no test can have.
const BUILD: &str = "(the build)";

/// A test or, with no name, all that the user chose of one binary.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TestId {
    pub(crate) binary: Arc<str>,
    pub(crate) name: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scenario {
    /// The tests, sorted. There is at least one, and all are of one binary.
    pub(crate) tests: Vec<TestId>,
    pub(crate) conditions: Vec<Condition>,
}

/// One way in which an experiment differs from the ordinary run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    Build(Build),
    Process(Process),
    Traced(Traced),
    /// The tests of a [build](TestId::build) are only checked, with this list in place of the default features.
    Features(String),
}

/// A condition on the files that the tests are built from. Each set of these has a copy and a build of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Build {
    /// A copy of the checkout, without what the ordinary run left in it.
    CheckoutCopy,
    /// That copy has line tables, whatever the profile says.
    LineTables,
    /// A copy of what a packager gets. The rest apply to this one.
    PackageCopy,
    /// The files that the package leaves out are missing, and its directory has the version in its name.
    NoUnshippedFiles,
    /// The package has a file, or a directory, in place of each link.
    NoLinks,
    /// The workspace's `[patch]` table is gone.
    NoPatches,
    /// The files of Cargo's configuration that the package leaves out do not apply.
    NoCargoConfig,
    NoRepository,
    OtherTargetDir,
    /// The code of the workspace has no debug assertions and no overflow checks.
    Release,
    /// It is built with `--release`, dependencies and all, though not optimised.
    RealRelease,
    /// The build has a packager's variables. The tests get those as conditions of their own.
    Variables,
}

/// A condition on the process that runs the tests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Process {
    /// A variable has this value, or is not set.
    Variable(&'static str, Option<&'static str>),
    Umask(u32),
    /// The home does not exist, and cannot be made.
    NoHome,
    /// The tests have none of root's capabilities.
    NoPrivilege,
    /// They are another user too, in a user namespace.
    Nobody,
    /// The tests have no terminal. A packager's copy has one without this, if the ordinary run had.
    NoTerminal,
    OneCpu,
    /// The tests run one at a time, so that the output shows which one ends the process.
    OneThread,
}

/// A condition that the tracer brings about.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Traced {
    ReadOnlySources,
    /// Not even the servers that `allow` names can be reached.
    Offline,
    /// The order of the tests' steps. Its numbers are indexes into the scenario's tests.
    Schedule(Plan),
    /// Tests pause at the lines of the library too.
    LibraryLines,
    /// Tests pause only at these addresses, which hold only for the build that they were seen in.
    OnlyPoints {
        addresses: Vec<u64>,
        is_in_copy: bool,
    },
    /// The least time from a test's first step to each.
    Delays(Vec<Duration>),
    /// The threads that tests start pause too.
    WorkerPauses,
    /// A test that has started, other than the `spared` one, pauses for no longer than this.
    ShortPauses {
        spared: Arc<str>,
        at_spawn: Duration,
        elsewhere: Duration,
    },
    /// The tests are steered, and their random bytes have this seed. The rest need this.
    Steered(u64),
    /// The test with this name is held once.
    Hold(Arc<str>, Hold),
    /// The draws at this point, or else all, have another seed.
    OtherSeed(u64, Option<Point>),
    Listing(ListingOrder),
}

impl TestId {
    pub(crate) fn whole(binary: &str) -> Self {
        Self { binary: binary.into(), name: None }
    }

    /// Stands for the build of the package of `member`, which passes or fails as a test does.
    pub(crate) fn build(member: &str) -> Self {
        Self::whole(member).sibling(BUILD)
    }

    pub(crate) fn is_build(&self) -> bool {
        self.name.as_deref() == Some(BUILD)
    }

    /// The test with this name in the same binary.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        Self { binary: self.binary.clone(), name: Some(name.into()) }
    }

    /// The origin that names it, and has no line.
    pub(crate) fn origin(&self) -> Origin {
        let is_doctest = self.name.as_deref().is_some_and(libtest::is_doctest);
        Origin {
            binary: Some(self.binary.to_string()),
            test: if self.is_build() { None } else { self.name.as_deref().map(str::to_owned) },
            kind: if is_doctest { TestKind::Doctest } else { TestKind::Unknown },
            ..Origin::default()
        }
    }

    /// The test's name, or else its binary's.
    pub(crate) fn label(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.binary)
    }
}

impl Condition {
    /// Whether it may be named as a failure's cause. The others only say how the experiment is run.
    pub(crate) fn is_suspect(&self) -> bool {
        match self {
            Self::Build(build) => *build > Build::PackageCopy,
            Self::Features(_) => false,
            Self::Process(process) => *process != Process::OneThread,
            Self::Traced(traced) => {
                use Traced::*;
                matches!(traced, ReadOnlySources | Offline | Hold(..) | OtherSeed(..) | Listing(_))
            }
        }
    }
}

impl Scenario {
    pub(crate) fn new(tests: impl IntoIterator<Item = TestId>, conditions: Vec<Condition>) -> Self {
        let mut tests = Vec::from_iter(tests);
        tests.sort();
        Self { tests, conditions }
    }

    /// The fewest scenarios that run `tests`: one for the named tests of each binary, and one for a whole binary.
    pub(crate) fn covering<'t>(
        tests: impl IntoIterator<Item = &'t TestId>,
        conditions: &[Condition],
    ) -> Vec<Self> {
        let mut tests = Vec::from_iter(tests.into_iter().cloned());
        tests.sort();
        let same =
            tests.chunk_by(|a, b| a.binary == b.binary && a.name.is_some() == b.name.is_some());
        same.map(|some| Self { tests: some.to_vec(), conditions: conditions.to_vec() }).collect()
    }

    /// The scenario for `plan`, whose numbers are indexes into the sorted tests `all`.
    pub(crate) fn scheduled(all: &[TestId], plan: &Plan, mut conditions: Vec<Condition>) -> Self {
        let mut used = plan.tests();
        used.sort_unstable();
        let steps = plan.steps.iter().map(|test| used.partition_point(|other| other < test));
        conditions.retain(|condition| !matches!(condition, Condition::Traced(Traced::Schedule(_))));
        let plan = Plan { steps: steps.collect(), ..*plan };
        conditions.push(Condition::Traced(Traced::Schedule(plan)));
        Self { tests: used.into_iter().map(|test| all[test].clone()).collect(), conditions }
    }

    pub(crate) fn binary(&self) -> &str {
        &self.tests[0].binary
    }

    pub(crate) fn index_of(&self, test: &TestId) -> Option<usize> {
        self.tests.binary_search(test).ok()
    }

    pub(crate) fn plan(&self) -> Option<&Plan> {
        self.traced().find_map(|traced| match traced {
            Traced::Schedule(plan) => Some(plan),
            _ => None,
        })
    }

    /// The seed of its random bytes, if it is steered.
    pub(crate) fn seed(&self) -> Option<u64> {
        self.traced().find_map(|traced| match traced {
            Traced::Steered(seed) => Some(*seed),
            _ => None,
        })
    }

    /// Its first hold.
    pub(crate) fn hold(&self) -> Option<&Hold> {
        self.traced().find_map(|traced| match traced {
            Traced::Hold(_, hold) => Some(hold),
            _ => None,
        })
    }

    pub(crate) fn traced(&self) -> impl Iterator<Item = &Traced> {
        self.conditions.iter().filter_map(|condition| match condition {
            Condition::Traced(traced) => Some(traced),
            _ => None,
        })
    }

    pub(crate) fn has(&self, condition: impl Into<Condition>) -> bool {
        self.conditions.contains(&condition.into())
    }

    /// The conditions that may be named as a cause.
    pub(crate) fn suspects(&self) -> Vec<Condition> {
        self.conditions.iter().filter(|condition| condition.is_suspect()).cloned().collect()
    }

    pub(crate) fn with(mut self, condition: impl Into<Condition>) -> Self {
        let condition = condition.into();
        if !self.conditions.contains(&condition) {
            self.conditions.push(condition);
        }
        self
    }

    /// The same, with `suspects` in place of its own.
    pub(crate) fn with_suspects(&self, suspects: &[Condition]) -> Self {
        let others = self.conditions.iter().filter(|condition| !condition.is_suspect());
        Self {
            tests: self.tests.clone(),
            conditions: suspects.iter().chain(others).cloned().collect(),
        }
    }

    /// The same tests under another plan, which may leave some out.
    pub(crate) fn with_plan(&self, plan: &Plan) -> Self {
        Self::scheduled(&self.tests, plan, self.conditions.clone())
    }

    /// The same for some of its tests, whose steps keep their order.
    pub(crate) fn only<'t>(&self, tests: impl IntoIterator<Item = &'t TestId>) -> Self {
        let Some(plan) = self.plan() else {
            return Self::new(tests.into_iter().cloned(), self.conditions.clone());
        };
        self.with_plan(&plan.with_only(tests.into_iter().filter_map(|test| self.index_of(test))))
    }

    /// The same for some of its tests, which a schedule runs one after another as they are given.
    pub(crate) fn one_by_one<'t>(&self, tests: impl IntoIterator<Item = &'t TestId>) -> Self {
        if self.plan().is_none() {
            return self.only(tests);
        }
        self.with_plan(&Plan::serial(tests.into_iter().filter_map(|test| self.index_of(test))))
    }
}

impl From<Build> for Condition {
    fn from(build: Build) -> Self {
        Self::Build(build)
    }
}

impl From<Process> for Condition {
    fn from(process: Process) -> Self {
        Self::Process(process)
    }
}

impl From<Traced> for Condition {
    fn from(traced: Traced) -> Self {
        Self::Traced(traced)
    }
}

/// The form for the log.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tests = listed(self.tests.iter().map(TestId::label), MOST_LOGGED);
        write!(f, "{tests} ({})", self.binary())?;
        for condition in &self.conditions {
            match condition {
                Condition::Traced(Traced::Schedule(plan)) => {
                    let runs =
                        plan.runs().into_iter().map(|run| format!("{}x{}", run[0], run.len()));
                    let kind = if plan.is_serial { "order" } else { "steps" };
                    write!(f, "; {kind} {}", listed(runs, MOST_LOGGED))?;
                }
                Condition::Traced(Traced::OnlyPoints { addresses, .. }) => {
                    write!(f, "; {} points", addresses.len())?
                }
                other => write!(f, "; {other:?}")?,
            }
        }
        Ok(())
    }
}
