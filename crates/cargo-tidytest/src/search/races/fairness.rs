//! Tells a race from a failure that the search's own pauses caused.
//!
//! A partner that is paused for as long as the victim runs can make it miss any deadline. A real
//! machine holds a thread up only so long, and that is the margin.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use crate::lab::{
    Cause, Experiments, Narrowed, Outcome, Plan, Purpose, Scenario, TestId, Traced,
    fails_from_delay, narrow, run_all,
};

/// How many later points of the victim's are tried for the partners' first step.
const MOST_DELAYS: usize = 16;
/// A child that has yet to start its program holds every pipe, and so delays the victim's own children.
/// A victim that minds that for long has a `timing` fault, so such a pause gets this fraction of the margin.
const SPAWN_DIVISOR: u32 = 5;

/// The tests that fail alone when they are paused, each with the shortest such wait that has been seen.
///
/// To narrow such a failure down would cost that wait many times, only for its control to fail.
#[derive(Default)]
pub(super) struct Impatient(BTreeMap<TestId, Duration>);

impl Impatient {
    /// Whether its own long pauses explain why `victim` failed in this `outcome` of `scenario`.
    pub(super) fn explains(
        &mut self,
        lab: &impl Experiments,
        victim: &TestId,
        (scenario, outcome): (&Scenario, &Outcome),
        margin: Duration,
    ) -> Result<bool> {
        let own = outcome.steps.iter().filter(|step| scenario.tests[step.test] == *victim);
        let waited = own.map(|step| step.began).max().unwrap_or_default();
        if waited < margin || scenario.plan().is_none_or(|plan| plan.is_serial) {
            return Ok(false);
        }
        // Two runs that are as slow by design differ a little.
        if self.0.get(victim).is_some_and(|&known| waited + known / 8 >= known) {
            return Ok(true);
        }
        let fails = fails_from_delay(lab, victim, scenario, outcome)?;
        if fails {
            self.0.insert(victim.clone(), waited);
        }
        Ok(fails)
    }
}

/// `cause` or its like, if it fails with no partner paused for longer than `margin`.
pub(super) fn within(
    lab: &impl Experiments,
    cause: Cause,
    margin: Duration,
) -> Result<Option<Cause>> {
    let (Some(plan), Some(victim)) =
        (cause.scenario.plan(), cause.scenario.index_of(&cause.victim))
    else {
        return Ok(Some(cause));
    };
    let at_spawn = margin / SPAWN_DIVISOR;
    let is_brief =
        cause.outcome.steps.iter().all(|step| step.test == victim || step.began < at_spawn);
    if plan.is_serial || is_brief {
        return Ok(Some(cause));
    }
    let fair = cause.scenario.clone().with(Traced::ShortPauses {
        spared: cause.victim.label().into(),
        at_spawn,
        elsewhere: margin,
    });
    let fails = |_: &Scenario, outcome: &Outcome| outcome.result(&cause.victim).is_failure();
    if !run_all(lab, vec![fair.clone()], Purpose::Check, fails)?.is_empty() {
        return Ok(Some(cause));
    }
    // The partners may have started long before the step of the victim's that they break.
    let steps = cause.outcome.steps.iter().filter(|step| step.test == victim).count();
    let later = (1..steps).rev().take(MOST_DELAYS).map(|lead| with_lead(plan, victim, lead));
    let later = later.map(|plan| fair.with_plan(&plan)).collect();
    let Some((failing, _)) = run_all(lab, later, Purpose::Check, fails)?.into_iter().next() else {
        return Ok(None);
    };
    Ok(match narrow(lab, &cause.victim, &failing, &[])? {
        Narrowed::Cause(cause) => Some(*cause),
        _ => None,
    })
}

/// `plan`, in which `victim` takes its first `lead` steps before any other test starts.
fn with_lead(plan: &Plan, victim: usize, lead: usize) -> Plan {
    let last = plan.steps.iter().rposition(|&test| test == victim).unwrap_or(0);
    let (before, after) = plan.steps.split_at(last);
    let others = before.iter().filter(|&&test| test != victim);
    Plan::interleaved(std::iter::repeat_n(victim, lead).chain(others.chain(after).copied()))
}
