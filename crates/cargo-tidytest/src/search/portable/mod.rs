//! `--portable`: tests what the package ships, under a packager's conditions.
//!
//! | module | job |
//! | --- | --- |
//! | `conditions` | how a packager's build differs |
//! | `explain` | the words for a cause |
//! | `needs` | the two lints that need no failure |

mod conditions;
mod explain;
mod needs;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use treeguard::text::{counted, listed};

use self::explain::Explainer;
use crate::evidence::{Run, Searched};
use crate::lab::{
    Build, Condition, Experiments, Lab, Narrowed, Outcome, Package, Purpose, Refused, Scenario,
    TestId, TestResult, narrow, run_all, sharing,
};
use crate::levels::SearchKind;
use crate::project::{Driver, Project};

/// Refuses a driver that has no package, and makes the ordinary run go on after a failure.
pub(super) fn prepare(project: &mut Project) -> Result<()> {
    let Driver::Cargo(cargo) = &mut project.driver else {
        bail!("`--portable` tests a Cargo package, and cannot be used with `exec`")
    };
    if !cargo.args.has("--fail-fast") && !cargo.args.has("--max-fail") {
        cargo.args.add_flag("--no-fail-fast");
    }
    Ok(())
}

/// Finds what passes in the ordinary `run`, and fails for a packager.
pub(super) fn search(lab: &Lab<'_>, run: &Run, searched: &mut Searched) -> Result<()> {
    if run.scope.runs_no_test {
        bail!("no test ran");
    }
    let package = lab.package()?;
    let mut conditions = conditions::all(lab.project(), lab.cargo(), &package, run.has_tracer);
    let found_before = searched.warnings.len();
    let builds_as_it_ships = lift_what_breaks_the_build(lab, &package, &mut conditions, searched)?;

    let mut scenarios = Vec::new();
    for binary in lab.binaries() {
        let target = lab.cargo().workspace.binaries.with_id(&binary.id);
        if target.is_some_and(|target| !package.ships_target(target.source())) {
            searched.leave_out(
                SearchKind::Portable,
                &binary.id,
                None,
                "the package does not ship them",
            );
        } else {
            scenarios.push(Scenario::new([TestId::whole(&binary.id)], conditions.clone()));
        }
    }
    let surveys = run_all(lab, scenarios, Purpose::Survey, |_, _| true)?;
    let mut search = Search { lab, explainer: Explainer::new(lab, &surveys), searched, tried: 0 };
    let failed = search.sort(run, &surveys, builds_as_it_ships);
    search.find_causes(failed, &conditions)?;
    let Search { mut explainer, tried, .. } = search;
    let is_clean = searched.warnings.len() == found_before;
    searched.warnings.extend(needs::find(&mut explainer, &surveys));

    if tried == 0 && is_clean {
        match searched.first_reason(SearchKind::Portable) {
            Some(reason) => bail!("every test was left out; {reason}"),
            None => bail!("no test was chosen"),
        }
    }
    let untraced = lab.binaries().iter().filter(|binary| !binary.is_traced);
    let untraced = listed(untraced.map(|binary| &binary.id), 1);
    if !untraced.is_empty() {
        searched.notes.push(format!(
            "{untraced} ran untraced, so read-only sources, a missing network, `home-read` and `program` \
             were not checked there, and files outside the copy were not protected"
        ));
    }
    if is_clean && searched.errors.is_empty() {
        searched.notes.push(format!(
            "tried {}; no test fails only under a packager's conditions",
            counted(tried, "test", "tests")
        ));
    }
    Ok(())
}

/// Reports each of `conditions` under which the tests cannot be built, and takes it from those. It
/// tells whether there was none.
fn lift_what_breaks_the_build(
    lab: &Lab<'_>,
    package: &Package,
    conditions: &mut Vec<Condition>,
    searched: &mut Searched,
) -> Result<bool> {
    let (build, count) = (TestId::build(), conditions.len());
    loop {
        let of_build =
            conditions.iter().filter(|condition| matches!(condition, Condition::Build(_)));
        let scenario = Scenario::new([build.clone()], of_build.cloned().collect());
        let outcome = lab.run(&scenario, Purpose::Check)?;
        if outcome.result(&build) == TestResult::Passed {
            return Ok(conditions.len() == count);
        }
        let Narrowed::Cause(cause) = narrow(lab, &build, &scenario, &[])? else {
            bail!(
                "a copy of the package cannot be built, even with all the checkout's files:\n{}",
                outcome.output[1]
            );
        };
        let first = cause.scenario.suspects().remove(0);
        searched.warnings.extend(Explainer::new(lab, &[]).build_warnings(package, &first));
        conditions.retain(|condition| *condition != first);
    }
}

struct Search<'s, 'e, 'p> {
    lab: &'s Lab<'p>,
    explainer: Explainer<'e, 'p>,
    searched: &'s mut Searched,
    /// How many tests have passed, or got a cause.
    tried: usize,
}

impl Search<'_, '_, '_> {
    /// Counts the tests that passed in `surveys`, and gives those that failed only there.
    fn sort(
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
    fn find_causes(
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
            let runs = self.survey(tests.to_vec(), conditions)?;
            Explainer::new(self.lab, &runs).warnings(suspects, tests)
        } else {
            self.explainer.warnings(suspects, tests)
        };
        self.searched.warnings.extend(warnings);
        Ok(())
    }

    fn survey(
        &self,
        mut tests: Vec<TestId>,
        conditions: &[Condition],
    ) -> Result<Vec<(Scenario, Outcome)>> {
        tests.sort();
        let same =
            tests.chunk_by(|a, b| a.binary == b.binary && a.name.is_some() == b.name.is_some());
        let scenarios = same.map(|some| Scenario::new(some.to_vec(), conditions.to_vec()));
        run_all(self.lab, scenarios.collect(), Purpose::Survey, |_, _| true)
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
        let runs = self.survey(tests.clone(), &rest)?;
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
