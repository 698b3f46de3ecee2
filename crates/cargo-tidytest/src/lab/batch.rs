//! Runs many scenarios at once, and each of them to its last test.

use anyhow::Result;

use super::outcome::{Experiments, Outcome, Purpose, TestResult};
use super::pool;
use super::scenario::{Process, Scenario, TestId};

/// The most tests that are named on one command line.
const MOST_NAMED: usize = 2048;

/// Runs `scenarios` on all cores, and gives each run for which `is_wanted` holds, in order.
///
/// A test that aborts or hangs keeps the rest from running, so those get further runs.
pub(crate) fn run_all(
    lab: &impl Experiments,
    scenarios: Vec<Scenario>,
    purpose: Purpose,
    is_wanted: impl Fn(&Scenario, &Outcome) -> bool + Sync,
) -> Result<Vec<(Scenario, Outcome)>> {
    let runs = pool::map(scenarios, |scenario| {
        let (mut pending, mut runs) = (vec![scenario], Vec::new());
        while let Some(scenario) = pending.pop() {
            let mut outcome = lab.run(&scenario, purpose)?;
            pending.extend(rest(lab, &scenario, &mut outcome)?);
            if is_wanted(&scenario, &outcome) {
                runs.push((scenario, outcome));
            }
        }
        Ok(runs)
    });
    Ok(runs?.into_iter().flatten().collect())
}

/// The scenarios for the tests that did not run.
fn rest(
    lab: &impl Experiments,
    scenario: &Scenario,
    outcome: &mut Outcome,
) -> Result<Vec<Scenario>> {
    let whole = TestId::whole(scenario.binary());
    if outcome.result(&whole) == TestResult::Passed
        || outcome.is_unbuilt
        || scenario.tests[0].is_build()
    {
        return Ok(Vec::new());
    }
    let mut tests = scenario.tests.clone();
    if tests == [whole.clone()] {
        tests = lab
            .run(scenario, Purpose::List)?
            .results
            .into_keys()
            .filter(|test| *test != whole)
            .collect();
    }
    let count = tests.len();
    tests.retain(|test| !outcome.results.contains_key(test));
    let mut next = scenario.clone();
    let is_blamed =
        outcome.failures().any(|test| *test != whole && outcome.result(test) != TestResult::Failed);
    if !is_blamed && scenario.plan().is_none() && !scenario.has(Process::OneThread) {
        // With several tests under way, nothing tells which one ended the process.
        next = next.with(Process::OneThread);
    } else if tests.len() == count {
        return Ok(Vec::new());
    }
    if !tests.is_empty() && scenario.plan().is_none() {
        // The further runs will show whether a test or the binary is to blame.
        outcome.results.remove(&whole);
    }
    Ok(tests.chunks(MOST_NAMED).map(|some| next.only(some)).collect())
}
