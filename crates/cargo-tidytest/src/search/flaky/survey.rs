//! Runs each test once, to learn its points and a seed with which it passes.

use std::time::Duration;

use anyhow::Result;
use tidytest_trace::Course;

use super::trials::nth_seed;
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

/// A test that passes in the lab.
pub(super) struct Subject<'b> {
    pub(super) test: TestId,
    pub(super) binary: &'b Binary,
    /// The seed with which it passed.
    pub(super) seed: u64,
    pub(super) course: Course,
}

impl Subject<'_> {
    /// The scenario in which it runs alone under `trial`.
    pub(super) fn alone(&self, trial: Traced) -> Scenario {
        Scenario::new([self.test.clone()], conditions(self.binary, self.seed)).with(trial)
    }

    /// Roughly what one run of it costs. Many runs can sleep at once.
    pub(super) fn cost(&self) -> Duration {
        let (took, slept) = (self.binary.time_of(&self.test), self.course.slept);
        took.saturating_sub(slept) + slept.min(took) / 8
    }
}

/// What every steered scenario of `binary` has.
pub(super) fn conditions(binary: &Binary, seed: u64) -> Vec<Condition> {
    let copy = (binary.harness == Harness::Nextest).then(|| Build::CheckoutCopy.into());
    copy.into_iter().chain([Traced::Steered(seed).into()]).collect()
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
    let all =
        || chosen.iter().flat_map(|(binary, tests)| tests.iter().map(move |test| (*binary, test)));

    // Watching slows a test down, so one that never passes so gets some plain runs too.
    for purpose in [Purpose::Survey, Purpose::Check] {
        let by_test = ByTest::of(&runs);
        let failed = all().filter(|(_, test)| by_test.passing(test).is_none());
        let again = failed.flat_map(|(binary, test)| {
            (0..RETRIES).map(move |number| Scenario::new([test.clone()], watched(binary, number)))
        });
        runs.extend(run_all(lab, again.collect(), purpose, |_, _| true)?);
    }

    let (by_test, mut subjects) = (ByTest::of(&runs), Vec::new());
    for (binary, test) in all() {
        let mut leave_out = |reason: &str| {
            searched.leave_out(SearchKind::Flaky, &binary.id, test.name.as_deref(), reason)
        };
        let Some((scenario, passing)) = by_test.passing(test) else {
            leave_out(&why_not_searched(test, by_test.runs(test).last()));
            continue;
        };
        if let Some(refused) = passing.own_refusals(test).next() {
            leave_out(&refused.after_pass());
        }
        let courses = by_test.runs(test).iter().filter_map(|run| run.1.courses.get(test));
        match courses.max_by_key(|course| course.visits.len()) {
            Some(course) => subjects.push(Subject {
                test: test.clone(),
                binary,
                seed: scenario.seed().unwrap_or_default(),
                course: course.clone(),
            }),
            // Some doctests are only compiled.
            None if binary.harness == Harness::Rustdoc => {}
            None => leave_out("the tracer did not see it start"),
        }
    }
    Ok(subjects)
}

fn why_not_searched(test: &TestId, last: Option<&&(Scenario, Outcome)>) -> String {
    let outcome = last.map(|run| &run.1);
    match outcome.and_then(|outcome| outcome.refusals(test).next()) {
        Some(refused) => refused.to_string(),
        None if outcome.is_some_and(|outcome| outcome.result(test).is_failure()) => {
            "it fails alone each time, with nothing held".to_owned()
        }
        None => "it did not run in an experiment".to_owned(),
    }
}

/// The runs of each test.
struct ByTest<'r>(std::collections::HashMap<&'r TestId, Vec<&'r (Scenario, Outcome)>>);

impl<'r> ByTest<'r> {
    fn of(runs: &'r [(Scenario, Outcome)]) -> Self {
        let mut all = std::collections::HashMap::<_, Vec<_>>::new();
        for run in runs {
            run.0.tests.iter().for_each(|test| all.entry(test).or_default().push(run));
        }
        Self(all)
    }

    fn runs(&self, test: &TestId) -> &[&'r (Scenario, Outcome)] {
        self.0.get(test).map_or(&[], Vec::as_slice)
    }

    fn passing(&self, test: &TestId) -> Option<&'r (Scenario, Outcome)> {
        self.runs(test).iter().copied().find(|run| run.1.result(test) == TestResult::Passed)
    }
}
