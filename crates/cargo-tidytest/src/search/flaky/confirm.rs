//! From the conditions under which a test failed to one confirmed fault, with its margin.

use std::time::Duration;

use anyhow::Result;
use tidytest_trace::{Hold, Moment, Point};

use super::survey::Subject;
use super::trials::{EARLY_IN_SECOND, changes_second, comes_to};
use crate::lab::{
    Cause, Experiments, Narrowed, Outcome, Purpose, Scenario, Traced, narrow, run_all,
};
use crate::settings::DEFAULT_MARGIN;

/// How many of a test's failing conditions are looked into at once.
const MOST_CANDIDATES: usize = 4;
/// How often they are tried again first, and how often a cause is if some then passed.
const REPEATS: usize = 3;
const REPEATS_IF_ERRATIC: usize = 12;
const BRIEF: Duration = Duration::from_millis(100);
/// How often a brief test's fault is to be confirmed. Its control fails if it fails by itself.
const MOST_CONFIRMATIONS: usize = 6;
/// The first lengths that are tried, as fractions of the hold that failed.
const DIVISORS: [u32; 4] = [128, 32, 8, 2];
/// How often the range of the margin is then cut in four.
const REFINEMENTS: usize = 2;
/// How many of a test's draws get the other seed alone, to find the one that matters.
const MOST_DRAWS: usize = 8;

pub(super) struct Fault {
    pub(super) cause: Cause,
    /// The scenario for the token.
    pub(super) replay: Scenario,
    /// The shortest hold that fails.
    pub(super) margin: Option<Duration>,
    /// The draw that decides the test, if one alone does.
    pub(super) draw: Option<Point>,
    /// A run with nothing held, which has the lines of the threads.
    pub(super) undisturbed: Option<Outcome>,
}

/// Confirms one of `trials`, which are all of one lint, and under each of which `subject` failed alone.
pub(super) fn confirm(
    lab: &impl Experiments,
    subject: &Subject<'_>,
    trials: &[Traced],
) -> Result<Option<Fault>> {
    let mut confirmer = Confirmer { lab, subject, is_erratic: false };
    // A test that fails by itself now and then does so under any condition.
    let given = trials.len().min(if confirmer.is_brief() { usize::MAX } else { MOST_CANDIDATES });
    let trials = confirmer
        .failing_each_time(trials[..given].to_vec(), REPEATS, |one| subject.alone(one.clone()))?;
    confirmer.is_erratic = trials.len() < given;
    let hold =
        |trial: &Traced| if let Traced::Hold(_, hold) = trial { Some(hold.clone()) } else { None };
    let (in_new_second, plain): (Vec<_>, Vec<_>) =
        trials.iter().filter_map(hold).partition(changes_second);
    if let Some(fault) = confirmer.late_thread(plain)? {
        return Ok(Some(fault));
    }
    for hold in in_new_second.into_iter().take(MOST_CANDIDATES) {
        if let Some(fault) = confirmer.new_second(hold)? {
            return Ok(Some(fault));
        }
    }
    for trial in trials.iter().filter(|trial| hold(trial).is_none()).take(MOST_CANDIDATES) {
        if let Some(fault) = confirmer.fault(subject.alone(trial.clone()), None)? {
            return Ok(Some(Fault {
                draw: confirmer.deciding_draw(trial, &fault.cause)?,
                ..fault
            }));
        }
    }
    Ok(None)
}

struct Confirmer<'c, Lab> {
    lab: &'c Lab,
    subject: &'c Subject<'c>,
    /// Whether the test has both passed and failed under one condition.
    is_erratic: bool,
}

impl<Lab: Experiments> Confirmer<'_, Lab> {
    /// The fault of that one of `holds` which fails when it is shortest.
    fn late_thread(&self, mut holds: Vec<Hold>) -> Result<Option<Fault>> {
        holds.truncate(MOST_CANDIDATES);
        if comes_to(&self.subject.course.visits, Moment::WallClock) {
            // A hold may have failed only since it ended in another second.
            holds.iter_mut().for_each(|hold| hold.start_within = Some(EARLY_IN_SECOND));
            holds = self.failing(holds)?;
        }
        let shorter =
            holds.iter().flat_map(|hold| DIVISORS.map(|by| lasting(hold, hold.length / by)));
        let failing = self.failing(shorter.collect())?;
        let shortest = |hold: &Hold| {
            let own = failing.iter().filter(|other| other.point == hold.point);
            own.map(|other| other.length).min().unwrap_or(hold.length)
        };
        holds.sort_by_key(shortest);
        for hold in &holds {
            let margin = self.margin(hold, shortest(hold))?;
            // A replay must fail on a busy machine too, and pass once the test waits far longer.
            let ample = lasting(hold, (margin + margin / 2).max(hold.length.min(DEFAULT_MARGIN)));
            let shorter = if ample.length < hold.length { Some(&ample) } else { None };
            for confirmed in shorter.into_iter().chain([hold]) {
                let Some(mut fault) = self.fault(self.held(confirmed.clone()), Some(margin))?
                else {
                    continue;
                };
                if ample.length > hold.length && !self.failing(vec![ample.clone()])?.is_empty() {
                    fault.replay = self.held(ample.clone());
                }
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }

    /// The shortest that `hold` can be and fail, given one length that does.
    fn margin(&self, hold: &Hold, mut failing: Duration) -> Result<Duration> {
        let tried = DIVISORS.map(|by| lasting(hold, hold.length / by).length).into_iter();
        let mut passing = tried.filter(|&length| length < failing).max().unwrap_or_default();
        for _ in 0..REFINEMENTS {
            let mut between: Vec<_> =
                (1..4).map(|nth| lasting(hold, passing + (failing - passing) * nth / 4)).collect();
            between.retain(|one| passing < one.length && one.length < failing);
            between.dedup();
            failing = self.failing(between.clone())?.first().map_or(failing, |one| one.length);
            let shorter = between.iter().map(|one| one.length).filter(|&length| length < failing);
            passing = shorter.max().unwrap_or(passing);
        }
        Ok(failing)
    }

    /// The fault of a hold into the next second, unless the same hold fails within one.
    fn new_second(&self, hold: Hold) -> Result<Option<Fault>> {
        let within = Hold { start_within: Some(EARLY_IN_SECOND), ..hold.clone() };
        if self.failing(vec![within])?.is_empty() {
            self.fault(self.held(hold), Some(Duration::ZERO))
        } else {
            Ok(None)
        }
    }

    fn deciding_draw(&self, trial: &Traced, cause: &Cause) -> Result<Option<Point>> {
        let Traced::OtherSeed(seed, _) = trial else { return Ok(None) };
        let visits = cause.outcome.visits(&cause.victim).iter();
        let draws = visits.map(|visit| &visit.point).filter(|point| point.moment == Moment::Draw);
        let mut draws: Vec<_> = draws.take(MOST_DRAWS).cloned().collect();
        if draws.len() > 1 {
            let only = |draw: &Point| Traced::OtherSeed(*seed, Some(draw.clone()));
            draws = self.failing_each_time(draws, 1, |draw| self.subject.alone(only(draw)))?;
        }
        Ok(draws.into_iter().next())
    }

    fn fault(&self, failing: Scenario, margin: Option<Duration>) -> Result<Option<Fault>> {
        let Some(cause) = self.cause(&failing)? else { return Ok(None) };
        let mut undisturbed = None;
        if cause.scenario.hold().is_some_and(|hold| hold.point.moment == Moment::ThreadStart) {
            let watched = self.subject.alone(Traced::LibraryLines);
            undisturbed = Some(self.lab.run(&watched, Purpose::Explain)?);
        }
        Ok(Some(Fault { replay: cause.scenario.clone(), cause, margin, draw: None, undisturbed }))
    }

    fn cause(&self, failing: &Scenario) -> Result<Option<Cause>> {
        let test = &self.subject.test;
        let fails_each_time = || {
            Ok::<_, anyhow::Error>(
                !self
                    .failing_each_time(vec![()], REPEATS_IF_ERRATIC, |()| failing.clone())?
                    .is_empty(),
            )
        };
        if self.is_erratic && !fails_each_time()? {
            return Ok(None);
        }
        for attempt in 0..if self.is_brief() { MOST_CONFIRMATIONS } else { 2 } {
            if let Narrowed::Cause(cause) = narrow(self.lab, test, failing, &[])? {
                // Watching alone may make a test late, but then there is no place to show.
                return Ok(if failing.hold().is_none() || cause.outcome.held.contains(test) {
                    Some(*cause)
                } else {
                    None
                });
            }
            // Another attempt is worth its time only if the control was at fault.
            if attempt == 0 && !self.is_erratic && !fails_each_time()? {
                break;
            }
        }
        Ok(None)
    }

    fn is_brief(&self) -> bool {
        self.subject.binary.time_of(&self.subject.test) < BRIEF
    }

    fn held(&self, hold: Hold) -> Scenario {
        self.subject.alone(Traced::Hold(self.subject.test.label().into(), hold))
    }

    fn failing(&self, holds: Vec<Hold>) -> Result<Vec<Hold>> {
        let times = if self.is_erratic { REPEATS } else { 1 };
        self.failing_each_time(holds, times, |hold| self.held(hold.clone()))
    }

    /// Those of `all` whose `scenario` fails so many `times` of so many.
    fn failing_each_time<T>(
        &self,
        mut all: Vec<T>,
        times: usize,
        scenario: impl Fn(&T) -> Scenario,
    ) -> Result<Vec<T>> {
        let passes =
            |_: &Scenario, outcome: &Outcome| !outcome.result(&self.subject.test).is_failure();
        let scenarios = all.iter().flat_map(|one| vec![scenario(one); times]).collect();
        let passing = run_all(self.lab, scenarios, Purpose::Check, passes)?;
        all.retain(|one| passing.iter().all(|run| run.0 != scenario(one)));
        Ok(all)
    }
}

/// `hold` with another length, in whole milliseconds.
fn lasting(hold: &Hold, length: Duration) -> Hold {
    Hold { length: Duration::from_millis(length.as_millis().max(1) as u64), ..hold.clone() }
}
