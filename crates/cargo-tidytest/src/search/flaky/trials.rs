//! Which conditions to try on one test, the likeliest first. It does no I/O.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use tidytest_trace::{Hold, ListingOrder, Moment, Visit};

use crate::lab::{TestId, Traced};
use crate::levels::Lint;

const SECOND: Duration = Duration::from_secs(1);
/// A reading comes at this time in one second, and its hold ends in the next. Either may be late.
const BEFORE_NEXT_SECOND: Duration = Duration::from_millis(850);
const PAST_NEXT_SECOND: Duration = Duration::from_millis(200);
const START_TOLERANCE: Duration = Duration::from_millis(20);
/// A brief test that starts in this part of a second ends in it too, even if it is held.
pub(super) const EARLY_IN_SECOND: Range<Duration> = Duration::ZERO..Duration::from_millis(500);

pub(super) fn lint(trial: &Traced) -> Lint {
    match trial {
        Traced::OtherSeed(..) => Lint::Random,
        Traced::Listing(_) => Lint::DirectoryOrder,
        _ => Lint::Timing,
    }
}

pub(super) fn comes_to(visits: &[Visit], moment: Moment) -> bool {
    visits.iter().any(|visit| visit.point.moment == moment)
}

/// A hold of `length` at each point where one could matter. The kinds of point take turns, so that
/// many of one kind do not use up a search.
pub(super) fn holds(test: &TestId, visits: &[Visit], length: Duration) -> Vec<Traced> {
    // With no other thread and no child, a test can only tell from a clock that it was held.
    let is_alone = !comes_to(visits, Moment::Spawn);
    let mut counts = HashMap::new();
    let mut ranked = Vec::new();
    let first =
        |moment| visits.iter().find(|visit| visit.point.moment == moment).map(|one| one.first);
    let (spawned, reads_time_of_day) = (first(Moment::Spawn), first(Moment::WallClock).is_some());
    for Visit { point, first, .. } in visits {
        match point.moment {
            Moment::Draw | Moment::Listing | Moment::Panic => continue,
            Moment::Clock | Moment::WallClock => {}
            // A file's time is a reading too.
            Moment::TestLine if reads_time_of_day => {}
            Moment::TestLine if spawned > Some(*first) => continue,
            _ if is_alone => continue,
            _ => {}
        }
        let count = counts.entry(point.moment).and_modify(|count| *count += 1).or_insert(0);
        ranked.push((*count, point.moment, point));
    }
    ranked.sort_by_key(|&(count, moment, _)| (count, moment));
    let hold = |point| Hold { point, length, start_within: None };
    ranked.into_iter().map(|one| Traced::Hold(test.label().into(), hold(one.2.clone()))).collect()
}

/// A hold into the next second after each reading of the time of day that another may follow.
pub(super) fn changes_of_second(test: &TestId, visits: &[Visit]) -> Vec<Traced> {
    let is_reading = |visit: &&Visit| visit.point.moment == Moment::WallClock;
    let may_read = |visit: &&Visit| is_reading(visit) || visit.point.moment == Moment::ProcessStart;
    let last = visits.iter().filter(may_read).map(|visit| visit.last).max().unwrap_or_default();
    let hold = |visit: &Visit| {
        let into_second = Duration::from_millis(visit.first.subsec_millis().into());
        let start = BEFORE_NEXT_SECOND + SECOND - into_second;
        let start = Duration::from_millis(start.subsec_millis().into());
        let start_within = Some(start..start + START_TOLERANCE);
        let hold = Hold { point: visit.point.clone(), length: PAST_NEXT_SECOND, start_within };
        Traced::Hold(test.label().into(), hold)
    };
    visits.iter().filter(is_reading).filter(|visit| visit.first < last).map(hold).collect()
}

/// Whether `hold` is one of the [`changes_of_second`].
pub(super) fn changes_second(hold: &Hold) -> bool {
    hold.start_within.as_ref().is_some_and(|part| *part != EARLY_IN_SECOND)
}

/// The seeds with these `numbers` that follow the search's own `seed`.
pub(super) fn seeds(visits: &[Visit], seed: u64, numbers: Range<u64>) -> Vec<Traced> {
    let seed = |number| Traced::OtherSeed(nth_seed(seed, number), None);
    if comes_to(visits, Moment::Draw) { numbers.map(seed).collect() } else { Vec::new() }
}

/// Two searches share no seed unless their own are equal.
pub(super) fn nth_seed(seed: u64, number: u64) -> u64 {
    seed.wrapping_mul(1_000_000).wrapping_add(number)
}

/// Both orders by name, which between them swap every pair of entries, and so many `shuffles`.
pub(super) fn listings(visits: &[Visit], seed: u64, shuffles: u64) -> Vec<Traced> {
    let shuffled = (0..shuffles).map(|number| ListingOrder::Shuffled(nth_seed(seed, number)));
    let orders = [ListingOrder::Reversed, ListingOrder::Sorted].into_iter().chain(shuffled);
    if comes_to(visits, Moment::Listing) {
        orders.map(Traced::Listing).collect()
    } else {
        Vec::new()
    }
}

/// The first of each list, then the second of each, and so on.
pub(super) fn in_turn<const N: usize>(lists: [Vec<Traced>; N]) -> Vec<Traced> {
    let mut all: Vec<_> = lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    all.sort_by_key(|(index, _)| *index);
    all.into_iter().map(|(_, trial)| trial).collect()
}

#[cfg(test)]
mod tests {
    use tidytest_trace::{Point, Site};

    use super::*;

    /// One visit for each moment, 100 ms apart. Its place is its index.
    fn visits(moments: &[Moment]) -> Vec<Visit> {
        let visit = |(&moment, place): (&Moment, u64)| {
            let (point, time) =
                (Point { thread: Vec::new(), moment, place }, Duration::from_millis(100 * place));
            Visit { point, thread: Vec::new(), site: Site(0), first: time, last: time }
        };
        moments.iter().zip(0..).map(visit).collect()
    }

    fn held(trials: Vec<Traced>) -> Vec<Hold> {
        let hold = |trial| if let Traced::Hold(_, hold) = trial { Some(hold) } else { None };
        trials.into_iter().filter_map(hold).collect()
    }

    #[test]
    fn a_test_is_held_only_where_that_can_matter_and_each_kind_of_point_gets_its_turn() {
        use Moment::*;
        for (moments, expected) in [
            (&[Sleep, Notify, Draw, Listing][..], &[][..]),
            (&[Clock, Sleep, TestLine, Clock], &[0, 3]),
            (&[TestLine, WallClock], &[1, 0]),
            (&[TestLine, Spawn, TestLine], &[1, 2]),
            (&[Spawn, ThreadStart, Line, Line, Line, Spawn, ThreadStart], &[1, 0, 2, 6, 5, 3, 4]),
        ] {
            let all = held(holds(&TestId::whole("app"), &visits(moments), SECOND));
            let places: Vec<_> = all.iter().map(|hold| hold.point.place).collect();
            assert_eq!(places, expected, "{moments:?}");
        }
    }

    #[test]
    fn the_second_changes_after_each_reading_that_another_follows() {
        use Moment::*;
        for (moments, expected) in [
            (&[WallClock, Clock][..], &[][..]),
            (&[WallClock, WallClock, WallClock], &[850, 750]),
            (&[Clock, WallClock, ProcessStart], &[750]),
        ] {
            let all = held(changes_of_second(&TestId::whole("app"), &visits(moments)));
            let starts = all.iter().flat_map(|hold| &hold.start_within);
            let starts: Vec<_> = starts.map(|part| part.start.as_millis()).collect();
            assert_eq!(starts, expected, "{moments:?}");
            assert!(all.iter().all(changes_second));
        }
    }
}
