//! Sorts the tests of a package by their results there and in the checkout.

use std::collections::BTreeSet;

use crate::evidence::{LeftOut, Run, Searched};
use crate::lab::{Outcome, Refused, Scenario, TestId, TestResult};
use crate::levels::SearchKind;

pub(super) const UNSHIPPED: &str = "the package does not ship them";

#[derive(Default)]
pub(super) struct Results {
    pub(super) passed: Vec<TestId>,
    /// The tests that failed, and not in the ordinary run.
    pub(super) failed: BTreeSet<TestId>,
    /// The tests of the ordinary run that the package does not have.
    pub(super) absent: Vec<TestId>,
}

impl Results {
    /// The results in `surveys`. It names in `searched` the tests of which they prove nothing.
    pub(super) fn of(
        run: &Run,
        surveys: &[(Scenario, Outcome)],
        has_all_conditions: bool,
        searched: &mut Searched,
    ) -> Self {
        let mut all = Self::default();
        for (_, outcome) in surveys {
            for (test, &result) in &outcome.results {
                let name = test.name.as_deref();
                // A packager has no server either, so a test may well skip itself for that.
                let refused = outcome
                    .own_refusals(test)
                    .find(|refused| !matches!(refused, Refused::Server(_)));
                match (result, refused) {
                    (TestResult::NotRun, _) => {}
                    (TestResult::Passed, Some(refused)) if name.is_some() => {
                        leave_out(searched, test, &refused.after_pass())
                    }
                    (TestResult::Passed, _) => {
                        // The binary counts as a test only if its harness tells of none.
                        if name.is_some() || outcome.is_opaque {
                            all.passed.push(test.clone());
                        }
                        if has_all_conditions {
                            searched
                                .portable
                                .insert((test.binary.to_string(), name.map(str::to_owned)));
                        }
                    }
                    _ if has_failed(run, test) => {
                        leave_out(searched, test, "it fails in the checkout too")
                    }
                    _ if is_new(run, test) => leave_out(
                        searched,
                        test,
                        "it fails in the package, but the checkout does not run it; it may need an optimised release",
                    ),
                    _ => drop(all.failed.insert(test.clone())),
                }
            }
        }
        for runs in surveys.chunk_by(|a, b| a.0.binary() == b.0.binary()) {
            all.note_what_did_not_run(run, runs, searched);
        }
        all
    }

    /// Notes the tests of the ordinary `run` that have no result in the `surveys` of their binary.
    fn note_what_did_not_run(
        &mut self,
        run: &Run,
        surveys: &[(Scenario, Outcome)],
        searched: &mut Searched,
    ) {
        let (asked, whole) = (&surveys[0].0.tests, TestId::whole(surveys[0].0.binary()));
        let outcomes = || surveys.iter().map(|(_, outcome)| outcome);
        if outcomes().all(|outcome| outcome.results.is_empty()) {
            return leave_out(searched, &whole, "Cargo does not build them from the package");
        } else if outcomes().any(|outcome| outcome.result(&whole).is_failure()) {
            return;
        }
        let ordinary = run.tests.get(&Some(whole.binary.to_string()));
        for test in
            ordinary.iter().flat_map(|results| &results.started).map(|name| whole.sibling(name))
        {
            let was_asked = asked[0] == whole || asked.binary_search(&test).is_ok();
            if was_asked && outcomes().all(|outcome| outcome.result(&test) == TestResult::NotRun) {
                self.absent.push(test);
            }
        }
    }
}

/// Whether `test` is known to have failed in the ordinary `run`.
fn has_failed(run: &Run, test: &TestId) -> bool {
    let results = run.tests.get(&Some(test.binary.to_string()));
    test.name.as_deref().zip(results).is_some_and(|(name, results)| results.failed.contains(name))
}

/// Whether the ordinary `run` is known not to have started `test`, as when only a release has it.
fn is_new(run: &Run, test: &TestId) -> bool {
    let (Some(name), Some(results)) = (&test.name, run.tests.get(&Some(test.binary.to_string())))
    else {
        return false;
    };
    // A doctest that is only compiled never starts.
    !crate::libtest::is_doctest(name)
        && has_passed(run, test)
        && !results.started.is_empty()
        && !results.started.iter().any(|one| **one == **name)
}

/// Whether `test` is known to have passed in the ordinary `run`.
pub(super) fn has_passed(run: &Run, test: &TestId) -> bool {
    let mut launches =
        run.launches.values().filter(|launch| launch.binary.as_deref() == Some(&test.binary));
    let results = run.tests.get(&Some(test.binary.to_string()));
    // A binary that failed and names no failure was cut short.
    launches.all(|launch| launch.passed)
        || test.name.as_deref().zip(results).is_some_and(|(name, results)| {
            !results.failed.is_empty()
                && !results.failed.contains(name)
                && results.started.iter().any(|one| one == name)
        })
}

pub(super) fn leave_out(searched: &mut Searched, test: &TestId, reason: &str) {
    searched.leave_out(SearchKind::Portable, &test.binary, test.name.as_deref(), reason);
}

/// Whether `one` is left out since no packager gets it, or by another search.
pub(super) fn is_unshipped(one: &LeftOut) -> bool {
    one.reason == UNSHIPPED || one.search != SearchKind::Portable.option()
}
