//! The searches. Each proposes scenarios to the lab, and words the causes that it confirms.
//!
//! A search only reads the ordinary run, and returns plain data. Whatever stops it becomes one of
//! its errors, so the ordinary run always gets its report.

mod flaky;
mod portable;
mod races;
mod replay;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::{Result, anyhow};
use testmain::process::interrupted;
use treeguard::text::counted;

use self::flaky::why;
pub(crate) use self::replay::replay;
use crate::cli::Options;
use crate::evidence::{Run, Searched};
use crate::lab::{Lab, OutOfTime};
use crate::levels::SearchKind;
use crate::project::{Driver, Project};
use crate::settings::DEFAULT_MARGIN;

const DEFAULT_ROUNDS: u32 = 10;
const TIME_LIMIT: &str = "the time limit";

/// How hard the searches for flaky tests try.
#[derive(Clone, Copy)]
struct Effort {
    rounds: u32,
    seed: u64,
    /// The longest that a thread is held.
    margin: Duration,
}

/// Whether a test that [is slow](crate::lab::Binary::is_slow) takes part in this round: the first three of each ten.
fn has_slow_tests(round: u32) -> bool {
    round % DEFAULT_ROUNDS < 3
}

/// Refuses a driver that the searches in `options` cannot work with, and sets the ordinary run up for them.
pub(crate) fn prepare(project: &mut Project, options: &Options) -> Result<()> {
    let steers = options.flaky || options.why.is_some() || options.replay.is_some();
    if steers {
        flaky::prepare(project)?;
        project.settings.levels.searches.push(SearchKind::Flaky);
    }
    // Under nextest no two tests share a process, so only the causes inside one are looked for.
    if options.races || steers && project.cargo().is_some_and(|cargo| cargo.nextest.is_none()) {
        races::prepare(project)?;
        project.settings.levels.searches.push(SearchKind::Races);
    }
    if let (Some(name), Driver::Cargo(cargo)) = (&options.why, &mut project.driver) {
        cargo.args.add_flag(why::filter(name)?);
        if cargo.nextest.is_some() && !cargo.args.has("--no-tests") {
            cargo.args.add_flag("--no-tests=pass");
        }
    }
    if options.portable {
        portable::prepare(project)?;
        project.settings.levels.searches.push(SearchKind::Portable);
    }
    Ok(())
}

/// Makes each search that was asked for, after the ordinary `run`.
pub(crate) fn all(project: &Project, options: &Options, run: &Run) -> Searched {
    let mut searched = Searched::default();
    let kinds = &project.settings.levels.searches;
    let (Some(cargo), false) = (project.cargo(), kinds.is_empty()) else {
        return searched;
    };
    let limit = options.time_limit.or(options.why.as_ref().map(|_| why::TIME_LIMIT));
    let mut lab = Lab::after(project, cargo, run, limit);
    if let Some(Ok(filter)) = options.why.as_deref().map(why::filter) {
        lab.forget_filter(filter);
    }
    for &kind in kinds.iter().filter(|&&kind| options.why.is_none() || kind != SearchKind::Races) {
        let (option, before) = (option_for(kind, options), searched.left_out.len());
        // The panic's own message has been printed by then.
        let result =
            catch_unwind(AssertUnwindSafe(|| one(kind, &lab, options, run, &mut searched)))
                .unwrap_or_else(|_| Err(anyhow!("the search panicked")));
        searched.left_out.iter_mut().skip(before).for_each(|one| one.search = option);
        searched.interrupt = interrupted();
        let error = match result {
            _ if searched.interrupt.is_some() => {
                "was interrupted before it had checked every test".to_owned()
            }
            Ok(()) => continue,
            Err(error) => {
                let is_out_of_time = error.is::<OutOfTime>();
                if is_out_of_time && let Some(limit) = limit {
                    searched.notes.retain(|earlier| !earlier.starts_with(TIME_LIMIT));
                    searched.notes.push(on_time_limit(&lab, limit));
                }
                // Each experiment of the other searches counts by itself, in either half of `--flaky`.
                let is_first_half = kind == SearchKind::Flaky
                    && options.flaky
                    && kinds.contains(&SearchKind::Races);
                if is_out_of_time
                    && kind != SearchKind::Portable
                    && (lab.experiments() > 0 || is_first_half)
                {
                    continue;
                }
                format!("could not check the tests: {error:#}")
            }
        };
        searched.errors.push(format!("`{option}` {error}"));
    }
    // Both halves of `--flaky` may leave a test out for one reason, or one for the other's fault.
    let inside =
        searched.warnings.iter().filter(|one| one.lint.search() == Some(SearchKind::Flaky));
    let reported: HashSet<_> = inside.filter_map(|one| one.origins[0].test_id()).collect();
    let mut seen = HashSet::new();
    searched.left_out.retain(|one| {
        let is_reported = |test: &str| reported.contains(&(Some(&*one.binary), test));
        let is_explained = one.search != SearchKind::Portable.option()
            && one.test.as_deref().is_some_and(is_reported);
        !is_explained && seen.insert(one.clone())
    });
    searched.errors.dedup();
    searched
}

fn one(
    kind: SearchKind,
    lab: &Lab<'_>,
    options: &Options,
    run: &Run,
    searched: &mut Searched,
) -> Result<()> {
    let effort = Effort {
        rounds: options.rounds.unwrap_or(DEFAULT_ROUNDS),
        seed: options.seed.unwrap_or(0),
        margin: options.margin.or(lab.project().settings.margin).unwrap_or(DEFAULT_MARGIN),
    };
    match (kind, &options.why) {
        _ if interrupted().is_some() => Ok(()),
        (SearchKind::Flaky, Some(name)) => {
            let longest = options.margin.unwrap_or(why::LONGEST_HOLD.max(effort.margin));
            let effort = Effort { margin: effort.margin.min(DEFAULT_MARGIN), ..effort };
            why::search(lab, name, (effort, longest), run, searched)
        }
        (SearchKind::Flaky, None) if lab.cargo().nextest.is_none() => {
            // The search for races comes next, and needs time too.
            lab.in_half_the_time(|| flaky::search(lab, effort, run, searched))
        }
        (SearchKind::Flaky, None) => flaky::search(lab, effort, run, searched),
        (SearchKind::Races, _) => races::search(lab, effort, options.races, run, searched),
        (SearchKind::Portable, _) => portable::search(lab, run, searched),
    }
}

/// The option with which the user asked for the search of this `kind`.
fn option_for(kind: SearchKind, options: &Options) -> &'static str {
    match kind {
        SearchKind::Portable => kind.option(),
        _ if options.why.is_some() => "--why",
        _ if options.flaky => SearchKind::Flaky.option(),
        _ => kind.option(),
    }
}

fn on_time_limit(lab: &Lab<'_>, limit: Duration) -> String {
    format!(
        "{TIME_LIMIT} of {} s ended the search after {}; the less likely ones were not tried",
        limit.as_secs_f64(),
        counted(lab.experiments(), "experiment", "experiments")
    )
}
