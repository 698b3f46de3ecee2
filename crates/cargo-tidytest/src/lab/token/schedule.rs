//! The parts of a token for a schedule: each run as a test and a number of steps. Tests are numbered
//! in the sorted order of their names.

use super::super::plan::Plan;
use super::super::scenario::{Scenario, Traced};
use super::Token;

const MOST_STEPS: usize = 1_000_000;
/// The letter for whether a plan is serial, and for where else its tests pause.
const KINDS: [(&str, bool, &[Traced]); 6] = [
    ("w", false, &[Traced::LibraryLines, Traced::WorkerPauses]),
    ("x", true, &[Traced::LibraryLines, Traced::WorkerPauses]),
    ("j", false, &[Traced::LibraryLines]),
    ("p", true, &[Traced::LibraryLines]),
    ("i", false, &[]),
    ("o", true, &[]),
];

pub(super) fn write(scenario: &Scenario) -> (&'static str, Vec<String>) {
    let plan = scenario.plan().cloned().unwrap_or_default();
    let is_own = |(_, is_serial, pauses): &(_, bool, &[Traced])| {
        *is_serial == plan.is_serial && pauses.iter().all(|one| scenario.has(one.clone()))
    };
    let runs = plan.runs().into_iter().map(|run| format!("{}x{}", run[0], run.len()));
    (KINDS.into_iter().find(is_own).map_or("", |kind| kind.0), runs.collect())
}

pub(super) fn read(letter: &str, parts: &[&str], token: &mut Token) -> Option<()> {
    let (_, is_serial, pauses) = KINDS.into_iter().find(|kind| kind.0 == letter)?;
    token.conditions.extend(pauses.iter().cloned().map(Into::into));
    let mut steps = Vec::new();
    for part in parts {
        let (test, count) = part.split_once('x')?;
        let count =
            count.parse().ok().filter(|count| (1..MOST_STEPS - steps.len()).contains(count))?;
        steps.extend(std::iter::repeat_n(test.parse::<usize>().ok()?, count));
    }
    if steps.is_empty() {
        return None;
    }
    token.plan = Some(Plan { steps, is_serial });
    Some(())
}
