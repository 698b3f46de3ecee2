//! `--portable`: tests what the package ships, under a packager's conditions.
//!
//! | module | job |
//! | --- | --- |
//! | `conditions` | how a packager's build differs |
//! | `shipped`, `manifest`, `mirror`, `copy`, `build_dir` | the copy and its build |
//! | `packager` | one run of it |
//! | `causes` | which condition breaks which tests |
//! | `explain`, `needs` | the warnings |

mod build_dir;
mod causes;
mod conditions;
mod copy;
mod explain;
mod manifest;
mod mirror;
mod needs;
mod packager;
mod shipped;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use treeguard::text::listed;

use self::conditions::Condition;
use self::copy::Copy;
use self::explain::Explainer;
use self::packager::{Packager, Test, failures, was_built};
use crate::cli::Options;
use crate::evidence::{Origin, Run};
use crate::messages;
use crate::project::{Driver, Project};

const MOST_NAMES: usize = 5;
const LOG_LINES: usize = 30;

/// Refuses a driver that has no package, and makes the plain run go on after a failure.
pub(crate) fn prepare(project: &mut Project) -> Result<()> {
    let Driver::Cargo(cargo) = &mut project.driver else {
        bail!("`--portable` tests a Cargo package, and cannot be used with `exec`")
    };
    if !cargo.args.has("--fail-fast") && !cargo.args.has("--max-fail") {
        cargo.args.add_flag("--no-fail-fast");
    }
    Ok(())
}

/// Adds to the `plain` run what fails only for a packager.
pub(crate) fn search(project: &Project, options: &Options, plain: &mut Run) -> Result<()> {
    let Some(cargo) = project.cargo().filter(|cargo| !cargo.runs_no_test()) else { return Ok(()) };
    let progress = messages::progress("Packaging", 1);
    progress.set_message("a copy, under a packager's conditions");
    let (copy, build_dir) = (Copy::new(project, cargo, plain)?, build_dir::prepare(cargo, plain)?);
    let mut packager =
        Packager { project, cargo, copy, build_dir, has_tracer: plain.has_tracer, progress };
    let mut conditions = Condition::all(project, plain.has_tracer);
    let (run, break_the_build) = first_run(&packager, &mut conditions)?;

    let explainer = Explainer { packager: &packager, run: &run };
    let clues = explainer.clues();
    plain
        .proved
        .extend(break_the_build.into_iter().flat_map(|cause| explainer.build_warnings(cause)));
    plain.proved.extend(needs::find(&explainer));
    let origin = |(binary, test): &Test| {
        explainer.in_checkout(&Origin {
            binary: Some(binary.clone()),
            test: test.clone(),
            ..Origin::default()
        })
    };
    let failed: BTreeSet<_> =
        failures(&run).into_iter().filter(|test| !plain.has_failed(&origin(test))).collect();

    packager.copy.wanted = BTreeSet::from_iter(clues.iter().filter_map(|clue| clue.wanted.clone()))
        .into_iter()
        .collect();
    let mut unexplained = failed.clone();
    if !failed.is_empty() {
        let control = packager.run(&[], Some(&failed))?;
        let proved =
            if was_built(&control) { &failed - &failures(&control) } else { BTreeSet::new() };
        let explainer = Explainer { packager: &packager, run: &run };
        for (cause, mut tests) in
            causes::sort(proved, &conditions, &mut |tests, some| packager.failing(tests, some))?
        {
            // A second control, since a flaky test may have passed the first by chance.
            tests = &tests - &packager.failing(&tests, &[])?;
            plain.proved.extend(explainer.warnings(&cause, &tests, &clues));
            unexplained = &unexplained - &tests;
        }
    }

    if !unexplained.is_empty() {
        let names = unexplained.iter().map(|(binary, test)| test.as_ref().unwrap_or(binary));
        let names = listed(names, if options.verbose { usize::MAX } else { MOST_NAMES });
        plain.search_notes.push(format!("these failed in the copy, but no condition is the cause; they may be flaky, or need the checkout's own path: {names}"));
    }
    if !plain.has_tracer {
        plain.search_notes.push("untraced, read-only sources, a missing network, `home-read` and `program` were not checked".to_owned());
    }
    if failed.is_empty() && plain.proved.iter().all(|warning| warning.proof.is_none()) {
        plain.search_notes.push("no test fails only under a packager's conditions".to_owned());
    }
    Ok(())
}

/// Runs everything. The conditions under which it cannot be built are taken from `conditions`, and given back.
fn first_run(
    packager: &Packager<'_>,
    conditions: &mut Vec<Condition>,
) -> Result<(Run, Vec<Condition>)> {
    let mut run = packager.run(conditions, None)?;
    let (mut suspects, mut lifted) = (Condition::OF_THE_BUILD.into_iter(), Vec::new());
    while !was_built(&run) {
        let Some(suspect) = suspects.next() else {
            let log = String::from_utf8_lossy(&fs_err::read(&packager.copy.log)?).into_owned();
            let errors = log.lines().skip_while(|line| !line.starts_with("error")).take(LOG_LINES);
            bail!(
                "the copy in {} cannot be built:\n{}",
                packager.copy.dir.display(),
                errors.collect::<Vec<_>>().join("\n")
            );
        };
        conditions.retain(|&condition| condition != suspect);
        lifted.push(suspect);
        run = packager.run(conditions, None)?;
    }
    // The last one was needed. Those before it may not have been.
    let mut needed = Vec::from_iter(lifted.pop());
    for suspect in lifted {
        let with_it = packager.run(&[conditions, &[suspect][..]].concat(), None)?;
        if was_built(&with_it) {
            conditions.push(suspect);
            run = with_it;
        } else {
            needed.push(suspect);
        }
    }
    Ok((run, needed))
}
