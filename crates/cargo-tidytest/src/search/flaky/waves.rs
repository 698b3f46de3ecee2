//! Tries conditions on many tests at once, a few for each at a time, and looks into the failures.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use anyhow::Result;

use super::confirm::{Fault, confirm};
use super::survey::{self, Subject};
use super::{explain, trials};
use crate::evidence::Searched;
use crate::lab::{Condition, Lab, Outcome, Purpose, Scenario, TestId, Traced, map, run_all};
use crate::levels::{Lint, SearchKind};

/// How many conditions one wave tries on each test. Each wave has twice those of the one before.
const FIRST_WAVE: usize = 8;
const LARGEST_WAVE: usize = 64;
/// The most tests that are held at once in one process.
const MOST_HELD: usize = 32;
/// How many tests are tried before their failures are looked into. A time limit loses those of the last lot.
const TESTS_AT_ONCE: usize = 4 * MOST_HELD;
/// How many waves may show a failure of one test and lint that is then not confirmed.
const MOST_ATTEMPTS: u32 = 8;

pub(super) struct Waves<'w, 'p> {
    lab: &'w Lab<'p>,
    subjects: &'w [Subject<'w>],
    /// Whether no two tests may run at once.
    is_serial: bool,
    pub(super) stops_at_first_cause: bool,
    /// How many conditions have been tried, on all tests, for each lint.
    pub(super) tried: BTreeMap<Lint, usize>,
    /// The longest hold among them.
    pub(super) longest: Duration,
    /// How often a failure has been looked into in vain, for each subject and lint.
    attempts: HashMap<(usize, Lint), u32>,
    found: BTreeSet<(usize, Lint)>,
    /// The tests that have failed with a seed that another test drew for them.
    solitary: HashSet<TestId>,
    /// The conditions that get a second chance in the next wave, since a busy machine may spoil one.
    again: Vec<(usize, Traced)>,
}

/// What the tests of one batch have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    /// Each has its own hold, which is its first or its second and so on.
    Held(usize),
    /// All have this seed, or this order.
    Same(String),
}

impl<'w, 'p> Waves<'w, 'p> {
    pub(super) fn new(lab: &'w Lab<'p>, subjects: &'w [Subject<'w>], is_serial: bool) -> Self {
        let (tried, longest, attempts, found, solitary, again) = Default::default();
        Self {
            lab,
            subjects,
            is_serial,
            stops_at_first_cause: false,
            tried,
            longest,
            attempts,
            found,
            solitary,
            again,
        }
    }

    /// The tests that have failed alone in so many `waves` or more, with no cause found.
    pub(super) fn unexplained(&self, waves: u32) -> Vec<&TestId> {
        let mut counts = BTreeMap::<usize, u32>::new();
        self.attempts.iter().for_each(|(key, count)| *counts.entry(key.0).or_default() += count);
        counts
            .retain(|index, count| *count >= waves && self.found.iter().all(|key| key.0 != *index));
        counts.into_keys().map(|index| &self.subjects[index].test).collect()
    }

    /// Tries the conditions in `queues`, one for each subject, and reports each cause in `searched`.
    pub(super) fn run(&mut self, queues: Vec<Vec<Traced>>, searched: &mut Searched) -> Result<()> {
        let mut queues: Vec<VecDeque<_>> = queues.into_iter().map(Into::into).collect();
        let (levels, mut size) = (&self.lab.project().settings.levels, FIRST_WAVE);
        loop {
            self.again.drain(..).for_each(|(index, trial)| queues[index].push_front(trial));
            let mut wave = Vec::new();
            for (index, queue) in queues.iter_mut().enumerate() {
                queue.retain(|trial| {
                    let lint = trials::lint(trial);
                    !levels.is_allowed(lint)
                        && !self.found.contains(&(index, lint))
                        && self.attempts.get(&(index, lint)) < Some(&MOST_ATTEMPTS)
                });
                wave.extend(queue.drain(..size.min(queue.len())).map(|trial| (index, trial)));
            }
            if wave.is_empty() {
                return Ok(());
            }
            let tests: Vec<_> = wave.chunk_by(|a, b| a.0 == b.0).collect();
            for some in tests.chunks(TESTS_AT_ONCE) {
                if self.try_at_once(&some.concat(), searched)? && self.stops_at_first_cause {
                    return Ok(());
                }
            }
            size = LARGEST_WAVE.min(2 * size);
        }
    }

    /// Tries a part of a wave, and tells whether that gave a cause.
    fn try_at_once(&mut self, wave: &[(usize, Traced)], searched: &mut Searched) -> Result<bool> {
        let failures = self.failures(wave)?;
        for (_, trial) in wave {
            *self.tried.entry(trials::lint(trial)).or_default() += 1;
            if let Traced::Hold(_, hold) = trial {
                self.longest = self.longest.max(hold.length);
            }
        }
        self.look_into(failures, searched)
    }

    /// The conditions of `wave` under which each subject fails alone, by subject and lint.
    fn failures(
        &mut self,
        wave: &[(usize, Traced)],
    ) -> Result<BTreeMap<(usize, Lint), Vec<Traced>>> {
        let has_failure = |_: &Scenario, outcome: &Outcome| outcome.failures().next().is_some();
        let runs = run_all(self.lab, self.batches(wave), Purpose::Check, has_failure)?;
        // In a batch another test may be to blame.
        let (mut failing, batches): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|(scenario, _)| scenario.tests.len() == 1);
        let alone = |(index, trial): &(usize, Traced)| self.subjects[*index].alone(trial.clone());
        let again = self.failed_in(wave, &batches).map(alone).collect();
        failing.extend(run_all(self.lab, again, Purpose::Check, has_failure)?);

        let seeded =
            self.failed_in(wave, &batches).filter(|one| trials::lint(&one.1) == Lint::Random);
        let seeded = Vec::from_iter(seeded.map(|one| self.subjects[one.0].test.clone()));
        self.solitary.extend(seeded);

        let mut failures = BTreeMap::<_, Vec<_>>::new();
        for (index, trial) in self.failed_in(wave, &failing) {
            failures.entry((*index, trials::lint(trial))).or_default().push(trial.clone());
        }
        Ok(failures)
    }

    /// The parts of `wave` whose test failed in one of `runs`.
    fn failed_in<'t>(
        &self,
        wave: &'t [(usize, Traced)],
        runs: &[(Scenario, Outcome)],
    ) -> impl Iterator<Item = &'t (usize, Traced)> {
        let mut failed = HashMap::<&TestId, Vec<&Scenario>>::new();
        for (scenario, outcome) in runs {
            outcome.failures().for_each(|test| failed.entry(test).or_default().push(scenario));
        }
        wave.iter().filter(move |(index, trial)| {
            let mut scenarios = failed.get(&self.subjects[*index].test).into_iter().flatten();
            scenarios.any(|scenario| scenario.has(trial.clone()))
        })
    }

    /// Tests share a run if they have one seed or one order to try. Those that are held run side by
    /// side, so that their waits overlap.
    fn batches(&self, wave: &[(usize, Traced)]) -> Vec<Scenario> {
        let mut groups = BTreeMap::<_, Vec<(&Subject<'_>, &Traced)>>::new();
        let mut batches = Vec::new();
        for own in wave.chunk_by(|a, b| a.0 == b.0) {
            let (subject, mut holds) = (&self.subjects[own[0].0], 0);
            if subject.is_solitary || self.solitary.contains(&subject.test) {
                batches.extend(own.iter().map(|(_, trial)| subject.alone(trial.clone())));
                continue;
            }
            for (_, trial) in own {
                let key = match trial {
                    Traced::Hold(..) => Group::Held(holds),
                    other => Group::Same(format!("{other:?}")),
                };
                holds += usize::from(matches!(key, Group::Held(_)));
                let group = groups.entry((key, &subject.binary.id, subject.seed));
                group.or_default().push((subject, trial));
            }
        }
        for ((key, _, seed), mut group) in groups {
            let (binary, trial) = (group[0].0.binary, group[0].1);
            let mut conditions = survey::conditions(binary, seed);
            if let Group::Same(_) = key {
                conditions.push(trial.clone().into());
                let tests = group.iter().map(|(subject, _)| subject.test.clone()).collect();
                batches.extend(survey::one_by_one(binary, tests, &conditions));
                continue;
            }
            // A batch takes as long as its slowest test.
            group.sort_by_key(|(subject, _)| binary.time_of(&subject.test));
            for some in group.chunks(if self.is_serial { 1 } else { MOST_HELD }) {
                let holds = some.iter().map(|&(_, hold)| Condition::from(hold.clone()));
                let tests = some.iter().map(|(subject, _)| subject.test.clone());
                batches
                    .push(Scenario::new(tests, conditions.iter().cloned().chain(holds).collect()));
            }
        }
        batches
    }

    /// Reports each of `failures` that is confirmed, and tells whether there was one.
    fn look_into(
        &mut self,
        failures: BTreeMap<(usize, Lint), Vec<Traced>>,
        searched: &mut Searched,
    ) -> Result<bool> {
        let (lab, subjects) = (self.lab, self.subjects);
        // An error is kept for later, so that a time limit loses no fault that was confirmed by then.
        let results: Vec<(_, Result<Option<Fault>>, _)> =
            map(Vec::from_iter(failures), |(key, trials)| {
                Ok((key, confirm(lab, &subjects[key.0], &trials), trials))
            })?;
        let (mut has_cause, mut error) = (false, None);
        for (key, result, trials) in results {
            match result {
                Ok(Some(_)) if has_cause && self.stops_at_first_cause => {}
                Ok(Some(fault)) => {
                    searched.warnings.push(explain::warning(lab, &subjects[key.0], fault));
                    self.found.insert(key);
                    has_cause = true;
                }
                Ok(None) => {
                    let attempts =
                        self.attempts.entry(key).and_modify(|count| *count += 1).or_insert(1);
                    if *attempts == 1 {
                        self.again.extend(trials.into_iter().map(|trial| (key.0, trial)));
                    }
                }
                Err(cause) => {
                    let test = &subjects[key.0].test;
                    let reason = format!(
                        "it may have a `{}` fault, but {cause} before that was confirmed",
                        key.1
                    );
                    searched.leave_out(
                        SearchKind::Flaky,
                        &test.binary,
                        test.name.as_deref(),
                        &reason,
                    );
                    error = Some(cause);
                }
            }
        }
        error.map_or(Ok(has_cause), Err)
    }
}
