//! Runs each test once, to learn its points and a seed with which it passes.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use tidytest_trace::{Course, Moment};

use super::trials::{comes_to, listings, nth_seed};
use crate::evidence::Searched;
use crate::lab::{
    Binary, Build, Condition, Harness, Lab, Outcome, Process, Purpose, Scenario, TestId,
    TestResult, Traced, run_all,
};
use crate::levels::SearchKind;

/// The tests that run one after another in one process took about this long, unless there is just one.
const BATCH_TIME: Duration = Duration::from_millis(200);
const MOST_IN_BATCH: usize = 1024;
/// How often a test that failed is run alone, watched and then not.
const RETRIES: u64 = 6;
/// How many seeds a brief one that draws may need, to pass at all.
const MOST_RETRIES: u64 = 100;
/// In a binary with no more tests than this, each is surveyed alone too, if any starts a thread or draws.
const MOST_ALONE: usize = 128;

/// A test that passes in the lab.
pub(super) struct Subject<'b> {
    pub(super) test: TestId,
    pub(super) binary: &'b Binary,
    /// The seed with which it passed.
    pub(super) seed: u64,
    pub(super) course: Course,
    /// Whether it needs a process to itself, since there the first test starts a pool or draws a seed for all.
    pub(super) is_solitary: bool,
}

impl Subject<'_> {
    /// The scenario in which it runs alone under `trial`.
    pub(super) fn alone(&self, trial: Traced) -> Scenario {
        Scenario::new([self.test.clone()], conditions(self.binary, self.seed)).with(trial)
    }

    /// Whether it is one of the binary's slow tests, and not because it sleeps.
    pub(super) fn is_slow(&self) -> bool {
        self.binary.is_slow(self.cost())
    }

    /// Roughly what one run of it costs. Many runs can sleep at once.
    pub(super) fn cost(&self) -> Duration {
        let (took, slept) = (self.binary.time_of(&self.test), self.course.slept);
        took.saturating_sub(slept) + slept.min(took) / 8
    }
}

/// What every steered scenario of `binary` has.
pub(super) fn conditions(binary: &Binary, seed: u64) -> Vec<Condition> {
    match binary.harness {
        Harness::Nextest => vec![Build::CheckoutCopy.into(), Traced::Steered(seed).into()],
        _ => vec![Traced::Steered(seed).into()],
    }
}

/// The scenarios that run `tests` one after another, in batches that can overlap.
pub(super) fn one_by_one(
    binary: &Binary,
    tests: Vec<TestId>,
    conditions: &[Condition],
) -> Vec<Scenario> {
    let (mut batches, mut time) = (Vec::<Vec<_>>::new(), Duration::ZERO);
    for test in tests {
        // rustdoc and nextest are slow to start, and give each test a process anyway.
        let own = if binary.harness == Harness::Libtest { binary.time_of(&test) } else { time };
        time += own;
        match batches.last_mut() {
            Some(batch) if time <= BATCH_TIME && batch.len() < MOST_IN_BATCH => batch.push(test),
            _ => {
                batches.push(vec![test]);
                time = own;
            }
        }
    }
    let scenario = |batch| Scenario::new(batch, conditions.to_vec()).with(Process::OneThread);
    batches.into_iter().map(scenario).collect()
}

/// Surveys the `chosen` tests of each binary, and names in `searched` those that cannot be searched.
pub(super) fn run<'b>(
    lab: &Lab<'_>,
    chosen: &[(&'b Binary, Vec<TestId>)],
    seed: u64,
    searched: &mut Searched,
) -> Result<Vec<Subject<'b>>> {
    let watched = |binary, number| {
        [conditions(binary, nth_seed(seed, number)), vec![Traced::LibraryLines.into()]].concat()
    };
    let batches = chosen
        .iter()
        .flat_map(|(binary, tests)| one_by_one(binary, tests.clone(), &watched(binary, 0)));
    let mut runs = run_all(lab, batches.collect(), Purpose::Survey, |_, _| true)?;
    // A binary that turned out to write has moved to a copy, where its lines have other addresses.
    let moved = runs.iter().filter(|run| run.1.is_in_copy);
    let moved: HashSet<_> = moved.map(|run| run.0.binary().to_owned()).collect();
    let outdated = runs.extract_if(.., |run| !run.1.is_in_copy && moved.contains(run.0.binary()));
    let again = outdated.map(|run| run.0).collect();
    runs.extend(run_all(lab, again, Purpose::Survey, |_, _| true)?);
    let all =
        || chosen.iter().flat_map(|(binary, tests)| tests.iter().map(move |test| (*binary, test)));

    let in_batches = runs.len();
    let by_test = ByTest::of(&runs);
    let may_share = |(binary, tests): &&(&Binary, Vec<TestId>)| {
        let sets_up = |test| by_test.courses(test).any(|course| set_up(course) != [false; 2]);
        binary.harness == Harness::Libtest
            && (2..=MOST_ALONE).contains(&tests.len())
            && tests.iter().any(sets_up)
    };
    let alone = chosen.iter().filter(may_share).flat_map(|(binary, tests)| {
        let has_company =
            |test: &&TestId| by_test.runs(test).iter().any(|run| run.0.tests[0] != **test);
        tests
            .iter()
            .filter(has_company)
            .map(|test| Scenario::new([test.clone()], watched(binary, 0)))
    });
    runs.extend(run_all(lab, alone.collect(), Purpose::Survey, |_, _| true)?);
    let [batched, alone] = [&runs[..in_batches], &runs[in_batches..]].map(ByTest::of);
    let differs = |test: &TestId| {
        batched
            .courses(test)
            .zip(alone.courses(test))
            .any(|(one, other)| set_up(one) != set_up(other))
    };
    let sharing: HashSet<_> =
        all().filter(|(_, test)| differs(test)).map(|one| &one.0.id).collect();

    // Watching slows a test down, so one that never passes so gets some plain runs too.
    for purpose in [Purpose::Survey, Purpose::Check] {
        let by_test = ByTest::of(&runs);
        let failed = all().filter(|(_, test)| by_test.passing(test).is_none());
        let again = failed.flat_map(|(binary, test)| {
            let draws = by_test.courses(test).any(|course| comes_to(&course.visits, Moment::Draw));
            let needs_seed =
                purpose == Purpose::Check && draws && binary.time_of(test) < BATCH_TIME;
            (0..if needs_seed { MOST_RETRIES } else { RETRIES })
                .map(move |number| Scenario::new([test.clone()], watched(binary, number)))
        });
        runs.extend(run_all(lab, again.collect(), purpose, |_, _| true)?);
    }

    let (by_test, mut subjects) = (ByTest::of(&runs), Vec::new());
    for (binary, test) in all() {
        let mut leave_out = |reason: &str| {
            searched.leave_out(SearchKind::Flaky, &binary.id, test.name.as_deref(), reason)
        };
        let Some((scenario, passing)) = by_test.passing(test) else {
            let visits = by_test.courses(test).next().map_or(&[][..], |course| &course.visits);
            let listed =
                |order| Scenario::new([test.clone()], conditions(binary, seed)).with(order);
            let orders = listings(visits, seed, 0).into_iter().map(listed).collect();
            let passes =
                |_: &Scenario, outcome: &Outcome| outcome.result(test) == TestResult::Passed;
            if run_all(lab, orders, Purpose::Check, passes)?.is_empty() {
                leave_out(&why_not_searched(test, by_test.runs(test).last()));
            } else {
                leave_out(
                    "it fails with the order in which this disk lists a directory, and passes with another; sort the entries",
                );
            }
            continue;
        };
        if let Some(refused) = passing.own_refusals(test).next() {
            leave_out(&refused.after_pass());
        }
        match by_test.courses(test).max_by_key(|course| (set_up(course), course.visits.len())) {
            Some(course) => subjects.push(Subject {
                test: test.clone(),
                binary,
                seed: scenario.seed().unwrap_or_default(),
                course: course.clone(),
                is_solitary: sharing.contains(&binary.id),
            }),
            // Some doctests are only compiled.
            None if binary.harness == Harness::Rustdoc => {}
            None => leave_out("the tracer did not see it start"),
        }
    }
    Ok(subjects)
}

/// Whether a test starts a thread, and whether it draws. Another test may have done either for it.
fn set_up(course: &Course) -> [bool; 2] {
    [Moment::ThreadStart, Moment::Draw].map(|moment| comes_to(&course.visits, moment))
}

fn why_not_searched(test: &TestId, last: Option<&&(Scenario, Outcome)>) -> String {
    let outcome = last.map(|run| &run.1);
    match outcome.and_then(|outcome| outcome.refusals(test).next()) {
        Some(refused) => refused.to_string(),
        None if outcome.is_some_and(|outcome| outcome.result(test).is_failure()) => {
            "it failed in each run alone, with nothing held".to_owned()
        }
        None => "it did not run in an experiment".to_owned(),
    }
}

/// The runs of each test.
struct ByTest<'r>(HashMap<&'r TestId, Vec<&'r (Scenario, Outcome)>>);

impl<'r> ByTest<'r> {
    fn of(runs: &'r [(Scenario, Outcome)]) -> Self {
        let mut all = HashMap::<_, Vec<_>>::new();
        for run in runs {
            run.0.tests.iter().for_each(|test| all.entry(test).or_default().push(run));
        }
        Self(all)
    }

    fn runs(&self, test: &TestId) -> &[&'r (Scenario, Outcome)] {
        self.0.get(test).map_or(&[], Vec::as_slice)
    }

    fn courses<'a>(&'a self, test: &'a TestId) -> impl Iterator<Item = &'r Course> + 'a {
        self.runs(test).iter().filter_map(move |run| run.1.courses.get(test))
    }

    fn passing(&self, test: &TestId) -> Option<&'r (Scenario, Outcome)> {
        self.runs(test).iter().copied().find(|run| run.1.result(test) == TestResult::Passed)
    }
}
