//! The rounds on one binary, and the failures in them.

mod phases;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::super::Effort;
use super::fairness::Impatient;
use super::rounds::Rounds;
use super::{explain, fairness};
use crate::evidence::{Run, Searched, Warning};
use crate::lab::{
    Binary, Cause, Condition, Experiments, Lab, Narrowed, Outcome, Plan, Purpose, Refused,
    Scenario, TestId, TestResult, Traced, narrow, run_all,
};
use crate::levels::{Lint, SearchKind};
use crate::sys;

/// The most tests that wait in one process, unless the machine allows fewer threads.
const MOST_THREADS: usize = 2048;
/// A binary pauses in the library too if that can cost no more than so many steps in a round.
const MOST_LIBRARY_STEPS: usize = 2_000;
/// A test whose failures could not be traced to a partner so many times is given up.
const MOST_ATTEMPTS: u32 = 3;
/// How many failures of a test are narrowed down after its first cause.
const MOST_FURTHER_CAUSES: u32 = 2;

pub(super) struct Suite<'s, 'p> {
    lab: &'s Lab<'p>,
    binary: &'s Binary,
    effort: Effort,
    /// The one test whose failures count, under `--why`.
    focus: Option<&'s TestId>,
    /// The tests, sorted.
    tests: Vec<TestId>,
    /// The conditions of every scenario.
    conditions: Vec<Condition>,
    rounds: Rounds,
    /// Whether the steps in `rounds` were seen in a copy, whose addresses differ.
    is_surveyed_in_copy: bool,
    /// The tests that do not pass in the lab, each with the reason.
    left_out: BTreeMap<TestId, String>,
    /// The tests that failed with no cause found, with how often and what they were refused.
    unexplained: BTreeMap<TestId, (u32, Option<Refused>)>,
    /// The tests that were refused something in the survey. They stay in the rounds, but a pass proves nothing.
    refused: BTreeMap<TestId, Refused>,
    victims: BTreeMap<TestId, Victim>,
    impatient: Impatient,
    /// The partners of the victims so far, the latest first.
    partners: Vec<TestId>,
    searched: &'s mut Searched,
}

/// What is known of a test that others break.
struct Victim {
    partners: Vec<TestId>,
    lints: Vec<Lint>,
    /// How many more of its failures may be narrowed down.
    attempts_left: u32,
}

impl<'s, 'p> Suite<'s, 'p> {
    /// Tries the rounds on `binary`. It gives the number of tests that were
    /// tried, which is 1 only for a binary that has no second test.
    pub(super) fn search(
        lab: &'s Lab<'p>,
        binary: &'s Binary,
        focus: Option<&'s TestId>,
        effort: Effort,
        run: &Run,
        searched: &'s mut Searched,
    ) -> Result<usize> {
        let ordinary = run.tests.get(&Some(binary.id.clone()));
        let tests = list(lab, binary, ordinary.map_or(0, |results| results.started.len()))?;
        if tests.len() < 2 {
            return Ok(tests.len());
        }
        let mut conditions = Vec::new();
        let library_lines = lab.find_lines(binary)?;
        if (1..=MOST_LIBRARY_STEPS).contains(&(library_lines * tests.len())) {
            conditions.push(Traced::LibraryLines.into());
        }
        // Many experiments run at once, and share the limit.
        let most_threads =
            sys::most_threads().map_or(MOST_THREADS, |most| (most / 8).clamp(4, MOST_THREADS));
        let rounds = Rounds {
            steps: vec![Vec::new(); tests.len()],
            seed: effort.seed,
            is_serial: run.scope.is_serial,
            most_threads,
        };
        let mut suite = Self {
            lab,
            binary,
            effort,
            focus,
            tests,
            conditions,
            rounds,
            is_surveyed_in_copy: false,
            left_out: BTreeMap::new(),
            unexplained: BTreeMap::new(),
            refused: BTreeMap::new(),
            victims: BTreeMap::new(),
            impatient: Impatient::default(),
            partners: Vec::new(),
            searched,
        };
        for name in ordinary.iter().flat_map(|results| &results.failed) {
            suite.look_into_ordinary_failure(&TestId::whole(&binary.id).sibling(name))?;
        }
        suite.try_all(library_lines)?;
        Ok(suite.finish())
    }

    /// Whether `--why` has its answer.
    fn is_done(&self) -> bool {
        self.focus
            .is_some_and(|test| self.victims.contains_key(test) || self.left_out.contains_key(test))
    }

    /// Keeps the steps of each test that ran, and gives those tests.
    fn note_steps(&mut self, scenario: &Scenario, outcome: &Outcome) -> Vec<TestId> {
        let mut seen = Vec::new();
        for steps in outcome.steps.chunk_by(|a, b| a.test == b.test) {
            let test = &scenario.tests[steps[0].test];
            if let (Ok(index), true) =
                (self.tests.binary_search(test), outcome.result(test) != TestResult::NotRun)
            {
                self.rounds.steps[index].extend_from_slice(steps);
                seen.push(test.clone());
            }
        }
        seen
    }

    fn look_into_ordinary_failure(&mut self, victim: &TestId) -> Result<()> {
        let Ok(last) = self.tests.binary_search(victim) else { return Ok(()) };
        let first = last.saturating_sub(self.rounds.most_threads - 1);
        self.look_into(victim, &self.scenario(&Plan::serial(first..=last)), None)
    }

    /// Runs round 0, which learns the steps of each test.
    fn survey(&mut self) -> Result<()> {
        let scenarios = self.scenarios(self.plans(&[0]));
        let runs = run_all(self.lab, scenarios, Purpose::Survey, |_, _| true)?;
        let mut unseen: BTreeSet<_> =
            self.tests.iter().filter(|test| !self.left_out.contains_key(test)).cloned().collect();
        for (scenario, outcome) in &runs {
            self.check_binary(scenario, outcome)?;
            self.is_surveyed_in_copy |= outcome.is_in_copy;
            for access in &outcome.accesses {
                if let Some(refused) = access.refused() {
                    self.refused.entry(access.test.clone()).or_insert_with(|| refused.clone());
                }
            }
            for test in self.note_steps(scenario, outcome) {
                unseen.remove(&test);
            }
        }
        self.left_out.extend(
            unseen.into_iter().map(|test| (test, "it did not run in an experiment".to_owned())),
        );
        for (scenario, outcome) in &runs {
            for victim in named_failures(outcome) {
                match outcome.refusals(victim).next() {
                    // Each further run would wait for the whole deadline again.
                    Some(refused) if outcome.result(victim) == TestResult::Hung => {
                        self.left_out.insert(victim.clone(), refused.to_string());
                    }
                    _ => self.look_into(victim, scenario, Some(outcome))?,
                }
                self.survey_victim(victim)?;
            }
        }
        Ok(())
    }

    /// Learns the steps that a victim did not come to, since its partners broke it in round 0.
    fn survey_victim(&mut self, victim: &TestId) -> Result<()> {
        let has_more = self.victims.get(victim).is_some_and(|known| known.attempts_left > 0);
        if let (true, Ok(index)) = (has_more, self.tests.binary_search(victim)) {
            let alone = self.lab.run(&self.scenario(&Plan::serial([index])), Purpose::Survey)?;
            self.rounds.steps[index] = alone.steps;
        }
        Ok(())
    }

    fn try_at_once(&mut self, plans: Vec<Plan>) -> Result<()> {
        let has_failure = |_: &Scenario, outcome: &Outcome| outcome.failures().next().is_some();
        for (scenario, outcome) in
            run_all(self.lab, self.scenarios(plans), Purpose::Check, has_failure)?
        {
            self.check_binary(&scenario, &outcome)?;
            let taken = as_taken(&scenario, &outcome);
            for victim in named_failures(&outcome).filter(|victim| taken.index_of(victim).is_some())
            {
                let was_left_out = self.left_out.contains_key(victim);
                let (run, margin) = ((&scenario, &outcome), self.effort.margin);
                if self.is_of_interest(victim)
                    && self.impatient.explains(self.lab, victim, run, margin)?
                {
                    continue;
                }
                // A known victim may have failed early, so its plan counts and not the steps that it took.
                let failing = if self.victims.contains_key(victim) { &scenario } else { &taken };
                self.look_into(victim, failing, Some(&outcome))?;
                if !was_left_out && self.left_out.contains_key(victim) && outcome.reached_server {
                    bail!(
                        "{} failed under a schedule, and now fails alone; that failure may have left state in its server\n\
                         help: give each test its own data there",
                        victim.label()
                    );
                }
            }
        }
        Ok(())
    }

    /// Fails if the binary died before its tests, or twice in a way that no test can be blamed for.
    fn check_binary(&self, scenario: &Scenario, outcome: &Outcome) -> Result<()> {
        check_started(scenario, outcome)?;
        let whole = TestId::whole(&self.binary.id);
        ensure!(
            !outcome.result(&whole).is_failure()
                || !self.lab.run(scenario, Purpose::Check)?.result(&whole).is_failure(),
            "under a forced schedule the binary fails, though none of its tests does: {}",
            outcome.output[1]
        );
        Ok(())
    }

    /// Whether a failure of `victim` is worth narrowing down.
    fn is_of_interest(&self, victim: &TestId) -> bool {
        let is_given_up =
            self.unexplained.get(victim).is_some_and(|(attempts, _)| *attempts >= MOST_ATTEMPTS);
        let is_other = self.focus.is_some_and(|test| test != victim);
        !(is_given_up || is_other || self.is_done() || self.left_out.contains_key(victim))
    }

    /// Looks for the cause of a failure. There is no `outcome` for one in the ordinary run.
    fn look_into(
        &mut self,
        victim: &TestId,
        failing: &Scenario,
        outcome: Option<&Outcome>,
    ) -> Result<()> {
        if !self.is_of_interest(victim) {
            return Ok(());
        } else if self.victims.contains_key(victim) {
            return self.look_for_further_cause(victim, failing);
        }
        match self.narrow(victim, failing)? {
            Narrowed::Cause(cause) => {
                self.unexplained.remove(victim);
                self.add_cause(*cause);
            }
            Narrowed::FailsAnyway(refused) => {
                let reason = refused.map_or("it fails with no partner too".to_owned(), |refused| {
                    refused.to_string()
                });
                self.left_out.insert(victim.clone(), reason);
            }
            Narrowed::Unconfirmed => {
                let (attempts, refused) = self.unexplained.entry(victim.clone()).or_default();
                *attempts += 1;
                *refused = outcome
                    .and_then(|outcome| outcome.refusals(victim).next())
                    .cloned()
                    .or(refused.take());
            }
        }
        Ok(())
    }

    /// Tries a known victim without its partners. A user may allow one lint, and it must hide no other.
    fn look_for_further_cause(&mut self, victim: &TestId, failing: &Scenario) -> Result<()> {
        let known = self.victims.get_mut(victim).expect("it is known");
        let rest = failing.only(failing.tests.iter().filter(|test| !known.partners.contains(test)));
        if known.attempts_left == 0 || rest.tests.len() < 2 {
            return Ok(());
        }
        let outcome = self.lab.run(&rest, Purpose::Check)?;
        if !outcome.result(victim).is_failure() {
            return Ok(());
        }
        known.attempts_left -= 1;
        if let Narrowed::Cause(cause) = self.narrow(victim, &as_taken(&rest, &outcome))? {
            self.add_cause(*cause);
        }
        Ok(())
    }

    fn narrow(&self, victim: &TestId, failing: &Scenario) -> Result<Narrowed> {
        Ok(match narrow(self.lab, victim, failing, &self.partners)? {
            Narrowed::Cause(cause) => fairness::within(self.lab, *cause, self.effort.margin)?
                .map_or(Narrowed::Unconfirmed, |cause| Narrowed::Cause(cause.into())),
            other => other,
        })
    }

    /// Reports `cause`, unless its victim has been reported under the same lint.
    fn add_cause(&mut self, cause: Cause) {
        // A partner's thread may serve the victim too, and to pause it is then only to hold it up.
        let is_late = |known: &Warning| {
            known.lint == Lint::Timing
                && known.origins[0].test_id() == cause.victim.origin().test_id()
        };
        let is_timing =
            cause.scenario.has(Traced::WorkerPauses) && self.searched.warnings.iter().any(is_late);
        let attempts_left = if cause.needs_partners { 0 } else { MOST_FURTHER_CAUSES };
        let new = Victim { partners: Vec::new(), lints: Vec::new(), attempts_left };
        let victim = self.victims.entry(cause.victim.clone()).or_insert(new);
        victim.partners.extend(cause.partners.iter().cloned());
        self.partners.retain(|known| !cause.partners.contains(known));
        self.partners.splice(..0, cause.partners.iter().cloned());
        let warning = explain::warning(self.lab, self.binary, cause);
        if !is_timing && !victim.lints.contains(&warning.lint) {
            victim.lints.push(warning.lint);
            self.searched.warnings.push(warning);
        }
    }

    fn scenario(&self, plan: &Plan) -> Scenario {
        Scenario::scheduled(&self.tests, plan, self.conditions.clone())
    }

    /// Names what was not checked, and gives the number of tests that were.
    fn finish(mut self) -> usize {
        for (test, refused) in &self.refused {
            let has_failed = self.victims.contains_key(test) || self.unexplained.contains_key(test);
            if !has_failed && !self.left_out.contains_key(test) {
                self.left_out.insert(test.clone(), refused.after_pass());
            }
        }
        let mut tried = self.tests.iter().filter(|test| !self.left_out.contains_key(test)).count();
        if tried == 1 && self.victims.is_empty() {
            let last = self.tests.iter().find(|test| !self.left_out.contains_key(test));
            self.left_out.extend(last.map(|test| {
                (test.clone(), "every other test was left out, so it has no partner".to_owned())
            }));
            tried = 0;
        }
        let is_wanted = |(test, _): &(TestId, String)| self.focus.is_none_or(|own| own == test);
        let mut unexplained = Vec::new();
        for (test, (_, refused)) in
            self.unexplained.into_iter().filter(|(test, _)| !self.left_out.contains_key(test))
        {
            let reason =
                |refused| format!("it failed beside other tests, but perhaps only since {refused}");
            unexplained.extend(refused.map(|refused| (test, reason(refused))));
        }
        for (test, reason) in self.left_out.into_iter().chain(unexplained).filter(is_wanted) {
            self.searched.leave_out(SearchKind::Races, &test.binary, test.name.as_deref(), &reason);
        }
        tried
    }
}

/// The sorted tests of `binary` that the user chose. The ordinary run started `ran` of them, and
/// may have been cut short.
fn list(lab: &Lab<'_>, binary: &Binary, ran: usize) -> Result<Vec<TestId>> {
    let whole = Scenario::new([TestId::whole(&binary.id)], Vec::new());
    let named = |purpose| {
        let outcome = lab.run(&whole, purpose)?;
        check_started(&whole, &outcome)?;
        anyhow::Ok(BTreeSet::from_iter(
            outcome.results.into_keys().filter(|test| test.name.is_some()),
        ))
    };
    let mut tests = named(Purpose::List)?;
    let args = lab.cargo().args.harness_args();
    if tests.len() != ran && !args.has_any(&["--ignored", "--include-ignored"]) {
        tests = &tests - &named(Purpose::ListIgnored)?;
    }
    Ok(tests.into_iter().collect())
}

/// Fails if the binary died before any test of `scenario` started.
fn check_started(scenario: &Scenario, outcome: &Outcome) -> Result<()> {
    let whole = TestId::whole(scenario.binary());
    let refused = outcome.refusals(&whole).next().map(|refused| format!("\nnote: {refused}"));
    ensure!(
        !outcome.result(&whole).is_failure() || !outcome.steps.is_empty(),
        "in an experiment, the binary ended before its tests: {}{}",
        outcome.output[1],
        refused.unwrap_or_default()
    );
    Ok(())
}

fn named_failures(outcome: &Outcome) -> impl Iterator<Item = &TestId> {
    outcome.failures().filter(|test| test.name.is_some())
}

/// The scenario that repeats what happened under `scenario`, and pauses at every point.
fn as_taken(scenario: &Scenario, outcome: &Outcome) -> Scenario {
    let mut taken = match scenario.plan() {
        Some(plan) => scenario.with_plan(&plan.as_taken(&outcome.steps)),
        None => scenario.clone(),
    };
    taken
        .conditions
        .retain(|condition| !matches!(condition, Condition::Traced(Traced::OnlyPoints { .. })));
    taken
}
