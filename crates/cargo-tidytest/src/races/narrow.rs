//! From a run in which a test failed to the smallest plan that makes it fail, with its controls.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::plan::Plan;
use super::suite::{Extras, Outcome, Suite};
use crate::bisect;

/// A failure that needs more partners is about load, such as a limit on descriptors.
const MOST_PARTNERS: usize = 4;
/// How many simpler plans are tried, and for how long.
const MOST_SIMPLER: usize = 40;
const SIMPLIFYING: Duration = Duration::from_secs(2);
/// A failure and its control are repeated at least twice, and up to so many times within this time.
const MOST_REPEATS: usize = 5;
const REPEATING: Duration = Duration::from_millis(500);

/// A test that fails only because of others.
pub(super) struct Finding {
    pub(super) victim: usize,
    pub(super) partners: Vec<usize>,
    pub(super) plan: Plan,
    /// Whether it fails unless its partners have run first.
    pub(super) needs_partners: bool,
    /// The last run of the plan, in detail.
    pub(super) outcome: Outcome,
}

pub(super) struct Narrower<'s> {
    pub(super) suite: &'s Suite<'s>,
    pub(super) victim: usize,
    /// The partners of earlier victims. They are tried first.
    pub(super) known: &'s [usize],
}

impl Narrower<'_> {
    pub(super) fn fails_alone(&self) -> Result<bool> {
        self.fails(&Plan::serial([self.victim]))
    }

    /// Finds the partners that break a test, which passes alone and failed under `plan`.
    pub(super) fn harmed_by(&self, plan: &Plan) -> Result<Option<Finding>> {
        let end = plan.steps.iter().rposition(|&test| test == self.victim).unwrap_or(0);
        // In a deadlock, its partner may have taken the last step.
        let mut suspects = if plan.is_serial { plan.steps[..end].to_vec() } else { plan.tests() };
        suspects.retain(|&test| test != self.victim);
        let fails = |partners: &[usize]| self.fails(&plan.with_only(self.victim, partners));
        let Some(partners) = self.smallest(&suspects, fails)? else { return Ok(None) };
        let mut plan = plan.with_only(self.victim, &partners);
        let one_by_one = Plan::serial(partners.iter().copied().chain([self.victim]));
        if !plan.is_serial {
            plan = if self.fails(&one_by_one)? { one_by_one } else { self.simplest(plan)? };
        }
        let alone = plan.with_only(self.victim, &[]);
        self.confirm(plan, &alone, partners, false)
    }

    /// Finds the partners that a test needs, if it fails alone and passes after `earlier`.
    pub(super) fn helped_by(&self, earlier: &[usize]) -> Result<Option<Finding>> {
        let after =
            |partners: &[usize]| Plan::serial(partners.iter().copied().chain([self.victim]));
        let Some(partners) = self.smallest(earlier, |some| Ok(!self.fails(&after(some))?))? else {
            return Ok(None);
        };
        let before = Plan::serial([self.victim].into_iter().chain(partners.iter().copied()));
        self.confirm(before, &after(&partners), partners, true)
    }

    fn smallest(
        &self,
        suspects: &[usize],
        mut holds: impl FnMut(&[usize]) -> Result<bool>,
    ) -> Result<Option<Vec<usize>>> {
        for &known in self
            .known
            .iter()
            .rev()
            .filter(|known| suspects.len() > 2 && suspects.contains(known))
            .take(2)
        {
            if holds(&[known])? {
                return Ok(Some(vec![known]));
            }
        }
        // A failure that does not come again was chance.
        if suspects.len() > 4 && !holds(suspects)? {
            return Ok(None);
        }
        bisect::smallest(suspects, MOST_PARTNERS, holds)
    }

    /// A plan with the fewest switches that still fails.
    fn simplest(&self, mut plan: Plan) -> Result<Plan> {
        let (started, mut tried) = (Instant::now(), Vec::new());
        while tried.len() < MOST_SIMPLER && (tried.len() < 4 || started.elapsed() < SIMPLIFYING) {
            let Some(next) = plan
                .simpler()
                .into_iter()
                .find(|next| next.runs().len() > plan.tests().len() && !tried.contains(next))
            else {
                break;
            };
            if self.fails(&next)? {
                plan = next.clone();
            }
            tried.push(next);
        }
        Ok(plan)
    }

    /// The finding, if `plan` fails each time and `control` passes each time, with pauses no shorter.
    fn confirm(
        &self,
        plan: Plan,
        control: &Plan,
        partners: Vec<usize>,
        needs_partners: bool,
    ) -> Result<Option<Finding>> {
        let (started, mut repeats) = (Instant::now(), 0);
        loop {
            repeats += 1;
            let is_last = repeats == MOST_REPEATS || repeats > 1 && started.elapsed() > REPEATING;
            let outcome =
                self.suite.run(&plan, Extras { is_detailed: is_last, ..Extras::default() })?;
            let own =
                outcome.steps.iter().filter(|step| step.test == self.victim && !plan.is_serial);
            let delays: Vec<_> = own.map(|step| step.began + step.began / 4).collect();
            let control =
                || self.suite.run(control, Extras { delays: &delays, ..Extras::default() });
            if outcome.failure(self.victim).is_none() || control()?.failure(self.victim).is_some() {
                return Ok(None);
            } else if is_last {
                return Ok(Some(Finding {
                    victim: self.victim,
                    partners,
                    plan,
                    needs_partners,
                    outcome,
                }));
            }
        }
    }

    fn fails(&self, plan: &Plan) -> Result<bool> {
        Ok(self.suite.run(plan, Extras::default())?.failure(self.victim).is_some())
    }
}
