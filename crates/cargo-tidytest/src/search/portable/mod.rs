//! `--portable`: tests what the package ships, under a packager's conditions.
//!
//! | module | job |
//! | --- | --- |
//! | `conditions` | how a packager's build differs |
//! | `failures` | which tests passed, and the cause of each that failed |
//! | `explain` | the words for a cause |
//! | `needs` | the two lints that need no failure |

mod conditions;
mod explain;
mod failures;
mod needs;

use anyhow::{Result, bail};
use treeguard::text::{counted, listed};

use self::explain::Explainer;
use self::failures::Search;
use crate::evidence::{Run, Searched};
use crate::lab::{
    Condition, Experiments, Lab, Narrowed, Package, Purpose, Scenario, TestId, TestResult, narrow,
    run_all,
};
use crate::levels::SearchKind;
use crate::project::{Driver, Project};

/// Refuses a driver that has no package, and makes the ordinary run go on after a failure.
pub(super) fn prepare(project: &mut Project) -> Result<()> {
    let Driver::Cargo(cargo) = &mut project.driver else {
        bail!("`--portable` tests a Cargo package, and cannot be used with `exec`")
    };
    cargo.args.go_on_after_failure();
    Ok(())
}

/// Finds what passes in the ordinary `run`, and fails for a packager.
pub(super) fn search(lab: &Lab<'_>, run: &Run, searched: &mut Searched) -> Result<()> {
    if run.scope.runs_no_test {
        bail!("no test ran");
    }
    let package = lab.package()?;
    let mut conditions = conditions::all(lab.project(), lab.cargo(), &package, run.has_tracer);
    let found_before = searched.warnings.len();
    let builds_as_it_ships = lift_what_breaks_the_build(lab, &package, &mut conditions, searched)?;

    let mut scenarios = Vec::new();
    for binary in lab.binaries() {
        let target = lab.cargo().workspace.binaries.with_id(&binary.id);
        if target.is_some_and(|target| !package.ships_target(target.source())) {
            searched.leave_out(
                SearchKind::Portable,
                &binary.id,
                None,
                "the package does not ship them",
            );
        } else {
            scenarios.push(Scenario::new([TestId::whole(&binary.id)], conditions.clone()));
        }
    }
    let surveys = run_all(lab, scenarios, Purpose::Survey, |_, _| true)?;
    let mut search = Search { lab, explainer: Explainer::new(lab, &surveys), searched, tried: 0 };
    let failed = search.sort(run, &surveys, builds_as_it_ships);
    search.find_causes(failed, &conditions)?;
    let Search { mut explainer, tried, .. } = search;
    let is_clean = searched.warnings.len() == found_before;
    searched.warnings.extend(needs::find(&mut explainer, &surveys));

    if tried == 0 && is_clean {
        match searched.first_reason(SearchKind::Portable) {
            Some(reason) => bail!("every test was left out; {reason}"),
            None => bail!("no test was chosen"),
        }
    }
    let untraced = lab.binaries().iter().filter(|binary| !binary.is_traced);
    let untraced = listed(untraced.map(|binary| &binary.id), 1);
    if !untraced.is_empty() {
        searched.notes.push(format!(
            "{untraced} ran untraced, so read-only sources, a missing network, `home-read` and `program` \
             were not checked there, and files outside the copy were not protected"
        ));
    }
    if is_clean && searched.errors.is_empty() {
        searched.notes.push(format!(
            "tried {}; no test fails only under a packager's conditions",
            counted(tried, "test", "tests")
        ));
    }
    Ok(())
}

/// Reports each of `conditions` under which the tests cannot be built, and takes it from those. It
/// tells whether there was none.
fn lift_what_breaks_the_build(
    lab: &Lab<'_>,
    package: &Package,
    conditions: &mut Vec<Condition>,
    searched: &mut Searched,
) -> Result<bool> {
    let (build, count) = (TestId::build(), conditions.len());
    loop {
        let of_build =
            conditions.iter().filter(|condition| matches!(condition, Condition::Build(_)));
        let scenario = Scenario::new([build.clone()], of_build.cloned().collect());
        let outcome = lab.run(&scenario, Purpose::Check)?;
        if outcome.result(&build) == TestResult::Passed {
            return Ok(conditions.len() == count);
        }
        let Narrowed::Cause(cause) = narrow(lab, &build, &scenario, &[])? else {
            bail!(
                "a copy of the package cannot be built, even with all the checkout's files:\n{}",
                outcome.output[1]
            );
        };
        let first = cause.scenario.suspects().remove(0);
        searched.warnings.extend(Explainer::new(lab, &[]).build_warnings(package, &first));
        conditions.retain(|condition| *condition != first);
    }
}
