//! What the lab knows of each test binary, from the ordinary run and from its own experiments.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use tidytest_trace::{Effect, Site};

use super::scenario::{Process, Scenario, TestId, Traced};
use crate::cargo::Cargo;
use crate::cargo::binaries::holds_variable;
use crate::evidence::{LaunchRecord, Run, TestKind};
use crate::paths::Area;

/// A deadline is this long, and this many times what its tests took in the ordinary run.
const SHORTEST_DEADLINE: Duration = Duration::from_secs(5);
const SLOWDOWN: u32 = 5;
/// What one step of a schedule may cost on a busy machine.
const STEP: Duration = Duration::from_millis(5);
/// What the tests of a replay are taken to need, since no ordinary run has timed them.
const UNTIMED: Duration = Duration::from_secs(12);

pub(crate) struct Binary {
    pub(crate) id: String,
    pub(crate) harness: Harness,
    /// Whether it ran traced, and asked for nothing that tracing denies.
    pub(crate) is_traceable: bool,
    pub(crate) is_traced: bool,
    /// The program in the checkout. For doctests that is rustdoc.
    pub(super) executable: PathBuf,
    /// Its launch by Cargo in the checkout. nextest starts a binary by itself.
    pub(super) launch: Option<LaunchRecord>,
    took: Duration,
    times: BTreeMap<String, Duration>,
    /// Whether experiments may run tests that the ordinary run did not.
    has_untimed_tests: bool,
    pub(super) needs: Mutex<Needs>,
    /// The tests that have failed in an experiment which outlasted its deadline. No later experiment waits for their sleeps.
    pub(super) late_failures: Mutex<HashSet<TestId>>,
}

/// What runs the tests of a binary.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Harness {
    Libtest,
    Rustdoc,
    Nextest,
    /// The binary has `harness = false`.
    Other,
}

/// What the experiments on a binary need. Each need that is learned stays.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Needs {
    /// Its tests write in the tree or the target directory, so they take turns in a copy.
    pub(super) writes: bool,
    /// It lacks line tables, so it is built again in a copy.
    pub(super) line_tables: bool,
    /// Its tests use a fixed port, a server or a shared temp directory, so its experiments take turns.
    pub(super) shares_machine: bool,
}

impl Binary {
    /// The binaries of the ordinary `run`, in the order in which they started.
    pub(super) fn all(cargo: &Cargo, run: &Run) -> Vec<Self> {
        let mut launches: Vec<_> = run.launches.values().collect();
        launches.sort_by_key(|launch| launch.started);
        let (mut ids, mut by_id) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for launch in
            launches.into_iter().filter(|launch| launch.runs_tests || launch.invocation.is_some())
        {
            let Some(id) = &launch.binary else { continue };
            if !by_id.contains_key(id) {
                ids.push(id);
            }
            by_id.entry(id).or_default().push(launch);
        }
        let (writers, sharers) = writers_and_sharers(run);
        let describe = |id: &String| {
            let (launches, results) = (&by_id[id], run.tests.get(&Some(id.clone())));
            let mut binary = Self::of(cargo, id, launches);
            if binary.harness == Harness::Libtest && results.is_some_and(|own| own.has_own_harness)
            {
                binary.harness = Harness::Other;
            }
            binary.times = results.map(|own| own.times.clone()).unwrap_or_default();
            if binary.harness != Harness::Libtest {
                binary.times.extend(
                    launches.iter().filter_map(|one| Some((one.test.clone()?, one.took()))),
                );
            }
            // In place, a test would find there what an earlier run left.
            let has_target_temp = holds_variable(&binary.executable, "CARGO_TARGET_TMPDIR");
            let is_among =
                |all: &HashSet<u64>| launches.iter().any(|launch| all.contains(&launch.id));
            binary.needs = Mutex::new(Needs {
                writes: has_target_temp || is_among(&writers),
                shares_machine: is_among(&sharers),
                line_tables: false,
            });
            binary
        };
        ids.into_iter().map(describe).collect()
    }

    /// A binary that Cargo has built, and whose tests have not run.
    pub(super) fn untimed(cargo: &Cargo, launch: &LaunchRecord) -> Option<Self> {
        Some(Self { took: UNTIMED, ..Self::of(cargo, launch.binary.as_ref()?, &[launch]) })
    }

    fn of(cargo: &Cargo, id: &str, launches: &[&LaunchRecord]) -> Self {
        let kind = cargo.workspace.binaries.with_id(id).map(|binary| binary.test_kind());
        let harness = match kind {
            _ if cargo.nextest.is_some() => Harness::Nextest,
            Some(TestKind::Doctest) => Harness::Rustdoc,
            _ => Harness::Libtest,
        };
        let launch = launches.iter().find(|launch| launch.invocation.is_some());
        let is_traced = launches.iter().all(|launch| launch.untraced.is_none());
        Self {
            id: id.to_owned(),
            harness,
            is_traceable: is_traced && launches.iter().all(|launch| launch.denied.is_empty()),
            is_traced,
            executable: launches[0].executable.to_path_buf(),
            launch: launch.map(|&launch| launch.clone()),
            took: launch
                .map_or_else(|| launches.iter().map(|one| one.took()).sum(), |one| one.took()),
            times: BTreeMap::new(),
            has_untimed_tests: false,
            needs: Mutex::default(),
            late_failures: Mutex::default(),
        }
    }

    /// Whether its tests have been seen to write in the tree or the target directory.
    pub(crate) fn writes(&self) -> bool {
        self.needs.lock().unwrap().writes
    }

    /// Whether an experiment can list its tests.
    pub(crate) fn is_listable(&self) -> bool {
        self.harness == Harness::Libtest && self.is_traceable
    }

    /// How long `test` took in the ordinary run.
    pub(crate) fn time_of(&self, test: &TestId) -> Duration {
        self.times.get(test.label()).copied().unwrap_or_default()
    }

    /// Whether a test that costs this much is slow: over two seconds, and over a fifth of all the binary's tests.
    pub(crate) fn is_slow(&self, cost: Duration) -> bool {
        cost > Duration::from_secs(2) && 5 * cost > self.times.values().sum()
    }

    /// The files that it was compiled from, absolute or from the workspace's root.
    pub(crate) fn sources(&self) -> Vec<PathBuf> {
        crate::cargo::binaries::sources(&self.executable)
    }

    /// The tests that the ordinary run timed. Under nextest those are all that it ran.
    pub(super) fn timed_tests(&self) -> impl Iterator<Item = &str> {
        self.times.keys().map(String::as_str)
    }

    /// Takes `filter`, which only the ordinary run was to have, out of its arguments.
    pub(super) fn forget_filter(&mut self, filter: &str) {
        self.has_untimed_tests = true;
        let invocation = self.launch.as_mut().and_then(|launch| launch.invocation.as_mut());
        if self.harness == Harness::Libtest
            && let Some(args) = invocation.map(|one| &mut one.args)
            && let Some(index) = args.iter().position(|arg| arg == filter)
        {
            args.remove(index);
        }
    }

    /// How long `scenario` may take.
    pub(super) fn deadline(&self, scenario: &Scenario) -> Duration {
        let all: Duration = self.times.values().sum();
        let own = scenario.tests.iter().map(|test| self.times.get(test.name.as_deref()?));
        let expected = match own.sum::<Option<Duration>>() {
            // Any test may be the one to pay for a set-up that the slowest test paid for.
            Some(own) if self.harness == Harness::Libtest => {
                self.took.saturating_sub(all)
                    + own
                    + self.times.values().max().copied().unwrap_or_default()
            }
            None if self.has_untimed_tests => self.took + UNTIMED,
            _ if scenario.has(Process::OneThread) || scenario.has(Process::OneCpu) => {
                self.took + all
            }
            _ => self.took,
        };
        let waits = scenario.traced().map(|traced| match traced {
            Traced::Schedule(plan) => STEP * plan.steps.len() as u32,
            Traced::Delays(delays) => delays.last().copied().unwrap_or_default(),
            Traced::Hold(_, hold) => {
                hold.length + Duration::from_secs(hold.start_within.is_some().into())
            }
            _ => Duration::ZERO,
        });
        let mut slowdown = SLOWDOWN;
        if scenario.has(Process::OneCpu) {
            slowdown += std::thread::available_parallelism().map_or(1, usize::from) as u32;
        }
        SHORTEST_DEADLINE + slowdown * expected + waits.sum::<Duration>()
    }
}

/// The launches that wrote in the tree, and those that used something which the whole machine shares.
fn writers_and_sharers(run: &Run) -> (HashSet<u64>, HashSet<u64>) {
    let launch = |site: Site| run.trace.caller(site).launch;
    let (mut writers, mut sharers) = (HashSet::new(), HashSet::new());
    for (path, history) in &run.trace.paths {
        let changes = history
            .touches
            .iter()
            .filter(|touch| touch.action.changes_entry() && touch.effect == Effect::Done);
        let launches = changes.map(|touch| launch(touch.site));
        match run.areas.of(path.as_ref()) {
            Area::Tree | Area::TargetTemp => writers.extend(launches),
            Area::SharedTemp => sharers.extend(launches),
            _ => {}
        }
    }
    let strays = run.changes.iter().filter(|change| change.is_from_earlier_run);
    writers.extend(strays.flat_map(|change| &change.authors).map(|author| author.launch));
    let ports = run.trace.bindings.iter().filter(|(binding, _)| binding.namespace != 0);
    sharers.extend(ports.flat_map(|(_, touches)| touches).map(|touch| launch(touch.site)));
    (writers, sharers)
}
