//! `--why`: every cause in turn for one test, the likeliest and the cheapest first.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tidytest_trace::Moment;
use treeguard::text::{counted, listed};

use super::super::{Effort, races};
use super::survey::Subject;
use super::waves::Waves;
use super::{first_trials, in_words, started, subjects, trials};
use crate::evidence::{Run, Searched};
use crate::lab::{Binary, Experiments, Lab, OutOfTime, Purpose, Scenario, TestId, Traced};

/// How long it goes on, unless `--time-limit` says.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(120);
/// The longest hold, unless `--margin` says.
pub(crate) const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// How many seeds are tried before the partners, and how many in all.
const FIRST_SEEDS: u64 = 100;
const ALL_SEEDS: u64 = 5_000;
/// How many times as long the second holds are, and how many of them are tried before the partners.
const LONGER: u32 = 5;
const FIRST_LONG_HOLDS: usize = 16;
const SHUFFLES: u64 = 50;
const MOST_CANDIDATES: usize = 10;

/// The filter with which the ordinary run takes the test `name`, and few others.
pub(crate) fn filter(name: &str) -> Result<&str> {
    // rustdoc splits a filter at spaces.
    let last = name.split_whitespace().next_back().unwrap_or_default();
    ensure!(!last.is_empty() && !last.starts_with('-'), "`--why` needs the name of a test");
    Ok(last)
}

/// Looks for the first cause of the test `name`, with holds of up to `longest`.
pub(crate) fn search(
    lab: &Lab<'_>,
    name: &str,
    (effort, longest): (Effort, Duration),
    run: &Run,
    searched: &mut Searched,
) -> Result<()> {
    let (binary, test) = choose(lab, name, run)?;
    let before = searched.warnings.len();
    let subjects = match subjects(lab, vec![(binary, vec![test.clone()])], effort, run, searched) {
        Ok(subjects) => subjects,
        // A test that always fails alone may need another to run first.
        Err(error) => {
            races::with_partners(lab, binary, &test, effort, run, searched)?;
            searched.left_out.clear();
            return if searched.warnings.len() > before { Ok(()) } else { Err(error) };
        }
    };
    let mut waves = Waves::new(lab, &subjects, true);
    waves.stops_at_first_cause = true;
    let mut first = first_trials(&subjects[0], effort, FIRST_SEEDS);
    first.extend(first_long_holds(&subjects[0], longest.min(LONGER * effort.margin), &first));
    let mut further = further_trials(&subjects[0], effort, longest);
    further.retain(|trial| !first.contains(trial));

    let (mut result, mut partners) = (waves.run(vec![first], searched), "no partner".to_owned());
    if result.is_ok() && searched.warnings.len() == before {
        // A large suite must leave time for the rest.
        let search = || races::with_partners(lab, binary, &test, effort, run, searched);
        partners = match lab.in_half_the_time(search) {
            Ok(count) => counted(count, "partner", "partners"),
            Err(error) if error.is::<OutOfTime>() => {
                result = Err(error);
                "some of its partners".to_owned()
            }
            Err(error) => return Err(error),
        };
        if searched.warnings.len() == before {
            result = waves.run(vec![further], searched).and(result);
        }
    }
    if searched.warnings.len() > before {
        return Ok(());
    }
    searched.notes.push(format!(
        "found no cause for {} ({}){}; tried {partners}, {}",
        test.label(),
        binary.id,
        if waves.unexplained(1).is_empty() { "" } else { ", though it failed now and then" },
        in_words(&waves.tried, waves.longest)
    ));
    result
}

/// The likeliest holds of this `length` that are not `known`, if the test tells the time at all.
fn first_long_holds(subject: &Subject<'_>, length: Duration, known: &[Traced]) -> Vec<Traced> {
    let visits = &subject.course.visits;
    let tells_time =
        [Moment::Sleep, Moment::Clock].iter().any(|&one| trials::comes_to(visits, one));
    let all = trials::holds(&subject.test, visits, length).into_iter();
    all.filter(|hold| tells_time && !known.contains(hold)).take(FIRST_LONG_HOLDS).collect()
}

/// Every hold, then longer ones, among many more seeds and orders.
fn further_trials(subject: &Subject<'_>, effort: Effort, longest: Duration) -> Vec<Traced> {
    let (test, visits) = (&subject.test, &subject.course.visits);
    let mut lengths = vec![effort.margin, longest.min(LONGER * effort.margin), longest];
    lengths.dedup();
    trials::in_turn([
        lengths.into_iter().flat_map(|length| trials::holds(test, visits, length)).collect(),
        trials::changes_of_second(test, visits),
        trials::listings(visits, effort.seed, SHUFFLES),
        trials::seeds(visits, effort.seed, FIRST_SEEDS..ALL_SEEDS),
    ])
}

/// The one test of the ordinary `run` that `name` means.
fn choose<'l>(lab: &'l Lab<'_>, name: &str, run: &Run) -> Result<(&'l Binary, TestId)> {
    let of_binary = |binary| started(run, binary).into_iter().map(move |test| (binary, test));
    let ran: Vec<_> = lab.binaries().iter().flat_map(of_binary).collect();
    let names: Vec<_> = ran.iter().map(|(_, test)| test.label()).collect();
    let shown = |tests: Vec<&TestId>| {
        listed(
            tests.iter().map(|test| format!("{} ({})", test.label(), test.binary)),
            MOST_CANDIDATES,
        )
    };
    match best_matches(name, &names)[..] {
        [only] => return Ok(ran[only].clone()),
        [] => {}
        ref several => bail!(
            "{name:?} matches several tests: {}\nhelp: give the whole name, and choose the binary with `--lib`, `--test` or `-p`",
            shown(several.iter().map(|&index| &ran[index].1).collect())
        ),
    }
    let mut all = Vec::new();
    for binary in lab.binaries().iter().filter(|binary| binary.is_listable()) {
        let whole = Scenario::new([TestId::whole(&binary.id)], Vec::new());
        all.extend(
            lab.run(&whole, Purpose::List)?.results.into_keys().filter(|one| one.name.is_some()),
        );
    }
    if all.iter().any(|test| test.label().contains(name)) {
        bail!(
            "{name:?} matches only tests that did not run\nhelp: for an ignored test, add `-- --ignored`"
        );
    }
    let distance = |test: &TestId| {
        let last = test.label().rsplit("::").next().unwrap_or_default();
        strsim::levenshtein(name, last).min(strsim::levenshtein(name, test.label()))
    };
    all.sort_by_cached_key(distance);
    match shown(all.iter().take(MOST_CANDIDATES / 2).collect()).as_str() {
        "" => bail!("{name:?} matches no test"),
        nearest => bail!("{name:?} matches no test; the nearest are {nearest}"),
    }
}

/// The indexes of the `names` that are `wanted`, or else end with it, or else hold it.
fn best_matches(wanted: &str, names: &[&str]) -> Vec<usize> {
    let end = format!("::{wanted}");
    let rank = |name: &str| {
        [name == wanted, name.ends_with(&end), name.contains(wanted)].iter().position(|&is| is)
    };
    let best = names.iter().filter_map(|name| rank(name)).min();
    (0..names.len()).filter(|&index| best.is_some() && rank(names[index]) == best).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_whole_name_outranks_a_last_part_and_that_any_part() {
        let names = ["wait", "io::wait", "io::wait_long", "net::send", "fs::send"];
        for (wanted, expected) in
            [("wait", &[0][..]), ("wait_long", &[2]), ("send", &[3, 4]), ("long", &[2]), ("x", &[])]
        {
            assert_eq!(super::best_matches(wanted, &names), expected, "{wanted}");
        }
    }
}
