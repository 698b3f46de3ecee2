//! The rounds on one binary.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::narrow::{Finding, Narrower};
use super::plan::Plan;
use super::rounds::Rounds;
use super::suite::{Extras, Suite};

/// A test whose failures could not be traced to a partner so many times is given up.
const MOST_ATTEMPTS: u32 = 3;

pub(super) struct Search<'s, Report> {
    pub(super) suite: &'s Suite<'s>,
    pub(super) rounds: Rounds,
    /// Takes each finding at once, since one holds a tracer.
    pub(super) report: Report,
    pub(super) state: State,
}

#[derive(Default)]
pub(super) struct State {
    /// The tests that fail with no partner.
    pub(super) left_out: BTreeSet<usize>,
    /// How often each test failed with no cause found.
    pub(super) unexplained: HashMap<usize, u32>,
    victims: BTreeSet<usize>,
    partners: Vec<usize>,
    /// The tests that fail in the plain order when that is forced.
    failing_in_order: Option<BTreeSet<usize>>,
}

impl<Report: FnMut(Finding) -> Result<()>> Search<'_, Report> {
    /// Looks into the tests that failed in the plain run.
    pub(super) fn start(&mut self, failed: impl IntoIterator<Item = usize>) -> Result<()> {
        for victim in failed {
            if self.narrower(victim).fails_alone()? {
                self.state.left_out.insert(victim);
            } else {
                let found = self
                    .narrower(victim)
                    .harmed_by(&Plan::serial(self.earlier(victim).into_iter().chain([victim])))?;
                self.conclude(victim, found)?;
            }
        }
        Ok(())
    }

    pub(super) fn round(&mut self, round: u32) -> Result<()> {
        let tests: Vec<_> = (0..self.suite.names.len())
            .filter(|test| !self.state.left_out.contains(test))
            .collect();
        let mut plans = self.rounds.plans(round, &tests);
        while let Some(plan) = plans.pop() {
            let points = self.rounds.points_needed(&plan);
            let outcome = self.suite.run(
                &plan,
                Extras { is_detailed: round == 0, points: points.as_deref(), ..Extras::default() },
            )?;
            let (taken, failures) = (plan.as_taken(&outcome.steps), outcome.failures);
            let started: BTreeSet<_> = outcome.steps.iter().map(|step| step.test).collect();
            if round == 0 {
                outcome.steps.into_iter().for_each(|step| self.rounds.steps[step.test].push(step));
            }
            drop(outcome.trial);
            // A hang or an abort keeps the rest from starting.
            let rest = Plan {
                steps: plan.steps.iter().copied().filter(|test| !started.contains(test)).collect(),
                ..plan
            };
            plans.extend((!started.is_empty() && !rest.steps.is_empty()).then_some(rest));
            for (victim, _) in failures {
                self.look_into(victim, &taken)?;
            }
        }
        Ok(())
    }

    fn look_into(&mut self, victim: usize, plan: &Plan) -> Result<()> {
        let State { victims, unexplained, failing_in_order, .. } = &self.state;
        if victims.contains(&victim) || unexplained.get(&victim) == Some(&MOST_ATTEMPTS) {
            return Ok(());
        }
        let fails_in_order =
            failing_in_order.as_ref().is_some_and(|failing| failing.contains(&victim));
        let found = if !fails_in_order && !self.narrower(victim).fails_alone()? {
            self.narrower(victim).harmed_by(plan)?
        } else if self.fails_in_order(victim)? {
            self.state.left_out.insert(victim);
            return Ok(());
        } else {
            self.narrower(victim).helped_by(&self.earlier(victim))?
        };
        self.conclude(victim, found)
    }

    fn conclude(&mut self, victim: usize, found: Option<Finding>) -> Result<()> {
        let Some(finding) = found else {
            *self.state.unexplained.entry(victim).or_default() += 1;
            return Ok(());
        };
        self.state.unexplained.remove(&victim);
        self.state.victims.insert(victim);
        self.state.partners.retain(|known| !finding.partners.contains(known));
        self.state.partners.extend(&finding.partners);
        (self.report)(finding)
    }

    /// Whether it fails in a forced run whatever the order, as when it writes outside the project.
    fn fails_in_order(&mut self, victim: usize) -> Result<bool> {
        if self.state.failing_in_order.is_none() {
            let mut failing = BTreeSet::new();
            for tests in Vec::from_iter(0..self.suite.names.len()).chunks(self.rounds.most_threads)
            {
                let outcome =
                    self.suite.run(&Plan::serial(tests.iter().copied()), Extras::default())?;
                failing.extend(outcome.failures.iter().map(|(test, _)| test));
            }
            self.state.failing_in_order = Some(failing);
        }
        Ok(self.state.failing_in_order.iter().any(|failing| failing.contains(&victim)))
    }

    /// The tests that come before `victim` in the plain run, as far as they fit in one process.
    fn earlier(&self, victim: usize) -> Vec<usize> {
        (victim.saturating_sub(self.rounds.most_threads - 1)..victim).collect()
    }

    fn narrower(&self, victim: usize) -> Narrower<'_> {
        Narrower { suite: self.suite, victim, known: &self.state.partners }
    }
}
