//! Which plans are tried on one binary, and in what order.

use anyhow::Result;
use tidytest_trace::Changed;

use super::super::interruptions::{self, Budget};
use super::Suite;
use crate::lab::{Plan, Purpose, Scenario, Traced, run_all};
use crate::search::has_slow_tests;

/// How many rounds run at once. The tests that one lot shows to be useless are left out of the next.
const ROUNDS_AT_ONCE: usize = 20;
/// How many plans run before their failures are looked into. A time limit loses those of the last lot.
const PLANS_AT_ONCE: usize = 48;
/// How many plans that interrupt one test are tried for each round, and so many times as many for `--why`.
const INTERRUPTIONS: usize = 4;
const DEEP_INTERRUPTIONS: usize = 1;
const FOCUS: usize = 10;
/// The most tests that also pause in their threads and in a large library, and the most steps that
/// all of its lines could give them.
const MOST_DEEP_TESTS: usize = 6;
const MOST_DEEP_STEPS: usize = 20_000;

impl Suite<'_, '_> {
    /// Tries every plan, the likeliest first.
    pub(super) fn try_all(&mut self, library_lines: usize) -> Result<()> {
        self.survey()?;
        let rounds = Vec::from_iter(1..self.effort.rounds);
        for (index, rounds) in rounds.chunks(ROUNDS_AT_ONCE).enumerate() {
            let interrupts = index == 0 && !self.rounds.is_serial;
            if interrupts {
                self.try_plans(self.interruptions(&self.remaining(), INTERRUPTIONS))?;
            }
            self.try_plans(self.plans(rounds))?;
            if interrupts {
                self.try_deeper(library_lines)?;
            }
        }
        Ok(())
    }

    /// Interrupts a few tests in their threads and in the library too, which would cost too much for all.
    fn try_deeper(&mut self, library_lines: usize) -> Result<()> {
        let mut tests = self.without_slow(self.remaining());
        tests.sort_by_key(|&test| {
            (
                self.focus != Some(&self.tests[test]),
                self.rounds.changed(test) != Changed::ProcessState,
            )
        });
        tests.truncate((MOST_DEEP_STEPS / library_lines.max(1)).clamp(2, MOST_DEEP_TESTS));
        if tests.len() < 2 || self.is_done() {
            return Ok(());
        }
        let deep = vec![Traced::LibraryLines.into(), Traced::WorkerPauses.into()];
        let shallow = (std::mem::replace(&mut self.conditions, deep), self.rounds.steps.clone());
        tests.iter().for_each(|&test| self.rounds.steps[test].clear());
        let surveys = tests
            .chunks(MOST_DEEP_TESTS / 2)
            .map(|some| self.scenario(&Plan::serial(some.iter().copied())));
        for (scenario, outcome) in
            run_all(self.lab, surveys.collect(), Purpose::Survey, |_, _| true)?
        {
            self.note_steps(&scenario, &outcome);
        }
        if tests.iter().any(|&test| self.rounds.steps[test].len() > shallow.1[test].len()) {
            self.try_plans(self.interruptions(&tests, DEEP_INTERRUPTIONS))?;
        }
        (self.conditions, self.rounds.steps) = shallow;
        Ok(())
    }

    fn try_plans(&mut self, plans: Vec<Plan>) -> Result<()> {
        for some in plans.chunks(PLANS_AT_ONCE) {
            if !self.is_done() {
                self.try_at_once(some.to_vec())?;
            }
        }
        Ok(())
    }

    /// The tests that are not left out.
    fn remaining(&self) -> Vec<usize> {
        (0..self.tests.len())
            .filter(|&index| !self.left_out.contains_key(&self.tests[index]))
            .collect()
    }

    pub(super) fn plans(&self, rounds: &[u32]) -> Vec<Plan> {
        let (all, mut plans) = (self.remaining(), Vec::new());
        let usual = self.without_slow(all.clone());
        for &round in rounds {
            let tests = if has_slow_tests(round) { &all } else { &usual };
            if tests.len() > 1 {
                plans.extend(self.rounds.plans(round, tests));
            }
        }
        plans
    }

    /// `tests` without the slow ones that were seen to change nothing. `--why` leaves none out.
    fn without_slow(&self, mut tests: Vec<usize>) -> Vec<usize> {
        if self.focus.is_none() {
            let is_slow = |test: usize| self.binary.is_slow(self.binary.time_of(&self.tests[test]));
            tests.retain(|&test| !is_slow(test) || self.rounds.changed(test) != Changed::Nothing);
        }
        tests
    }

    fn interruptions(&self, tests: &[usize], per_round: usize) -> Vec<Plan> {
        let focus = self.focus.and_then(|test| self.tests.binary_search(test).ok());
        let rounds = self.effort.rounds as usize * if focus.is_some() { FOCUS } else { 1 };
        let plans = rounds * per_round;
        let budget = Budget { plans, runs: (rounds * tests.len() / 4).max(3 * plans) };
        interruptions::plans(&self.rounds.steps, tests, focus, budget, self.effort.seed)
    }

    pub(super) fn scenarios(&self, plans: Vec<Plan>) -> Vec<Scenario> {
        let with_points = |plan: Plan| match self.rounds.points_needed(&plan) {
            Some(addresses) => self
                .scenario(&plan)
                .with(Traced::OnlyPoints { addresses, is_in_copy: self.is_surveyed_in_copy }),
            None => self.scenario(&plan),
        };
        plans.into_iter().map(with_points).collect()
    }
}
