//! The schedules in which one test is held after a step while others run. It does no I/O.
//!
//! Lockstep rounds keep similar tests side by side, so in them no test ever runs whole inside another.

use fastrand::Rng;
use tidytest_trace::{Changed, Pause, Step};

use crate::lab::Plan;

/// The most steps after which one test is held, for each reason.
const MOST_CUTS: usize = 8;
/// The most partners in one plan. Few is better, since one may undo what another did.
const MOST_PARTNERS: usize = 64;

/// How much may be tried.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub(super) plans: usize,
    /// How many runs of a test those plans may have in all.
    pub(super) runs: usize,
}

/// A test that is held after so many steps, and the partners that then take so many each.
struct Cut<'c> {
    held: usize,
    after: usize,
    partners: &'c [(usize, usize)],
    /// Whether the partners stop after those steps, until the held test has ended.
    stops_partners: bool,
}

/// The plans for `tests`, the likeliest first. `steps` has what each test did undisturbed. With a
/// `focus`, only the plans in which that test takes part are made, and it is held after every step.
pub(super) fn plans(
    steps: &[Vec<Step>],
    tests: &[usize],
    focus: Option<usize>,
    budget: Budget,
    seed: u64,
) -> Vec<Plan> {
    let mut tests = tests.to_vec();
    Rng::with_seed(seed).shuffle(&mut tests);
    // Each test that has such a step, with the number of its steps up to the first and `more`.
    let having = |is_wanted: &dyn Fn(&Step) -> bool, more: usize| {
        let own = |&test: &usize| Some((test, steps[test].iter().position(is_wanted)? + more));
        Vec::from_iter(tests.iter().filter_map(own))
    };
    let changes_state = |step: &Step| step.changed == Changed::ProcessState;
    let changes_path = |step: &Step| step.changed == Changed::Path || step.from == Pause::Spawn;
    let (writers, file_writers) = (having(&changes_state, 1), having(&changes_path, 1));
    let (readers, all) = (having(&|step| step.from == Pause::Read, 0), having(&|_| true, 1));
    let only_focus = Vec::from_iter(focus.map(|test| (test, 1)));

    let mut cuts = Vec::new();
    let mut add = |held: usize, is_cut: &dyn Fn(usize) -> bool, partners, stops_partners, rank| {
        let most = if focus == Some(held) { usize::MAX } else { MOST_CUTS };
        let own = (1..steps[held].len()).filter(|&after| is_cut(after - 1)).take(most);
        let partners =
            if focus.is_none_or(|test| test == held) { partners } else { &only_focus[..] };
        cuts.extend(
            own.zip(0..)
                .map(|(after, nth)| ((rank, nth), Cut { held, after, partners, stops_partners })),
        );
    };
    for &test in &tests {
        let own = &steps[test];
        add(test, &|step| changes_state(&own[step]), &writers[..], false, 0);
        add(test, &|step| changes_path(&own[step]), &file_writers, false, 1);
        // A descriptor's number is shared too: a partner may get the one that this test has closed.
        let opened = own.iter().position(|step| step.from == Pause::Read);
        add(test, &|step| opened.is_some_and(|first| step >= first), &readers, true, 2);
        if focus == Some(test) {
            add(test, &|_| true, &writers, true, 3);
            add(test, &|_| true, &all, false, 4);
        }
    }
    cuts.sort_by_key(|(order, _)| *order);

    let mut plans = Vec::new();
    for same in cuts.chunk_by(|a, b| a.0.0 == b.0.0) {
        let pairs: usize = same.iter().map(|(_, cut)| cut.partners.len()).sum();
        let room = budget.plans.saturating_sub(plans.len()).max(1);
        let size = pairs.div_ceil(room).clamp(1, MOST_PARTNERS);
        plans.extend(same.iter().flat_map(|(_, cut)| cut.plans(size)).take(room));
    }
    let mut runs = 0;
    plans.truncate(budget.plans);
    plans.retain(|plan: &Plan| {
        let fits = runs <= budget.runs;
        runs += plan.tests().len();
        fits
    });
    plans
}

impl Cut<'_> {
    /// One plan for each `size` partners.
    fn plans(&self, size: usize) -> Vec<Plan> {
        let partners = Vec::from_iter(self.partners.iter().filter(|(test, _)| *test != self.held));
        let plan = |some: &[&(usize, usize)]| {
            let mut steps = vec![self.held; self.after];
            for &&(partner, count) in some {
                steps.extend(vec![partner; if self.stops_partners { count } else { 1 }]);
            }
            steps.push(self.held);
            if self.stops_partners {
                steps.extend(some.iter().map(|(partner, _)| partner));
            }
            Plan::interleaved(steps)
        };
        partners.chunks(size).map(plan).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::rounds::tests::rounds;
    use super::*;

    fn tried(tests: &[&str], focus: Option<usize>, budget: Budget) -> Vec<String> {
        let all = plans(&rounds(tests).steps, &Vec::from_iter(0..tests.len()), focus, budget, 0);
        let text = |plan: Plan| plan.steps.iter().map(ToString::to_string).collect::<String>();
        let mut all: Vec<_> = all.into_iter().map(text).collect();
        all.sort();
        all
    }

    #[test]
    fn each_writer_runs_whole_after_each_write_of_another() {
        let ample = Budget { plans: 100, runs: 1000 };
        for (tests, focus, expected) in [
            (&[".ww.", "w", ".."][..], None, &["00010", "0010"][..]),
            (&["..", ".."], None, &[]),
            (&[".r.", ".r"], None, &["00101"]),
            (&["..", "w.", "w."], Some(0), &["010", "020", "101", "202"]),
        ] {
            let all = tried(tests, focus, ample);
            if focus.is_none() {
                assert_eq!(all, expected, "{tests:?}");
            } else {
                assert!(all.iter().all(|plan| plan.contains('0')), "{all:?}");
                assert!(expected.iter().all(|plan| all.contains(&plan.to_string())), "{all:?}");
            }
        }
    }

    #[test]
    fn many_writers_share_plans_and_keep_to_the_budget() {
        let all = tried(&["w."; 9], None, Budget { plans: 12, runs: 1000 });
        assert!(all.len() <= 12 && all.iter().any(|plan| plan.len() > 3), "{all:?}");
        assert_eq!(tried(&["w."; 9], None, Budget { plans: 100, runs: 5 }).len(), 3);
    }
}
