//! The schedules to try. It does no I/O.
//!
//! Most races need one test to be held just after a write while another runs. So the first round
//! learns which steps write, and most later ones switch tests at exactly those.

use std::collections::HashSet;

use fastrand::Rng;
use tidytest_trace::{Changed, Pause, Step};

use crate::lab::Plan;

/// The most tests that are under way at once. Each may hold memory and descriptors.
const MOST_UNDER_WAY: usize = 256;
/// The most writers of shared state that are run beside every other test.
const MOST_WRITERS: usize = 64;

/// The steps that each test took when it ran undisturbed.
pub(super) struct Rounds {
    pub(super) steps: Vec<Vec<Step>>,
    pub(super) seed: u64,
    /// Whether tests never run at the same time.
    pub(super) is_serial: bool,
    /// How many threads may wait in one process.
    pub(super) most_threads: usize,
}

/// How one round chooses its plans.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Strategy {
    /// The tests run one at a time, the last first. It needs no steps.
    Reverse,
    /// The tests run one at a time, in a random order.
    Shuffle,
    /// All tests go through their first write, then all through their second, and so on.
    Lockstep(Lockstep),
    /// The steps are interleaved at random. It has the number of such rounds before it.
    Random(usize),
    /// One test makes a child while the others write their programs.
    ProgramsHeldOpen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Lockstep {
    /// Whether a test that changes a static, a variable or the directory switches only there. Its many
    /// files would hide that one step.
    prefers_process_state: bool,
    /// Whether the tests start in different phases.
    is_staggered: bool,
    /// Whether a test may stop anywhere between two writes, since a read may be what matters.
    stops_anywhere: bool,
    /// The phase in which a test that writes nothing runs whole, unless that is chosen at random.
    readers_phase: Option<u32>,
}

/// The strategies of a round, and whether it is the mirror of the round before: the same choices,
/// with the tests in the opposite order.
fn strategies(round: u32, is_serial: bool) -> (Vec<Strategy>, bool) {
    const CYCLE: u32 = 5;
    let (cycle, place) = (round / CYCLE, round % CYCLE);
    let lockstep = Strategy::Lockstep(Lockstep {
        prefers_process_state: cycle % 2 == 1,
        is_staggered: cycle >= 2,
        stops_anywhere: cycle >= 1,
        readers_phase: if cycle == 0 { Some((2 * place).saturating_sub(1)) } else { None },
    });
    match place {
        _ if round == 0 => (vec![Strategy::Reverse], false),
        _ if is_serial => (vec![Strategy::Shuffle], round.is_multiple_of(2)),
        0 => (vec![Strategy::Shuffle], false),
        1 if cycle == 0 => (vec![lockstep, Strategy::ProgramsHeldOpen], false),
        1 | 2 => (vec![lockstep], place == 2),
        _ => (vec![Strategy::Random((2 * cycle + place - 3) as usize)], false),
    }
}

impl Rounds {
    /// The plans of one round for `tests`. Round 0 needs no steps.
    pub(super) fn plans(&self, round: u32, tests: &[usize]) -> Vec<Plan> {
        let (strategies, is_mirror) = strategies(round, self.is_serial);
        let choices = u64::from(round - u32::from(is_mirror));
        let rng = &mut Rng::with_seed(self.seed.wrapping_mul(1 << 20 | 1) ^ choices);
        let shuffled = |mut tests: Vec<usize>, rng: &mut Rng| {
            rng.shuffle(&mut tests);
            if is_mirror {
                tests.reverse();
            }
            tests
        };
        let mut plans = Vec::new();
        for strategy in strategies {
            match strategy {
                Strategy::Reverse => {
                    plans.extend(self.one_by_one(tests.iter().rev().copied().collect()))
                }
                Strategy::Shuffle => plans.extend(self.one_by_one(shuffled(tests.to_vec(), rng))),
                Strategy::Lockstep(how) => {
                    for batch in self.batches(tests, rng) {
                        plans.push(self.lockstep(&shuffled(batch, rng), how, rng));
                    }
                }
                Strategy::Random(nth) => {
                    for batch in self.batches(tests, rng) {
                        plans.push(self.at_random(&shuffled(batch, rng), nth, rng));
                    }
                }
                Strategy::ProgramsHeldOpen => plans.extend(self.with_programs_held_open(tests)),
            }
        }
        // A plan that interrupts no test is only another order, and other rounds try those.
        if self.is_large() {
            plans.retain(|plan| plan.is_serial || plan.runs().len() > plan.tests().len());
        }
        plans
    }

    fn one_by_one(&self, order: Vec<usize>) -> Vec<Plan> {
        order.chunks(self.most_threads).map(|some| Plan::serial(some.iter().copied())).collect()
    }

    /// In a large suite, the points of those tests that `plan` interrupts. The others run whole,
    /// and each pause costs as much as a small test.
    pub(super) fn points_needed(&self, plan: &Plan) -> Option<Vec<u64>> {
        let mut started = HashSet::new();
        let interrupted: HashSet<_> =
            plan.runs().iter().map(|run| run[0]).filter(|test| !started.insert(*test)).collect();
        let points =
            interrupted.iter().flat_map(|&test| &self.steps[test]).filter_map(|step| step.point);
        if self.is_large() && !plan.is_serial { Some(points.collect()) } else { None }
    }

    fn is_large(&self) -> bool {
        self.steps.len() > MOST_UNDER_WAY
    }

    pub(super) fn changed(&self, test: usize) -> Changed {
        self.steps[test].iter().map(|step| step.changed).max().unwrap_or(Changed::Nothing)
    }

    /// Neighbours by name, as libtest runs them, with the writers added to each group.
    fn batches(&self, tests: &[usize], rng: &mut Rng) -> Vec<Vec<usize>> {
        let size = MOST_UNDER_WAY.min(self.most_threads);
        let (mut writers, mut rest): (Vec<_>, Vec<_>) =
            tests.iter().partition(|&&test| self.changed(test) == Changed::ProcessState);
        rng.shuffle(&mut writers);
        rest.extend(writers.split_off(writers.len().min(MOST_WRITERS).min(size / 2)));
        if rest.is_empty() {
            return vec![writers];
        }
        rest.sort_unstable();
        let start = rng.usize(..rest.len());
        rest.rotate_left(start);
        rest.chunks(size - writers.len()).map(|some| [&writers, some].concat()).collect()
    }

    /// Writes come in the even phases. A test that writes nothing runs whole in an odd one.
    fn lockstep(&self, tests: &[usize], how: Lockstep, rng: &mut Rng) -> Plan {
        let mut turns = Vec::new();
        for (rank, &test) in tests.iter().enumerate() {
            let changed = self.changed(test);
            let least =
                if how.prefers_process_state { changed.max(Changed::Path) } else { Changed::Path };
            let mut phase = match changed {
                Changed::Nothing => how.readers_phase.unwrap_or_else(|| 2 * rng.u32(0..4) + 1),
                _ if how.is_staggered => 2 * rng.u32(0..3),
                _ => 0,
            };
            for stretch in self.steps[test].split_inclusive(|step| step.changed >= least) {
                let is_first = turns.last().is_none_or(|&(_, _, last)| last != test);
                let early =
                    if how.stops_anywhere && !is_first { rng.usize(..stretch.len()) } else { 0 };
                turns.extend(
                    (0..stretch.len())
                        .map(|step| (if step < early { phase - 2 } else { phase }, rank, test)),
                );
                phase += 2;
            }
            if self.steps[test].is_empty() {
                turns.push((phase, rank, test));
            }
        }
        turns.sort_unstable();
        Plan::interleaved(turns.into_iter().map(|(_, _, test)| test))
    }

    /// Any interleaving, each as likely as the next. In a large suite, a test that was seen to change
    /// nothing is interrupted in only one of four such rounds.
    fn at_random(&self, tests: &[usize], nth: usize, rng: &mut Rng) -> Plan {
        let is_whole = |test: usize| {
            self.is_large()
                && self.changed(test) == Changed::Nothing
                && !(test / MOST_UNDER_WAY + nth).is_multiple_of(4)
        };
        let count = |test: usize| if is_whole(test) { 1 } else { self.steps[test].len().max(1) };
        let mut steps: Vec<_> = tests.iter().flat_map(|&test| vec![test; count(test)]).collect();
        rng.shuffle(&mut steps);
        Plan::interleaved(steps)
    }

    /// One test makes a child while the others have their programs open to write. The child keeps
    /// those descriptors until they have run the programs.
    fn with_programs_held_open(&self, tests: &[usize]) -> Vec<Plan> {
        let before = |is_wanted: fn(&Step) -> bool| {
            tests
                .iter()
                .filter_map(move |&test| Some((test, self.steps[test].iter().position(is_wanted)?)))
        };
        let mut spawners: Vec<_> = before(|step| step.from == Pause::Spawn).collect();
        let has_program = |test: usize| self.steps[test].iter().any(|step| step.holds_program);
        spawners.sort_by_key(|&(test, _)| has_program(test));
        let needed =
            if spawners.first().is_some_and(|&(test, _)| has_program(test)) { 2 } else { 1 };
        let mut plans = Vec::new();
        for &(spawner, until_child) in spawners.iter().take(needed) {
            let writers: Vec<_> =
                before(|step| step.holds_program).filter(|&(test, _)| test != spawner).collect();
            for writers in writers.chunks(MOST_UNDER_WAY.min(self.most_threads) - 1) {
                let opening = writers.iter().flat_map(|&(test, count)| vec![test; count]);
                let steps = opening
                    .chain(vec![spawner; until_child])
                    .chain(writers.iter().map(|&(test, _)| test));
                plans.push(Plan::interleaved(steps.chain([spawner])));
            }
        }
        plans
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// In each test's text, `w` is a step that writes a static, `r` one that follows an open to read, and `.` any other.
    pub(in super::super) fn rounds(tests: &[&str]) -> Rounds {
        let step = |mark| Step {
            test: 0,
            from: if mark == 'r' { Pause::Read } else { Pause::Line },
            point: None,
            began: Default::default(),
            changed: if mark == 'w' { Changed::ProcessState } else { Changed::Nothing },
            holds_program: false,
            site: None,
        };
        Rounds {
            steps: tests.iter().map(|text| text.chars().map(step).collect()).collect(),
            seed: 0,
            is_serial: false,
            most_threads: 1000,
        }
    }

    #[test]
    fn two_writers_each_come_between_the_others_write_and_its_next_step() {
        let rounds = rounds(&[".w.", "w.", ".."]);
        assert_eq!(rounds.plans(0, &[0, 1, 2]), [Plan::serial([2, 1, 0])]);
        let mut pairs = [1, 2].map(|round| rounds.plans(round, &[0, 1]).remove(0).steps);
        pairs.sort();
        assert_eq!(pairs, [[0, 0, 1, 0, 1], [1, 0, 0, 1, 0]]);
        assert_eq!(rounds.plans(1, &[1, 2])[0].steps, [1, 2, 2, 1]);
    }

    #[test]
    fn a_large_suite_runs_in_batches_that_each_have_the_writers() {
        let mut texts = vec![".."; 2000];
        texts[1234] = "w.";
        let plans = rounds(&texts).plans(1, &Vec::from_iter(0..2000));
        assert!(
            plans
                .iter()
                .all(|plan| plan.tests().len() <= MOST_UNDER_WAY && plan.steps.contains(&1234))
        );
        assert_eq!(plans.iter().map(|plan| plan.tests().len() - 1).sum::<usize>(), 1999);
    }
}
