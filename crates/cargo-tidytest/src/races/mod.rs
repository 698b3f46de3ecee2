//! `--races` and `--replay`: forces schedules on the tests of each binary, to find those that break
//! each other.
//!
//! | module | job |
//! | --- | --- |
//! | `plan`, `token` | a schedule, and its form on the command line |
//! | `rounds` | which schedules to try |
//! | `suite` | one run of one of them |
//! | `search`, `narrow` | from the failures of a round to their smallest causes |
//! | `explain` | the report |

mod explain;
mod narrow;
mod plan;
mod rounds;
mod search;
mod suite;
mod token;

use anyhow::{Context, Result, bail, ensure};
use testmain::Status;
use treeguard::text::listed;

use self::rounds::Rounds;
use self::search::{Search, State};
use self::suite::{Extras, Failure, Suite};
use crate::cli::Options;
use crate::collect::{self, Locator, Request};
use crate::evidence::Run;
use crate::project::{Driver, Project};
use crate::runner::Manner;
use crate::{messages, sys};

const DEFAULT_ROUNDS: u32 = 10;
/// The most tests that wait in one process, unless the machine allows fewer threads.
const MOST_THREADS: usize = 2048;
const MOST_NAMES: usize = 5;

/// Refuses a driver that has nothing to force, and makes the plain run take one test at a time.
pub(crate) fn prepare(project: &mut Project) -> Result<()> {
    match &mut project.driver {
        Driver::Command(..) => bail!(
            "schedules can be forced only on the binaries of `cargo test`, and not under `exec`"
        ),
        Driver::Cargo(cargo) if cargo.nextest.is_some() => bail!(
            "nextest runs each test in a process of its own, so there is no schedule to force\nhelp: leave out `nextest run`"
        ),
        Driver::Cargo(cargo) => cargo.args.run_all_and_leave_threads_open(),
    }
    Ok(())
}

/// Searches each binary of the plain `run`, and adds what it finds to that.
pub(crate) fn search(project: &Project, options: &Options, run: &mut Run) -> Result<()> {
    let Some(cargo) = project.cargo() else { return Ok(()) };
    let (count, seed) = (options.rounds.unwrap_or(DEFAULT_ROUNDS), options.seed.unwrap_or(0));
    let mut locator = Locator::new(project, &run.areas, &cargo.workspace.binaries);
    let mut launches: Vec<_> =
        run.launches.values().filter(|launch| launch.invocation.is_some()).collect();
    launches.sort_by_key(|launch| launch.started);
    let (untraced, launches): (Vec<_>, Vec<_>) = launches
        .into_iter()
        .partition(|launch| launch.untraced.is_some() || !launch.denied.is_empty());
    let (mut tried, mut left_out, mut unexplained) = (0, Vec::new(), Vec::new());
    let progress = messages::progress("Forcing", launches.len() as u64 * u64::from(count));
    for launch in &launches {
        let Some(results) =
            run.tests.get(&launch.binary).filter(|results| results.started.len() > 1)
        else {
            progress.inc(count.into());
            continue;
        };
        progress.set_message(treeguard::text::printable(&launch.name()));
        let suite = &Suite::new(
            project,
            launch,
            results.started.iter().cloned().collect(),
            &mut locator,
            None,
        )?;
        let most_threads =
            sys::most_threads().map_or(MOST_THREADS, |most| (most / 4).clamp(4, MOST_THREADS));
        let rounds = Rounds {
            steps: vec![Vec::new(); suite.names.len()],
            seed,
            is_serial: run.scope.is_serial,
            most_threads,
        };
        let report = |finding| {
            explain::warning(suite, &mut locator, finding).map(|warning| run.proved.push(warning))
        };
        let mut search = Search { suite, rounds, report, state: State::default() };
        search
            .start(results.failed.iter().filter_map(|name| suite.names.binary_search(name).ok()))?;
        for round in 0..count {
            search.round(round)?;
            progress.inc(1);
        }
        tried += suite.names.len() - search.state.left_out.len();
        left_out.extend(search.state.left_out.iter().map(|&test| &suite.names[test]).cloned());
        unexplained
            .extend(search.state.unexplained.keys().map(|&test| &suite.names[test]).cloned());
    }
    ensure!(
        untraced.is_empty() || !launches.is_empty(),
        "no schedule can be forced without tracing, and no binary can be traced"
    );
    unexplained.sort();
    let most = if options.verbose { usize::MAX } else { MOST_NAMES };
    let lists = [
        (
            "these are left out, since they fail with no partner too, or must write outside the project",
            left_out,
        ),
        (
            "these failed under some schedule, but no partner makes them fail each time; they may dislike delay",
            unexplained,
        ),
        (
            "these binaries are left out, since they cannot run traced",
            untraced.iter().map(|launch| launch.name()).collect(),
        ),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    run.search_notes.extend(lists.map(|(what, names)| format!("{what}: {}", listed(names, most))));
    if run.scope.is_serial {
        run.search_notes
            .push("the project runs one test at a time, so only orders were tried".to_owned());
    }
    let result = if run.proved.is_empty() {
        "; no test broke another, which does not prove that none can"
    } else {
        ""
    };
    run.search_notes
        .push(format!("tried {tried} tests in {count} rounds, with seed {seed}{result}"));
    Ok(())
}

/// Runs the tests that the arguments name under the schedule of `token`.
pub(crate) fn replay(project: &Project, token: &str) -> Result<Status> {
    let (plan, pauses_in_library) = token::read(token)?;
    let run = collect::run(project, Request { manner: Manner::Skipped, ..Request::default() })?;
    let launches: Vec<_> =
        run.launches.values().filter(|launch| launch.invocation.is_some()).collect();
    let cargo = project.cargo().context("it needs cargo")?;
    let mut names = cargo.args.harness_args().filters().to_vec();
    names.sort();
    // Several members may have a target of one name.
    let launch =
        launches.into_iter().find(|launch| token::is_for(token, &Suite::build(launch, &names)));
    let launch = launch.context("the token is from another build: its binary, its tests, its profile or the version of cargo tidytest differs\nhelp: run `--races` again for a new one")?;
    ensure!(
        plan.tests().len() == names.len() && plan.steps.iter().all(|&test| test < names.len()),
        "{token:?} is no replay token for these tests"
    );
    let mut locator = Locator::new(project, &run.areas, &cargo.workspace.binaries);
    let suite = Suite::new(project, launch, names, &mut locator, Some(pauses_in_library))?;
    let outcome = suite.run(&plan, Extras { shows_output: true, ..Extras::default() })?;

    let hung = outcome.failures.iter().filter(|(_, failure)| *failure == Failure::Hangs);
    let hung: Vec<_> = hung.map(|(test, _)| &suite.names[*test]).collect();
    if !hung.is_empty() {
        messages::error(&format!(
            "these tests hung, and were killed: {}",
            listed(hung, MOST_NAMES)
        ));
        return Ok(Status::FAILED);
    }
    if outcome.trial.status.passed() {
        let is_missing =
            |&(test, _): &(usize, &String)| outcome.steps.iter().all(|step| step.test != test);
        if let Some((_, name)) = suite.names.iter().enumerate().find(is_missing) {
            bail!("the token is from another build: this one did not run {name}");
        }
        messages::note(
            "this schedule passes; an edit can shift its steps, so run `--races` again to be sure",
        );
    }
    Ok(outcome.trial.status)
}
