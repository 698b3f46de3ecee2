//! `--races`: forces schedules on the tests of each binary, to find those that break each other.
//!
//! | module | job |
//! | --- | --- |
//! | `rounds` | which schedules to try |
//! | `suite` | those rounds on one binary, and the failures in them |
//! | `explain` | the words for a cause |

mod explain;
mod rounds;
mod suite;

use anyhow::{Result, bail, ensure};
use testmain::process::interrupted;

use self::suite::Suite;
use crate::cli::Options;
use crate::evidence::{Run, Searched};
use crate::lab::{Harness, Lab};
use crate::levels::SearchKind;
use crate::project::{Driver, Project};

const DEFAULT_ROUNDS: u32 = 10;

/// Refuses a driver that has nothing to force, and makes the ordinary run take one test at a time.
pub(super) fn prepare(project: &mut Project) -> Result<()> {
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

/// Searches each binary of the ordinary `run`. A binary that cannot be searched hides no other.
pub(super) fn search(
    lab: &Lab<'_>,
    options: &Options,
    run: &Run,
    searched: &mut Searched,
) -> Result<()> {
    ensure!(!run.scope.runs_no_test, "no test ran");
    ensure!(run.has_tracer, "no schedule can be forced without tracing");
    let (rounds, seed) = (options.rounds.unwrap_or(DEFAULT_ROUNDS), options.seed.unwrap_or(0));
    let (mut tried, mut lone) = (0, 0);
    for binary in lab.binaries().iter().filter(|binary| binary.harness != Harness::Rustdoc) {
        let mut leave_out =
            |reason: &str| searched.leave_out(SearchKind::Races, &binary.id, None, reason);
        if !binary.is_traceable {
            leave_out("no schedule can be forced without tracing");
        } else if binary.harness != Harness::Libtest {
            leave_out("their harness is not libtest, so no schedule can be forced");
        } else {
            match Suite::search(lab, binary, run, (rounds, seed), searched) {
                Ok(1) => lone += 1,
                Ok(count) => tried += count,
                Err(error) if interrupted().is_some() => return Err(error),
                Err(error) => searched
                    .errors
                    .push(format!("`--races` could not check {}: {error:#}", binary.id)),
            }
        }
    }
    // A binary with only one test has no race, so that alone is a clean result.
    if tried == 0 && searched.errors.is_empty() {
        match searched.first_reason(SearchKind::Races) {
            Some(reason) => bail!("every test that has a partner was left out; {reason}"),
            None => ensure!(lone > 0, "no test of a libtest binary was chosen"),
        }
    }
    if run.scope.is_serial {
        searched
            .notes
            .push("the project runs one test at a time, so only orders were tried".to_owned());
    }
    let result = match (tried, searched.warnings.is_empty() && searched.errors.is_empty()) {
        (0, true) => "; no binary has two tests that could break each other",
        (_, true) => "; no test broke another, which does not prove that none can",
        (_, false) => "",
    };
    searched
        .notes
        .push(format!("tried {tried} tests in {rounds} rounds, with seed {seed}{result}"));
    Ok(())
}
