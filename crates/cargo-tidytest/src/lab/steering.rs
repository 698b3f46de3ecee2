//! What the tracer needs to steer the tests of a scenario.

use tidytest_trace::{Pause, Points, Steering};

use super::outcome::Purpose;
use super::scenario::{Scenario, Traced};

/// The steering for `scenario`, whose seed is `seed`. `points` gives those of its program, with the
/// library's lines or without, and is called only if some are needed.
pub(super) fn of<E>(
    scenario: &Scenario,
    seed: u64,
    purpose: Purpose,
    points: impl Fn(bool) -> Result<Points, E>,
) -> Result<Steering, E> {
    let records = matches!(purpose, Purpose::Survey | Purpose::Explain);
    let mut steering = Steering { seed, records, ..Steering::default() };
    for traced in scenario.traced() {
        match traced {
            Traced::Hold(test, hold) => drop(steering.holds.insert(test.to_string(), hold.clone())),
            Traced::OtherSeed(seed, only) => steering.other_seed = Some((*seed, only.clone())),
            Traced::Listing(order) => steering.listing = Some(*order),
            _ => {}
        }
    }
    let all = steering.holds.values().map(|hold| &hold.point);
    let held: Vec<_> =
        all.filter(|point| point.moment.is_at_line()).map(|point| point.place).collect();
    let has_every_line = records && scenario.has(Traced::LibraryLines);
    if has_every_line || purpose == Purpose::Explain || !held.is_empty() {
        let Points { mut code, mut same_line, .. } = points(true)?;
        steering.test_lines = points(false)?.code.into_keys().collect();
        code.retain(|address, pause| match pause {
            Pause::Line => has_every_line || held.contains(address),
            Pause::Panic => purpose == Purpose::Explain,
            _ => false,
        });
        same_line.retain(|_, first| code.contains_key(first));
        code.extend(same_line.keys().map(|&address| (address, Pause::Line)));
        steering.points = Points { code, same_line, ..Points::default() };
    }
    Ok(steering)
}
