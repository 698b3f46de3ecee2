//! `--races`: forces schedules on the tests of each binary, to find those that break each other.
//!
//! | module | job |
//! | --- | --- |
//! | `rounds`, `interruptions` | which schedules to try |
//! | `suite` | those rounds on one binary, and the failures in them |
//! | `fairness` | whether a failure needs a longer pause than a real machine makes |
//! | `explain` | the words for a cause |

mod explain;
mod fairness;
mod interruptions;
mod rounds;
mod suite;

use anyhow::{Result, bail, ensure};
use testmain::process::interrupted;

use self::suite::Suite;
use super::Effort;
use crate::evidence::{Run, Searched};
use crate::lab::{Binary, Harness, Lab, OutOfTime, TestId};
use crate::levels::SearchKind;
use crate::project::{Driver, Project};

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

/// Looks for the tests of `binary` that break `victim`, and gives the number that were tried.
pub(super) fn with_partners(
    lab: &Lab<'_>,
    binary: &Binary,
    victim: &TestId,
    effort: Effort,
    run: &Run,
    searched: &mut Searched,
) -> Result<usize> {
    if !binary.is_listable() {
        return Ok(0);
    }
    Ok(Suite::search(lab, binary, Some(victim), effort, run, searched)?.saturating_sub(1))
}

/// Searches each binary of the ordinary `run`. A binary that cannot be searched hides no other.
///
/// Unless it `is_alone`, the tests that it leaves out have been searched for other causes.
pub(super) fn search(
    lab: &Lab<'_>,
    effort: Effort,
    is_alone: bool,
    run: &Run,
    searched: &mut Searched,
) -> Result<()> {
    ensure!(!run.scope.runs_no_test, "no test ran");
    ensure!(run.has_tracer, "no schedule can be forced without tracing");
    let (Effort { rounds, seed, .. }, before) = (effort, searched.warnings.len());
    let (mut tried, mut lone) = (0, 0);
    for binary in lab.binaries().iter().filter(|binary| binary.harness != Harness::Rustdoc) {
        let mut leave_out =
            |reason: &str| searched.leave_out(SearchKind::Races, &binary.id, None, reason);
        if !binary.is_traceable {
            leave_out("they cannot be searched without tracing");
        } else if binary.harness != Harness::Libtest {
            leave_out("their harness is not libtest");
        } else {
            match Suite::search(lab, binary, None, effort, run, searched) {
                Ok(1) => lone += 1,
                Ok(count) => tried += count,
                Err(error) if interrupted().is_some() || error.is::<OutOfTime>() => {
                    return Err(error);
                }
                Err(error) => searched.errors.push(format!(
                    "`{}` could not check {}: {error:#}",
                    if is_alone { "--races" } else { "--flaky" },
                    binary.id
                )),
            }
        }
    }
    // A binary with only one test has no race, so that alone is a clean result.
    if tried == 0 && searched.errors.is_empty() && is_alone {
        match searched.first_reason(SearchKind::Races) {
            Some(reason) => bail!("every test that has a partner was left out; {reason}"),
            None => ensure!(lone > 0, "no test of a libtest binary was chosen"),
        }
    }
    if tried == 0 && !is_alone {
        return Ok(());
    } else if run.scope.is_serial {
        searched
            .notes
            .push("the project runs one test at a time, so only orders were tried".to_owned());
    }
    let result = match (tried, searched.warnings.len() == before && searched.errors.is_empty()) {
        (0, true) => "; no binary has two tests that could break each other",
        (_, true) => "; no test broke another, which does not prove that none can",
        (_, false) => "",
    };
    searched
        .notes
        .push(format!("tried {tried} tests in {rounds} rounds, with seed {seed}{result}"));
    Ok(())
}
