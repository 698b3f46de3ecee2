//! The parts of a token for one steered test: the seed, and then one of these.
//!
//! | parts | the condition |
//! | --- | --- |
//! | `o.SEED` | another seed |
//! | `l.a`, `l.z`, `l.r.SEED` | listings that are sorted, reversed or shuffled |
//! | `h.MS.THREAD.MOMENT.PLACE.LINE` | a hold; two more parts give the milliseconds of the second in which the test starts |

use std::time::Duration;

use tidytest_trace::{Hold, ListingOrder, Moment, Point};

use super::super::scenario::{Scenario, Traced};
use super::Token;
use crate::settings::LONGEST_MARGIN;

pub(super) const LETTER: &str = "s";
/// The moments at which a thread is held, each at the index that stands for it.
const MOMENTS: [Moment; 11] = {
    use Moment::*;
    [
        ThreadStart,
        ProcessStart,
        Clock,
        WallClock,
        Spawn,
        Sleep,
        Notify,
        WakeUp,
        Line,
        TestLine,
        Write,
    ]
};

/// A short hash of `text`.
pub(crate) fn fingerprint(text: &str) -> u16 {
    twox_hash::XxHash3_128::oneshot(text.as_bytes()) as u16
}

pub(super) fn write(scenario: &Scenario, seed: u64, held_line: &str) -> Vec<String> {
    let suspect = |traced: &Traced| match traced {
        Traced::OtherSeed(other, _) => Some(format!("o.{other}")),
        Traced::Listing(ListingOrder::Sorted) => Some("l.a".to_owned()),
        Traced::Listing(ListingOrder::Reversed) => Some("l.z".to_owned()),
        Traced::Listing(ListingOrder::Shuffled(seed)) => Some(format!("l.r.{seed}")),
        Traced::Hold(_, Hold { point, length, start_within }) => {
            let thread: String = point.thread.iter().map(|child| format!("_{child}")).collect();
            let moment = MOMENTS.iter().position(|&moment| moment == point.moment)?;
            let start = start_within.iter().flat_map(|part| [part.start, part.end]);
            Some(format!(
                "h.{}.t{thread}.{moment}.{:x}.{:x}{}",
                length.as_millis(),
                point.place,
                fingerprint(held_line),
                String::from_iter(start.map(|time| format!(".{}", time.as_millis())))
            ))
        }
        _ => None,
    };
    [seed.to_string()].into_iter().chain(scenario.traced().filter_map(suspect)).collect()
}

pub(super) fn read(parts: &[&str], token: &mut Token) -> Option<()> {
    let (seed, parts) = parts.split_first()?;
    let time =
        |text: &str, most| text.parse().ok().map(Duration::from_millis).filter(|&t| t <= most);
    let suspect = match parts {
        ["o", other] => Traced::OtherSeed(other.parse().ok()?, None),
        ["l", "a"] => Traced::Listing(ListingOrder::Sorted),
        ["l", "z"] => Traced::Listing(ListingOrder::Reversed),
        ["l", "r", seed] => Traced::Listing(ListingOrder::Shuffled(seed.parse().ok()?)),
        ["h", length, thread, moment, place, line, start @ ..] => {
            let children = thread.strip_prefix('t')?.split('_').skip(1);
            let point = Point {
                thread: children.map(|child| child.parse().ok()).collect::<Option<_>>()?,
                moment: *MOMENTS.get(moment.parse::<usize>().ok()?)?,
                place: u64::from_str_radix(place, 16).ok()?,
            };
            let second = Duration::from_secs(1);
            let start_within = match start {
                [] => None,
                [from, to] => Some(time(from, second)?..time(to, 2 * second)?),
                _ => return None,
            };
            token.held_line = u16::from_str_radix(line, 16).ok()?;
            let length = time(length, 2 * LONGEST_MARGIN)?;
            Traced::Hold("".into(), Hold { point, length, start_within })
        }
        _ => return None,
    };
    token.conditions.extend([Traced::Steered(seed.parse().ok()?).into(), suspect.into()]);
    Some(())
}
