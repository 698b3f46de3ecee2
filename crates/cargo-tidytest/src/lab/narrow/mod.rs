//! From a scenario in which a test failed to the smallest one that makes it fail, with its control.
//!
//! The test first runs alone. What happens then says where to look:
//!
//! | alone | with no condition too | the cause is |
//! | --- | --- | --- |
//! | passes | | among its partners, and then in the order of their steps |
//! | fails | passes | among the conditions |
//! | fails | fails | a server that it lacks, or an earlier test that it needs; or there is none |
//!
//! Bisection may be misled by a test that fails by chance. So a cause counts only if it then fails
//! several times in a row, and its control passes each time. Only one experiment runs at a time here.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::bisect;
use super::outcome::{Experiments, Outcome, Purpose, Refused, TestResult};
use super::plan::Plan;
use super::scenario::{Condition, Scenario, TestId, Traced};

/// A failure that needs more partners is about load, such as a limit on descriptors.
const MOST_PARTNERS: usize = 4;
const MOST_CONDITIONS: usize = 3;
/// How many simpler plans are tried, and for how long.
const MOST_SIMPLER: usize = 40;
const SIMPLIFYING: Duration = Duration::from_secs(2);
/// A failure and its control are repeated at least twice, and up to so many times within this time.
const MOST_REPEATS: usize = 5;
const REPEATING: Duration = Duration::from_millis(500);

pub(crate) enum Narrowed {
    Cause(Box<Cause>),
    /// The test does not pass in the lab at all, perhaps because it was refused something.
    FailsAnyway(Option<Refused>),
    /// The failure did not come again, or came only with a refusal.
    Unconfirmed,
}

/// A confirmed reason why a test fails.
pub(crate) struct Cause {
    pub(crate) victim: TestId,
    pub(crate) partners: Vec<TestId>,
    /// Whether the victim fails unless its partners have run first.
    pub(crate) needs_partners: bool,
    /// The smallest scenario that fails.
    pub(crate) scenario: Scenario,
    /// The last run of that scenario, with the lines of its steps.
    pub(crate) outcome: Outcome,
    /// The scenario that passes. There is none if only the ordinary run may reach the victim's server.
    control: Option<Scenario>,
}

impl Cause {
    /// Whether the victim was seen to pass in the lab.
    pub(crate) fn has_control(&self) -> bool {
        self.control.is_some()
    }
}

/// Finds and confirms why `victim` failed in `failing`. The `likely` partners are tried first.
pub(crate) fn narrow(
    lab: &impl Experiments,
    victim: &TestId,
    failing: &Scenario,
    likely: &[TestId],
) -> Result<Narrowed> {
    let narrower = Narrower { lab, victim, likely };
    let alone = failing.one_by_one([victim]);
    let outcome = lab.run(&alone, Purpose::Check)?;
    match outcome.result(victim) {
        TestResult::Passed => return narrower.harmed_by_partners(failing, &outcome),
        TestResult::NotRun => return Ok(Narrowed::Unconfirmed),
        _ => {}
    }
    let plain = alone.with_suspects(&[]);
    let outcome = if plain == alone { outcome } else { lab.run(&plain, Purpose::Check)? };
    if outcome.result(victim) == TestResult::Passed {
        return narrower.harmed_by_conditions(&alone, &outcome);
    }
    if lacks_server(&outcome, victim) && failing.has(Traced::Offline) {
        return narrower.confirm(alone.with_suspects(&[Traced::Offline.into()]), None, Vec::new());
    }
    match outcome.refusals(victim).next() {
        Some(refused) => Ok(Narrowed::FailsAnyway(Some(refused.clone()))),
        None => narrower.helped_by_partners(&failing.with_suspects(&[])),
    }
}

/// Those of `others` that the conditions of `cause` break too. The tests of one binary share every
/// run, so a hundred tests with one cause cost no more than two.
pub(crate) fn sharing<'t>(
    lab: &impl Experiments,
    cause: &Cause,
    others: impl IntoIterator<Item = &'t TestId>,
) -> Result<Vec<TestId>> {
    let mut confirmed = Vec::new();
    for all in Scenario::covering(others, &cause.scenario.conditions) {
        let tests = needing_each_condition(lab, all)?;
        if tests.is_empty() {
            continue;
        }
        let with_them = |one: &Scenario| Scenario::new(tests.clone(), one.conditions.clone());
        let control = cause.control.as_ref().map(with_them);
        let repeated = repeat(lab, tests.clone(), &with_them(&cause.scenario), control.as_ref())?;
        confirmed.extend(repeated.into_iter().flat_map(|(victims, _)| victims));
    }
    Ok(confirmed)
}

/// The tests of `scenario` that pass when any one of its conditions is lifted. A test that needs only
/// a part of them has a cause of its own. For a lone condition, the control will tell.
fn needing_each_condition(lab: &impl Experiments, mut scenario: Scenario) -> Result<Vec<TestId>> {
    let suspects = scenario.suspects();
    for lifted in &suspects {
        if suspects.len() == 1 || scenario.tests.is_empty() {
            break;
        }
        let mut fewer = scenario.clone();
        fewer.conditions.retain(|condition| condition != lifted);
        let outcome = lab.run(&fewer, Purpose::Check)?;
        scenario.tests.retain(|test| outcome.result(test) == TestResult::Passed);
    }
    Ok(scenario.tests)
}

struct Narrower<'n, Lab> {
    lab: &'n Lab,
    victim: &'n TestId,
    likely: &'n [TestId],
}

impl<Lab: Experiments> Narrower<'_, Lab> {
    /// Finds the partners that break a victim which was `passing` alone.
    fn harmed_by_partners(&self, failing: &Scenario, passing: &Outcome) -> Result<Narrowed> {
        let suspects = self.suspects_in(failing);
        let with = |partners: &[TestId]| failing.only(partners.iter().chain([self.victim]));
        let Some(mut partners) = self.fewest(&suspects, |some| self.fails(&with(some), passing))?
        else {
            return Ok(Narrowed::Unconfirmed);
        };
        let mut scenario = with(&partners);
        if let Some(simpler) = self.one_interruption(&scenario, &partners, passing)? {
            partners.retain(|partner| simpler.index_of(partner).is_some());
            scenario = simpler;
        }
        if scenario.plan().is_some_and(|plan| !plan.is_serial) {
            let one_by_one = scenario.one_by_one(partners.iter().chain([self.victim]));
            let is_order = self.fails(&one_by_one, passing)?;
            scenario = if is_order { one_by_one } else { self.fewest_switches(scenario, passing)? };
        }
        let control = scenario.only([self.victim]);
        self.confirm(scenario, Some(control), partners)
    }

    /// Finds the conditions that break a victim which was `passing` with none.
    fn harmed_by_conditions(&self, alone: &Scenario, passing: &Outcome) -> Result<Narrowed> {
        let fails = |some: &[Condition]| self.fails(&alone.with_suspects(some), passing);
        match bisect::smallest(&alone.suspects(), MOST_CONDITIONS, fails)? {
            Some(cause) => self.confirm(
                alone.with_suspects(&cause),
                Some(alone.with_suspects(&[])),
                Vec::new(),
            ),
            None => Ok(Narrowed::Unconfirmed),
        }
    }

    /// Finds the tests that a victim needs before it, among those that libtest would run first.
    fn helped_by_partners(&self, failing: &Scenario) -> Result<Narrowed> {
        let earlier = &failing.tests[..failing.index_of(self.victim).unwrap_or(0)];
        let after = |partners: &[TestId]| failing.one_by_one(partners.iter().chain([self.victim]));
        let passes = |partners: &[TestId]| {
            Ok(self.lab.run(&after(partners), Purpose::Check)?.result(self.victim)
                == TestResult::Passed)
        };
        if earlier.is_empty() || after(earlier) == *failing || !passes(earlier)? {
            return Ok(Narrowed::FailsAnyway(None));
        }
        let Some(partners) = self.fewest(earlier, passes)? else {
            return Ok(Narrowed::Unconfirmed);
        };
        let before = failing.one_by_one([self.victim].into_iter().chain(&partners));
        self.confirm(before, Some(after(&partners)), partners)
    }

    /// The tests that took a step before the victim failed, in the order in which they started.
    fn suspects_in(&self, failing: &Scenario) -> Vec<TestId> {
        let mut order =
            failing.plan().map_or_else(|| (0..failing.tests.len()).collect(), Plan::tests);
        let own = order.iter().position(|&test| failing.tests[test] == *self.victim).unwrap_or(0);
        // Interleaved tests all count, since in a deadlock the partner may have taken the last step.
        if failing.plan().is_some_and(|plan| plan.is_serial) {
            order.truncate(own);
        } else {
            order.remove(own);
        }
        order.into_iter().map(|test| failing.tests[test].clone()).collect()
    }

    /// The fewest of `suspects` for which `holds` is true.
    fn fewest(
        &self,
        suspects: &[TestId],
        mut holds: impl FnMut(&[TestId]) -> Result<bool>,
    ) -> Result<Option<Vec<TestId>>> {
        if suspects.len() > 2 {
            for known in self.likely.iter().filter(|known| suspects.contains(known)).take(2) {
                if holds(std::slice::from_ref(known))? {
                    return Ok(Some(vec![known.clone()]));
                }
            }
        }
        // A failure that does not come again was chance.
        if suspects.len() > MOST_PARTNERS && !holds(suspects)? {
            return Ok(None);
        }
        bisect::smallest(suspects, MOST_PARTNERS, holds)
    }

    /// A failing scenario in which just one of several `partners` runs whole, between two steps of the victim.
    ///
    /// A partner may be needed only because it does some set-up first, without which the steps of
    /// the others shift.
    fn one_interruption(
        &self,
        scenario: &Scenario,
        partners: &[TestId],
        passing: &Outcome,
    ) -> Result<Option<Scenario>> {
        let (Some(plan), Some(victim)) = (scenario.plan(), scenario.index_of(self.victim)) else {
            return Ok(None);
        };
        if plan.is_serial || partners.len() < 2 {
            return Ok(None);
        }
        let (started, steps) =
            (Instant::now(), plan.steps.iter().filter(|&&test| test == victim).count());
        for before in (1..=steps).rev().take(MOST_SIMPLER) {
            for partner in partners.iter().filter_map(|partner| scenario.index_of(partner)) {
                let plan =
                    Plan::interleaved(std::iter::repeat_n(victim, before).chain([partner, victim]));
                if self.fails(&scenario.with_plan(&plan), passing)? {
                    return Ok(Some(scenario.with_plan(&plan)));
                }
            }
            if started.elapsed() > SIMPLIFYING {
                break;
            }
        }
        Ok(None)
    }

    /// A scenario whose plan has the fewest switches, and still fails.
    fn fewest_switches(&self, mut scenario: Scenario, passing: &Outcome) -> Result<Scenario> {
        let (started, mut tried) = (Instant::now(), Vec::new());
        while tried.len() < MOST_SIMPLER && (tried.len() < 4 || started.elapsed() < SIMPLIFYING) {
            let is_new =
                |next: &Plan| next.runs().len() > scenario.tests.len() && !tried.contains(next);
            let Some(next) = scenario.plan().into_iter().flat_map(Plan::simpler).find(is_new)
            else {
                break;
            };
            if self.fails(&scenario.with_plan(&next), passing)? {
                scenario = scenario.with_plan(&next);
            }
            tried.push(next);
        }
        Ok(scenario)
    }

    fn confirm(
        &self,
        scenario: Scenario,
        control: Option<Scenario>,
        partners: Vec<TestId>,
    ) -> Result<Narrowed> {
        let victim = self.victim.clone();
        let Some((_, outcome)) =
            repeat(self.lab, vec![victim.clone()], &scenario, control.as_ref())?
        else {
            return Ok(Narrowed::Unconfirmed);
        };
        let needs_partners = control.as_ref().is_some_and(|control| control.tests.len() > 1);
        Ok(Narrowed::Cause(Box::new(Cause {
            victim,
            partners,
            needs_partners,
            scenario,
            outcome,
            control,
        })))
    }

    fn fails(&self, scenario: &Scenario, passing: &Outcome) -> Result<bool> {
        let outcome = self.lab.run(scenario, Purpose::Check)?;
        Ok(is_own_failure(self.victim, scenario, &outcome, passing))
    }
}

/// Those of `victims` that fail in `failing` each time, and pass in `control` each time, with the
/// last failing run. With no control, they must be refused a server each time.
fn repeat(
    lab: &impl Experiments,
    mut victims: Vec<TestId>,
    failing: &Scenario,
    control: Option<&Scenario>,
) -> Result<Option<(Vec<TestId>, Outcome)>> {
    let (started, mut repeats) = (Instant::now(), 0);
    loop {
        repeats += 1;
        let is_last = repeats == MOST_REPEATS || repeats > 1 && started.elapsed() > REPEATING;
        let outcome = lab.run(failing, if is_last { Purpose::Explain } else { Purpose::Check })?;
        victims.retain(|victim| outcome.result(victim).is_failure());
        match control {
            Some(control) if !victims.is_empty() => {
                let control = with_delays(control, failing, &outcome);
                let passing = lab.run(&control, Purpose::Check)?;
                victims.retain(|victim| {
                    passing.result(victim) == TestResult::Passed
                        && is_own_failure(victim, failing, &outcome, &passing)
                });
            }
            _ => victims.retain(|victim| lacks_server(&outcome, victim)),
        }
        if victims.is_empty() {
            return Ok(None);
        } else if is_last {
            return Ok(Some((victims, outcome)));
        }
    }
}

/// Whether `victim` fails alone too, if it waits as long before each step as it did in this `outcome` of `failing`.
pub(crate) fn fails_from_delay(
    lab: &impl Experiments,
    victim: &TestId,
    failing: &Scenario,
    outcome: &Outcome,
) -> Result<bool> {
    let delayed = with_delays(&failing.only([victim]), failing, outcome);
    Ok(lab.run(&delayed, Purpose::Check)?.result(victim).is_failure())
}

/// `control`, in which the victim waits somewhat longer before each step than it did for its
/// partners. A test that only dislikes delay then fails its control.
fn with_delays(control: &Scenario, failing: &Scenario, outcome: &Outcome) -> Scenario {
    if failing.plan().is_none_or(|plan| plan.is_serial) {
        return control.clone();
    }
    let own = outcome.steps.iter().filter(|step| failing.tests[step.test] == control.tests[0]);
    control.clone().with(Traced::Delays(own.map(|step| step.began + step.began / 4).collect()))
}

/// Whether `victim` failed, and no refusal of the lab's can be the reason.
///
/// A refusal that the victim also met while `passing` does it no harm. A partner that failed after
/// a refusal may have left a mess that it never would outside the lab.
fn is_own_failure(
    victim: &TestId,
    scenario: &Scenario,
    outcome: &Outcome,
    passing: &Outcome,
) -> bool {
    let is_harmless = |refused: &Refused| {
        matches!(refused, Refused::Server(_)) && scenario.has(Traced::Offline)
            || passing.refusals(victim).any(|other| is_same(other, refused))
    };
    let mut involved = vec![victim];
    if scenario.plan().is_some() {
        involved.extend(outcome.failures());
    }
    outcome.result(victim).is_failure()
        && involved.iter().all(|test| outcome.refusals(test).all(is_harmless))
}

/// Whether `victim` was refused a server, and nothing else.
fn lacks_server(outcome: &Outcome, victim: &TestId) -> bool {
    let is_server = |refused: &Refused| matches!(refused, Refused::Server(_));
    outcome.refusals(victim).next().is_some() && outcome.refusals(victim).all(is_server)
}

/// Whether two refusals are of the same thing, but for a random name.
fn is_same(one: &Refused, other: &Refused) -> bool {
    match (one, other) {
        (Refused::Write(one), Refused::Write(other)) => {
            one.parent() == other.parent() && one.as_os_str().len() == other.as_os_str().len()
        }
        _ => one == other,
    }
}

#[cfg(test)]
mod tests;
