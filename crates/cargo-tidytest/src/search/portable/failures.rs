//! Sorts the tests of the copy by their results, and finds the cause of each failure.

use std::collections::BTreeSet;

use anyhow::Result;

use super::conditions;
use super::explain::Explainer;
use crate::evidence::{Run, Searched};
use crate::lab::{
    Build, Condition, Experiments, Lab, Narrowed, Outcome, Purpose, Refused, Scenario, TestId,
    TestResult, narrow, run_all, sharing,
};
use crate::levels::SearchKind;

pub(super) struct Search<'s, 'e, 'p> {
    pub(super) lab: &'s Lab<'p>,
    pub(super) explainer: Explainer<'e, 'p>,
    pub(super) searched: &'s mut Searched,
    /// How many tests have passed, or got a cause.
    pub(super) tried: usize,
}

impl Search<'_, '_, '_> {
    /// Counts the tests that passed in `surveys`, and gives those that failed only there.
    pub(super) fn sort(
        &mut self,
        run: &Run,
        surveys: &[(Scenario, Outcome)],
        has_all_conditions: bool,
    ) -> BTreeSet<TestId> {
        let mut failed = BTreeSet::new();
        for (scenario, outcome) in surveys {
            let ordinary = run.tests.get(&Some(scenario.binary().to_owned()));
            for (test, &result) in &outcome.results {
                let name = test.name.as_deref();
                // A packager has no server either, so a test may well skip itself for that.
                let refused = outcome
                    .own_refusals(test)
                    .find(|refused| !matches!(refused, Refused::Server(_)));
                if let (TestResult::Passed, Some(refused), Some(_)) = (result, refused, name) {
                    self.leave_out(test, &refused.after_pass());
                } else if result == TestResult::Passed {
                    // The binary counts as a test only if its harness tells of none.
                    self.tried += usize::from(name.is_some() || outcome.is_opaque);
                    if has_all_conditions {
                        self.searched
                            .portable
                            .insert((test.binary.to_string(), name.map(str::to_owned)));
                    }
                } else if result == TestResult::NotRun {
                    continue;
                } else if name.is_some_and(|name| {
                    ordinary.is_some_and(|results| results.failed.contains(name))
                }) {
                    self.leave_out(test, "it fails in the checkout too");
                } else {
                    failed.insert(test.clone());
                }
            }
        }
        for runs in surveys.chunk_by(|a, b| a.0.binary() == b.0.binary()) {
            self.name_what_did_not_run(run, runs);
        }
        failed
    }

    /// Names the tests of the ordinary `run` that have no result in the surveys of their binary.
    fn name_what_did_not_run(&mut self, run: &Run, surveys: &[(Scenario, Outcome)]) {
        let whole = TestId::whole(surveys[0].0.binary());
        let has_run = |test: &TestId| {
            surveys.iter().any(|(_, outcome)| outcome.result(test) != TestResult::NotRun)
        };
        if surveys.iter().all(|(_, outcome)| outcome.results.is_empty()) {
            return self.leave_out(&whole, "Cargo does not build them from the package");
        } else if surveys.iter().any(|(_, outcome)| outcome.result(&whole).is_failure()) {
            return;
        }
        let ordinary = run.tests.get(&Some(whole.binary.to_string()));
        for name in ordinary.iter().flat_map(|results| &results.started) {
            if !has_run(&whole.sibling(name)) {
                self.leave_out(
                    &whole.sibling(name),
                    "it ran in the checkout, but not in the package",
                );
            }
        }
    }

    /// Narrows each failure under `conditions` down, once for all the tests that share its cause.
    pub(super) fn find_causes(
        &mut self,
        mut failed: BTreeSet<TestId>,
        conditions: &[Condition],
    ) -> Result<()> {
        while let Some(victim) = failed.pop_first() {
            let scenario = Scenario::new(
                [victim.clone()],
                self.explainer.likeliest_first(&victim, conditions),
            );
            match narrow(self.lab, &victim, &scenario, &[])? {
                Narrowed::Cause(cause) => {
                    let (mut tests, mut suspects) =
                        (sharing(self.lab, &cause, &failed)?, cause.scenario.suspects());
                    failed.retain(|test| tests.binary_search(test).is_err());
                    tests.insert(0, victim);
                    self.tried += tests.len();
                    // A cause goes under the lint of its first condition, so a denied one must come first.
                    let levels = &self.lab.project().settings.levels;
                    suspects
                        .sort_by_key(|condition| !levels.denies(conditions::lint(condition), true));
                    self.report(&cause.scenario.conditions, &suspects, &tests)?;
                    if cause.has_control() {
                        self.find_further_causes(tests, conditions, &suspects[0])?;
                    }
                }
                Narrowed::FailsAnyway(refused) => {
                    self.fails_anyway(&victim, refused.as_ref());
                    self.drop_those_that_fail_anyway(&victim, &mut failed)?;
                }
                Narrowed::Unconfirmed => {
                    let reason = match self.explainer.refusal(&victim) {
                        Some(refused) => format!("it failed in the copy, but perhaps only since {refused}"),
                        None => "it failed in the copy, but no condition makes it fail each time; it may be flaky".to_owned(),
                    };
                    self.leave_out(&victim, &reason);
                }
            }
        }
        Ok(())
    }

    /// Adds the warnings for `tests`, which fail under `conditions` because of `suspects`.
    fn report(
        &mut self,
        conditions: &[Condition],
        suspects: &[Condition],
        tests: &[TestId],
    ) -> Result<()> {
        // Under all conditions a test may have failed before it reached for what this cause keeps from it.
        let warnings = if tests.iter().any(|test| self.explainer.lacks_clue(test, &suspects[0])) {
            let runs = self.survey(tests, conditions)?;
            Explainer::new(self.lab, &runs).warnings(suspects, tests)
        } else {
            self.explainer.warnings(suspects, tests)
        };
        self.searched.warnings.extend(warnings);
        Ok(())
    }

    fn survey(
        &self,
        tests: &[TestId],
        conditions: &[Condition],
    ) -> Result<Vec<(Scenario, Outcome)>> {
        run_all(self.lab, Scenario::covering(tests, conditions), Purpose::Survey, |_, _| true)
    }

    /// Tries `tests` without the condition that was `reported`. A user may allow that one, and it must hide no other.
    fn find_further_causes(
        &mut self,
        mut tests: Vec<TestId>,
        conditions: &[Condition],
        reported: &Condition,
    ) -> Result<()> {
        let rest: Vec<_> =
            conditions.iter().filter(|condition| *condition != reported).cloned().collect();
        let runs = self.survey(&tests, &rest)?;
        tests.retain(|test| runs.iter().any(|(_, outcome)| outcome.result(test).is_failure()));
        let explainer = Explainer::new(self.lab, &runs);
        Search { lab: self.lab, explainer, searched: self.searched, tried: 0 }
            .find_causes(tests.into_iter().collect(), &rest)
    }

    /// Where one test of a binary fails with no condition, many may. One run shows them all.
    fn drop_those_that_fail_anyway(
        &mut self,
        one: &TestId,
        failed: &mut BTreeSet<TestId>,
    ) -> Result<()> {
        let others: Vec<_> = failed
            .iter()
            .filter(|test| test.binary == one.binary && test.name.is_some())
            .cloned()
            .collect();
        if others.len() < 2 {
            return Ok(());
        }
        let outcome = self
            .lab
            .run(&Scenario::new(others.clone(), vec![Build::PackageCopy.into()]), Purpose::Check)?;
        for test in others.iter().filter(|test| outcome.result(test).is_failure()) {
            // The lack of a server is a packager's condition, which `narrow` will name.
            if !outcome.refusals(test).any(|refused| matches!(refused, Refused::Server(_))) {
                self.fails_anyway(test, outcome.refusals(test).next());
                failed.remove(test);
            }
        }
        Ok(())
    }

    fn fails_anyway(&mut self, test: &TestId, refused: Option<&Refused>) {
        let reason = refused.map_or_else(
            || "it fails in a copy with no condition too; it may be flaky, or need the checkout's own path".to_owned(),
            Refused::to_string,
        );
        if let Some(last_words) = self.explainer.last_words(test) {
            let error = format!(
                "`--portable` could not check {}: {last_words}\nnote: {reason}",
                test.binary
            );
            self.searched.errors.push(error);
        } else {
            self.leave_out(test, &reason);
        }
    }

    fn leave_out(&mut self, test: &TestId, reason: &str) {
        self.searched.leave_out(SearchKind::Portable, &test.binary, test.name.as_deref(), reason);
    }
}
