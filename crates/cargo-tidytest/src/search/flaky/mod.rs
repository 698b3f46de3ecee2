//! The causes inside one test: `timing`, `random` and `directory-order`. `--flaky` looks for them in
//! every test, and `--why` in one.
//!
//! | module | job |
//! | --- | --- |
//! | `survey` | the points of each test |
//! | `trials` | the conditions to try on it |
//! | `waves` | those conditions on all tests, and the failures under them |
//! | `confirm` | from a failure to a fault and its margin |
//! | `explain` | the words for a fault |
//! | `why` | all of that, and the search for a partner, on one test |

mod confirm;
mod explain;
mod survey;
mod trials;
mod waves;
pub(super) mod why;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use treeguard::text::{counted, listed};

pub(super) use self::explain::text_at;
use self::survey::Subject;
use self::waves::Waves;
use super::{Effort, has_slow_tests};
use crate::evidence::{Run, Searched};
use crate::lab::{Binary, Harness, Lab, TestId, Traced};
use crate::levels::{Lint, SearchKind};
use crate::project::{Driver, Project};

/// How many holds a round tries on a test that costs less than each time. A dearer test gets one.
const HOLDS_PER_ROUND: [(Duration, usize); 2] =
    [(Duration::from_millis(20), 16), (Duration::from_millis(200), 4)];
/// The same for seeds, by what all the tests that draw cost together.
const SEEDS_PER_ROUND: [(Duration, usize); 2] =
    [(Duration::from_millis(50), 20), (Duration::from_secs(1), 3)];
/// Roughly what it costs to start libtest for an experiment, and rustdoc or nextest.
const LIBTEST_START: Duration = Duration::from_millis(10);
const TOOL_START: Duration = Duration::from_millis(500);

const MOST_NAMES: usize = 5;

/// Refuses a driver whose tests cannot be run again, and makes the ordinary run go on after a failure.
pub(super) fn prepare(project: &mut Project) -> Result<()> {
    match &mut project.driver {
        Driver::Command(..) => {
            bail!("the tests can be steered only under Cargo or nextest, and not under `exec`")
        }
        Driver::Cargo(cargo) => cargo.args.go_on_after_failure(),
    }
    Ok(())
}

/// Searches each test of the ordinary `run`.
pub(super) fn search(
    lab: &Lab<'_>,
    effort: Effort,
    run: &Run,
    searched: &mut Searched,
) -> Result<()> {
    let chosen = lab.binaries().iter().map(|binary| (binary, started(run, binary))).collect();
    let subjects = subjects(lab, chosen, effort, run, searched)?;
    let seeds = effort.rounds as usize * per_round(&SEEDS_PER_ROUND, cost_of_a_seed(&subjects));
    let mut waves = Waves::new(lab, &subjects, run.scope.is_serial);
    // A wave waits for its slowest test, so the slow ones come after all the others.
    let result = [false, true].into_iter().try_for_each(|is_slow| {
        let trials = |subject: &Subject<'_>| match subject.is_slow() == is_slow {
            true => first_trials(subject, effort, seeds as u64),
            false => Vec::new(),
        };
        waves.run(subjects.iter().map(trials).collect(), searched)
    });
    // One failure may be that of a busy machine.
    let unexplained = listed(waves.unexplained(2).into_iter().map(TestId::label), MOST_NAMES);
    if !unexplained.is_empty() {
        searched.notes.push(format!(
            "found no one cause for {unexplained}, which failed now and then; `--why` tries harder"
        ));
    }
    let tests = counted(subjects.len(), "test", "tests");
    let tried = in_words(&waves.tried, effort.margin);
    searched.notes.push(format!("inside {tests}, tried {tried}, with seed {}", effort.seed));
    result
}

/// The tests of `binary` that the ordinary `run` started.
fn started(run: &Run, binary: &Binary) -> Vec<TestId> {
    let results = run.tests.get(&Some(binary.id.clone()));
    let names = BTreeSet::from_iter(results.iter().flat_map(|results| &results.started));
    names.into_iter().map(|name| TestId::whole(&binary.id).sibling(name)).collect()
}

/// Surveys those of the `chosen` tests that can be steered. It fails if there is none.
fn subjects<'b>(
    lab: &Lab<'_>,
    chosen: Vec<(&'b Binary, Vec<TestId>)>,
    effort: Effort,
    run: &Run,
    searched: &mut Searched,
) -> Result<Vec<Subject<'b>>> {
    ensure!(!run.scope.runs_no_test, "no test ran");
    ensure!(run.has_tracer, "no test can be steered without tracing");
    let mut steerable = Vec::new();
    for (binary, tests) in chosen {
        let mut leave_out =
            |reason| searched.leave_out(SearchKind::Flaky, &binary.id, None, reason);
        if !binary.is_traceable {
            leave_out("they cannot be searched without tracing");
        } else if binary.harness == Harness::Other {
            leave_out("their harness is not libtest");
        } else if !tests.is_empty() {
            if binary.harness == Harness::Libtest {
                lab.find_lines(binary)?;
            }
            steerable.push((binary, tests));
        }
    }
    let subjects = survey::run(lab, &steerable, effort.seed, searched)?;
    match searched.first_reason(SearchKind::Flaky) {
        _ if !subjects.is_empty() => Ok(subjects),
        Some(reason) => bail!("every test was left out; {reason}"),
        None => bail!("no test was chosen"),
    }
}

/// What `--flaky` tries on `subject`, with so many `seeds`.
fn first_trials(subject: &Subject<'_>, effort: Effort, seeds: u64) -> Vec<Traced> {
    let (test, visits) = (&subject.test, &subject.course.visits);
    let rounds =
        (0..effort.rounds).filter(|&round| !subject.is_slow() || has_slow_tests(round)).count();
    let mut holds = trials::holds(test, visits, effort.margin);
    holds.truncate(rounds * per_round(&HOLDS_PER_ROUND, subject.cost()));
    let mut seconds = trials::changes_of_second(test, visits);
    seconds.truncate(rounds);
    let listings = trials::listings(visits, effort.seed, u64::from(effort.rounds) / 5);
    let mut seeds = trials::seeds(visits, effort.seed, 0..seeds + 1);
    seeds.retain(|trial| *trial != Traced::OtherSeed(subject.seed, None));
    trials::in_turn([holds, seconds, listings, seeds])
}

fn cost_of_a_seed(subjects: &[Subject<'_>]) -> Duration {
    let draws =
        |one: &&Subject<'_>| trials::comes_to(&one.course.visits, tidytest_trace::Moment::Draw);
    let drawing: Vec<_> = subjects.iter().filter(draws).collect();
    let of_binary = |same: &[&Subject<'_>]| {
        let start =
            if same[0].binary.harness == Harness::Libtest { LIBTEST_START } else { TOOL_START };
        let starts = if same[0].is_solitary { same.len() as u32 } else { 1 };
        starts * start + same.iter().map(|subject| subject.cost()).sum()
    };
    drawing.chunk_by(|a, b| a.binary.id == b.binary.id).map(of_binary).sum()
}

fn per_round(table: &[(Duration, usize)], cost: Duration) -> usize {
    table.iter().find(|(most, _)| cost < *most).map_or(1, |(_, count)| *count)
}

/// What was `tried` for each lint, such as `12 holds of up to 250 ms, 30 seeds and 0 orders of a directory`.
fn in_words(tried: &BTreeMap<Lint, usize>, longest: Duration) -> String {
    let of = |lint, one, many| counted(tried.get(&lint).copied().unwrap_or(0), one, many);
    format!(
        "{} of up to {} ms, {} and {} of a directory",
        of(Lint::Timing, "hold", "holds"),
        longest.as_millis(),
        of(Lint::Random, "seed", "seeds"),
        of(Lint::DirectoryOrder, "order", "orders")
    )
}
