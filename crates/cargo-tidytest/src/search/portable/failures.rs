//! Finds the cause of each test that fails in the package.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::explain::Explainer;
use super::reasons::{self, Reason};
use super::results::{has_passed, leave_out};
use super::{Subject, conditions};
use crate::cargo::errors;
use crate::evidence::Searched;
use crate::lab::{
    Build, Condition, Experiments, Narrowed, Outcome, Purpose, Refused, Scenario, TestId,
    TestResult, narrow, run_all, sharing,
};

/// How many more times a test must fail in the package, if no condition is to blame.
const REPEATS: usize = 2;

/// Reports the tests that `failed` in `scenarios`, and gives the number that got a cause.
pub(super) fn report(
    explainer: Explainer<'_, '_>,
    scenarios: &[Scenario],
    failed: BTreeSet<TestId>,
    searched: &mut Searched,
) -> Result<usize> {
    let Some(first) = scenarios.first() else { return Ok(0) };
    let mut search = Search::new(explainer, searched);
    search.find_causes(failed, &first.conditions)?;
    search.report_the_rest(scenarios)?;
    Ok(search.explained)
}

struct Search<'s, 'e, 'p> {
    subject: Subject<'e, 'p>,
    explainer: Explainer<'e, 'p>,
    searched: &'s mut Searched,
    explained: usize,
    /// The tests that no condition explains, each with whether it fails alone too.
    rest: BTreeMap<TestId, bool>,
}

impl<'s, 'e, 'p> Search<'s, 'e, 'p> {
    fn new(explainer: Explainer<'e, 'p>, searched: &'s mut Searched) -> Self {
        Self {
            subject: explainer.subject,
            explainer,
            searched,
            explained: 0,
            rest: BTreeMap::new(),
        }
    }

    /// Narrows each failure under `conditions` down, once for all the tests that share its cause.
    fn find_causes(
        &mut self,
        mut failed: BTreeSet<TestId>,
        conditions: &[Condition],
    ) -> Result<()> {
        let lab = self.subject.lab;
        while let Some(victim) = failed.pop_first() {
            // No condition brings a dependency back.
            if self.missing_dependency(&victim).is_some() {
                self.rest.insert(victim, true);
                continue;
            }
            let scenario = Scenario::new(
                [victim.clone()],
                self.explainer.likeliest_first(&victim, conditions),
            );
            match narrow(lab, &victim, &scenario, &[])? {
                Narrowed::Cause(cause) => {
                    let (mut tests, mut suspects) =
                        (sharing(lab, &cause, &failed)?, cause.scenario.suspects());
                    failed.retain(|test| tests.binary_search(test).is_err());
                    tests.insert(0, victim);
                    self.explained += tests.len();
                    // A cause goes under the lint of its first condition, so a denied one must come first.
                    let levels = &lab.project().settings.levels;
                    suspects
                        .sort_by_key(|condition| !levels.denies(reasons::lint(condition), true));
                    let own = &cause.scenario.conditions;
                    self.report(own, &suspects, &conditions::confirmed(lab, own, tests.clone())?)?;
                    if cause.has_control() {
                        self.find_further_causes(
                            tests,
                            &conditions::without(conditions, &suspects[0]),
                        )?;
                    }
                }
                Narrowed::FailsAnyway(refused) => {
                    self.fails_anyway(&victim, refused.as_ref());
                    self.drop_those_that_fail_anyway(&victim, &mut failed)?;
                }
                Narrowed::Unconfirmed => match self.explainer.refusal(&victim) {
                    Some(refused) => {
                        let reason =
                            format!("it failed in the copy, but perhaps only since {refused}");
                        leave_out(self.searched, &victim, &reason);
                    }
                    None => drop(self.rest.insert(victim, false)),
                },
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
        let reason = Reason::of(self.subject, suspects);
        // Under all conditions a test may have failed before it reached for what this cause keeps from it.
        let warnings = if tests.iter().any(|test| self.explainer.lacks_clue(test, &suspects[0])) {
            let runs = self.survey(tests, conditions)?;
            Explainer::new(self.subject, &runs).warnings(&reason, tests)
        } else {
            self.explainer.warnings(&reason, tests)
        };
        self.searched.warnings.extend(warnings);
        Ok(())
    }

    fn survey(
        &self,
        tests: &[TestId],
        conditions: &[Condition],
    ) -> Result<Vec<(Scenario, Outcome)>> {
        run_all(self.subject.lab, Scenario::covering(tests, conditions), Purpose::Survey, |_, _| {
            true
        })
    }

    /// Tries `tests` under the `rest` of the conditions. A user may allow the one that was reported, and it must hide no other.
    fn find_further_causes(&mut self, mut tests: Vec<TestId>, rest: &[Condition]) -> Result<()> {
        let runs = self.survey(&tests, rest)?;
        tests.retain(|test| runs.iter().any(|(_, outcome)| outcome.result(test).is_failure()));
        Search::new(Explainer::new(self.subject, &runs), self.searched)
            .find_causes(tests.into_iter().collect(), rest)
    }

    /// Where one test of a binary fails with no condition, many may. One run shows them all.
    fn drop_those_that_fail_anyway(
        &mut self,
        one: &TestId,
        failed: &mut BTreeSet<TestId>,
    ) -> Result<()> {
        let is_other = |test: &&TestId| test.binary == one.binary && test.name.is_some();
        let others: Vec<_> = failed.iter().filter(is_other).cloned().collect();
        if others.len() < 2 {
            return Ok(());
        }
        let scenario = Scenario::new(others.clone(), vec![Build::PackageCopy.into()]);
        let outcome = self.subject.lab.run(&scenario, Purpose::Check)?;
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
        match (refused, self.explainer.last_words(test)) {
            (None, _) => drop(self.rest.insert(test.clone(), true)),
            (Some(refused), None) => leave_out(self.searched, test, &refused.to_string()),
            (Some(refused), Some(last_words)) => self.searched.errors.push(format!(
                "`--portable` could not check {}: {last_words}\nnote: {refused}",
                test.binary
            )),
        }
    }

    /// Reports the tests that no condition explains, if they fail each time that their `scenarios` run.
    fn report_the_rest(&mut self, scenarios: &[Scenario]) -> Result<()> {
        let run = self.subject.run;
        self.keep_only(
            |test| has_passed(run, test),
            "it fails in the package, but was not seen to pass in the checkout",
        );
        self.drop_those_that_the_lab_breaks()?;
        for _ in 0..REPEATS {
            let own = scenarios
                .iter()
                .filter(|one| self.rest.keys().any(|test| *test.binary == *one.binary()));
            let runs =
                run_all(self.subject.lab, own.cloned().collect(), Purpose::Check, |_, _| true)?;
            let fails =
                |test: &TestId| runs.iter().any(|(_, outcome)| outcome.result(test).is_failure());
            self.keep_only(fails, "it both passed and failed in the package, so it may be flaky");
        }
        let rest = std::mem::take(&mut self.rest);
        self.explained += rest.len();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (test, fails_alone) in rest {
            groups.entry((self.missing_dependency(&test), fails_alone)).or_default().push(test);
        }
        for ((dependency, fails_alone), tests) in groups {
            let reason = dependency
                .map_or_else(Reason::packaged, |name| Reason::dependency(self.subject, name));
            let reason = if fails_alone { reason } else { reason.for_whole_run() };
            self.searched.warnings.extend(self.explainer.warnings(&reason, &tests));
        }
        Ok(())
    }

    /// Leaves out those of the rest that fail in any experiment, such as a test that tracing slows down too much.
    fn drop_those_that_the_lab_breaks(&mut self) -> Result<()> {
        let lab = self.subject.lab;
        let conditions =
            Vec::from_iter(lab.cargo().nextest.iter().map(|_| Build::CheckoutCopy.into()));
        // Each binary runs whole, as it did when it passed.
        let mut binaries: BTreeSet<_> =
            self.rest.keys().map(|test| TestId::whole(&test.binary)).collect();
        // Nothing would keep an untraced binary from changing the checkout.
        binaries.retain(|whole| {
            lab.binaries().iter().any(|one| *one.id == *whole.binary && one.is_traced)
        });
        let runs =
            run_all(lab, Scenario::covering(&binaries, &conditions), Purpose::Check, |_, _| true)?;
        let breaks = |test: &TestId, outcome: &Outcome| match outcome.result(test) {
            TestResult::Hung => true,
            // In a copy it may fail for want of the checkout's own path, as it would for a packager.
            result => result.is_failure() && !outcome.is_in_copy,
        };
        self.keep_only(
            |test| runs.iter().all(|(_, outcome)| !breaks(test, outcome)),
            "it fails in an experiment on the checkout too, so the package may not be to blame",
        );
        Ok(())
    }

    /// Leaves out, for this `reason`, each of the rest that is not `wanted`.
    fn keep_only(&mut self, wanted: impl Fn(&TestId) -> bool, reason: &str) {
        self.rest.retain(|test, _| {
            let is_wanted = wanted(test);
            if !is_wanted {
                leave_out(self.searched, test, reason);
            }
            is_wanted
        });
    }

    /// The dropped dev-dependency without which `test`, a doctest, did not compile.
    fn missing_dependency(&self, test: &TestId) -> Option<&'e str> {
        let (Subject { lab, package, unit, .. }, message) =
            (self.subject, self.explainer.message(test)?);
        let dropped = package.dropped_dependencies(&lab.cargo().workspace, unit);
        dropped.into_iter().find(|name| errors::lacks_crate(message, name))
    }
}
