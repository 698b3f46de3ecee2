//! `--portable`: tests the package that Cargo makes, under a packager's conditions.
//!
//! | module | job |
//! | --- | --- |
//! | `conditions` | how a packager's build differs |
//! | `profiles` | whether a debug build needs a run of its own |
//! | `build`, `features` | what keeps the tests from being built |
//! | `results` | which tests passed, and which cannot be judged |
//! | `failures` | the cause of each that failed |
//! | `reasons`, `explain` | the words for a cause |
//! | `needs` | the two lints that need no failure |

mod build;
mod conditions;
mod explain;
mod failures;
mod features;
mod needs;
mod profiles;
mod reasons;
mod results;

use anyhow::{Result, bail};
use treeguard::text::{self, counted, listed};

use self::explain::Explainer;
use self::profiles::Mentions;
use self::results::Results;
use crate::evidence::{Run, Searched};
use crate::lab::{Build, Condition, Lab, Outcome, Package, Purpose, Scenario, TestId, run_all};
use crate::levels::SearchKind;
use crate::paths::{relative_to, time_of_writing};
use crate::project::{Driver, Project};

/// The most tests of one binary that are named on a command line.
const MOST_NAMED: usize = 1000;

/// One thing that a packager builds, with all that the search knows of it.
#[derive(Clone, Copy)]
struct Subject<'s, 'p> {
    lab: &'s Lab<'p>,
    run: &'s Run,
    package: &'s Package,
    /// Its index among the package's units.
    unit: usize,
    mentions: Mentions,
}

/// What the search has tried so far.
#[derive(Default)]
struct Tally {
    /// The tests that passed or got a cause.
    tests: usize,
    /// Whether a binary was left out because no packager gets it.
    has_unshipped_tests: bool,
    feature_sets: usize,
    surveys: Vec<(Scenario, Outcome)>,
}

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
    check_unchanged(lab, &package, run)?;
    let (found_before, mut tally) = (searched.warnings.len(), Tally::default());
    let mentions = Mentions::find(lab, &package);
    for unit in 0..package.units.len() {
        search_unit(Subject { lab, run, package: &package, unit, mentions }, &mut tally, searched)?;
    }
    let is_clean = searched.warnings.len() == found_before;
    searched.warnings.extend(needs::find(lab, &tally.surveys));

    if tally.tests == 0 && is_clean {
        let reason = searched.first_reason(SearchKind::Portable);
        match reason {
            _ if tally.has_unshipped_tests
                && searched.left_out.iter().all(results::is_unshipped) => {}
            Some(reason) => bail!("every test was left out; {reason}"),
            None => bail!("no test was chosen"),
        }
    }
    if conditions::would_stay_root(lab) {
        searched.notes.push(
            "`privilege` was not checked, since the tests ask whether they are root, and no user namespace can be made here".to_owned(),
        );
    }
    let unpackaged = listed(package.unpackaged(&lab.cargo().workspace), 3);
    if !unpackaged.is_empty() {
        searched.notes.push(format!(
            "tested {unpackaged} in the repository, since Cargo packages nothing that needs an unpublished member, or a dependency with no version"
        ));
    }
    let untraced = lab.binaries().iter().filter(|binary| !binary.is_traced);
    let untraced = listed(untraced.map(|binary| &binary.id), 1);
    if !untraced.is_empty() {
        searched.notes.push(format!(
            "{untraced} ran untraced, so read-only sources, a missing network, `home-read` and `program` \
             were not checked there, and files outside the copy were not protected"
        ));
    }
    let mut tried = counted(tally.tests, "test", "tests");
    if tally.feature_sets > 0 {
        tried += &format!(" and {}", counted(tally.feature_sets, "feature set", "feature sets"));
    }
    if is_clean && searched.errors.is_empty() {
        searched
            .notes
            .push(format!("tried {tried}; no test fails only under a packager's conditions"));
    } else if tally.feature_sets > 0 {
        searched.notes.push(format!("tried {tried}"));
    }
    Ok(())
}

fn search_unit(subject: Subject<'_, '_>, tally: &mut Tally, searched: &mut Searched) -> Result<()> {
    let Subject { lab, package, unit, mentions, .. } = subject;
    let (workspace, mut conditions) = (&lab.cargo().workspace, conditions::all(subject));
    let mut tests = Vec::new();
    for id in lab.binaries().iter().map(|binary| &binary.id) {
        if package.unit_of(workspace, id) != Some(unit) {
            continue;
        } else if package.ships_binary(workspace, id) {
            tests.push(TestId::whole(id));
        } else {
            searched.leave_out(SearchKind::Portable, id, None, results::UNSHIPPED);
            tally.has_unshipped_tests = true;
        }
    }
    if tests.is_empty() && lab.cargo().args.target_selection().next().is_some() {
        return Ok(());
    }

    let (count, first) = (conditions.len(), tally.surveys.len());
    let mut failed_builds = build::lift_what_breaks_it(subject, &mut conditions, searched)?;
    let has_all_conditions = conditions.len() == count;
    let (Results { passed, mut absent, .. }, explained) =
        try_tests(subject, &tests, (&conditions, has_all_conditions), tally, searched)?;
    tally.tests += passed.len() + explained;

    // Debian tests a debug build, which may have other code and more tests.
    let mut debug = conditions.clone();
    debug.retain(|one| !matches!(one, Condition::Build(Build::Release | Build::RealRelease)));
    if debug != conditions && (mentions.checks || mentions.name || !absent.is_empty()) {
        if failed_builds.is_empty() {
            failed_builds = build::lift_what_breaks_it(subject, &mut debug, searched)?;
        }
        let has_all_conditions = debug.len() + 1 == count;
        // A test counts as portable only if it passes here too.
        for test in &passed {
            searched
                .portable
                .remove(&(test.binary.to_string(), test.name.as_deref().map(str::to_owned)));
        }
        let again = [&passed[..], &absent].concat();
        let (results, _) =
            try_tests(subject, &again, (&debug, has_all_conditions), tally, searched)?;
        tally.tests += absent.len().saturating_sub(results.absent.len());
        absent = results.absent;
    }
    for test in absent {
        results::leave_out(searched, &test, "it ran in the checkout, but not in the package");
    }

    if failed_builds.is_empty() {
        tally.feature_sets += features::check(subject, &conditions, searched)?;
    } else {
        let unbuilt = tally.surveys[first..].iter().map(|run| &run.1).filter(|one| one.is_unbuilt);
        searched.warnings.extend(build::explain(subject, failed_builds.iter().chain(unbuilt)));
    }
    Ok(())
}

/// Runs `tests` under `conditions`, and reports the cause of each failure. It gives their results, and the
/// number that got a cause.
fn try_tests(
    subject: Subject<'_, '_>,
    tests: &[TestId],
    (conditions, are_all): (&[Condition], bool),
    tally: &mut Tally,
    searched: &mut Searched,
) -> Result<(Results, usize)> {
    let mut scenarios = Scenario::covering(tests, conditions);
    for scenario in scenarios.iter_mut().filter(|one| one.tests.len() > MOST_NAMED) {
        scenario.tests = vec![TestId::whole(scenario.binary())];
    }
    let surveys = run_all(subject.lab, scenarios.clone(), Purpose::Survey, |_, _| true)?;
    let results = Results::of(subject.run, &surveys, are_all, searched);
    let explainer = Explainer::new(subject, &surveys);
    let explained = failures::report(explainer, &scenarios, results.failed.clone(), searched)?;
    tally.surveys.extend(surveys);
    Ok((results, explained))
}

/// Fails if the user has edited a source since the ordinary `run`, since the edit would pass for a cause.
fn check_unchanged(lab: &Lab<'_>, package: &Package, run: &Run) -> Result<()> {
    let workspace = &lab.cargo().workspace;
    let started = run.launches.values().map(|launch| launch.started).min();
    for file in package.files(workspace) {
        let is_source =
            file.extension().is_some_and(|end| end == "rs") || file.ends_with("Cargo.toml");
        // A time in the future is that of another machine's clock.
        let is_recent =
            |time: std::time::SystemTime| Some(time) > started && time.elapsed().is_ok();
        let is_by_tests = run.trace.authors.contains_key(file.as_os_str());
        if is_source && !is_by_tests && time_of_writing(&file).flatten().is_some_and(is_recent) {
            let file = text::path(&relative_to(&workspace.root, &file));
            bail!("{file} was changed during the search\nhelp: search again");
        }
    }
    Ok(())
}
