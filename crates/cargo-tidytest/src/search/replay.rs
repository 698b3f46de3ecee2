//! `--replay`: runs the scenario of a token once, and shows the tests' own output.

use std::io::Write;

use anyhow::{Context, Result, bail};
use testmain::Status;
use testmain::process::interrupted;
use tidytest_trace::Visit;
use treeguard::text::listed;

use super::flaky::text_at;
use crate::lab::{
    Binary, Experiments, Harness, Lab, Outcome, Purpose, Scenario, TestId, TestResult, Traced,
    token,
};
use crate::messages;
use crate::project::Project;

const MOST_NAMES: usize = 5;
/// How often a test is run to bring it to its hold. It may come there only on some runs.
const MOST_ATTEMPTS: usize = 10;

/// Runs the tests that the arguments name under the conditions of `token`.
pub(crate) fn replay(project: &Project, token: &str) -> Result<Status> {
    // An interrupt is no error.
    run(project, token).or_else(|error| interrupted().map(Status::Signalled).ok_or(error))
}

fn run(project: &Project, token: &str) -> Result<Status> {
    let (token, cargo) = (token::read(token)?, project.cargo().context("it needs cargo")?);
    if project.settings.no_trace {
        bail!("nothing can be replayed without tracing, and `trace = false` turned it off");
    }
    let lab = Lab::without_run(project, cargo)?;
    let mut names = cargo.args.harness_args().filters().to_vec();
    names.sort();
    // Several members may have a target of one name.
    let scenario_of = |binary: &Binary| {
        let tests: Vec<_> =
            names.iter().map(|name| TestId::whole(&binary.id).sibling(name)).collect();
        token.scenario(&tests, &token::profile(&cargo.workspace, binary))
    };
    let found = lab.binaries().iter().find_map(|binary| Some((binary, scenario_of(binary)?)));
    let (binary, mut scenario) = found.context(
        "the token is from another build: its binary, its tests, its profile or the version of cargo tidytest differs\n\
         help: search again for a new one",
    )?;
    if binary.harness == Harness::Libtest {
        lab.find_lines(binary)?;
    } else if binary.harness == Harness::Rustdoc {
        scenario = with_moved_doctest(&lab, &scenario)?.unwrap_or(scenario);
    }
    let mut outcome = lab.run(&scenario, Purpose::Replay)?;
    for _ in 1..MOST_ATTEMPTS {
        if scenario.hold().is_none() || !outcome.held.is_empty() || outcome.failures().count() > 0 {
            break;
        }
        outcome = lab.run(&with_moved_hold(&lab, &scenario, token.held_line)?, Purpose::Replay)?;
    }
    drop(lab);
    // As with any other message, a closed pipe is no error.
    let _ = std::io::stderr().write_all(outcome.output[1].as_bytes());
    let _ = std::io::stdout().write_all(outcome.output[0].as_bytes());
    conclude(&scenario, &outcome)
}

/// `scenario`, for the nearest doctest of the same item. Its name has a line, which an edit may move.
fn with_moved_doctest(lab: &Lab<'_>, scenario: &Scenario) -> Result<Option<Scenario>> {
    fn parts(test: &TestId) -> Option<(&str, u32)> {
        let (item, line) = test.label().rsplit_once(" (line ")?;
        Some((item, line.strip_suffix(')')?.parse().ok()?))
    }
    let Some((item, line)) = parts(&scenario.tests[0]) else { return Ok(None) };
    let filter = scenario.tests[0].sibling(item.trim_end_matches(" -"));
    let all = lab.run(&Scenario::new([filter], Vec::new()), Purpose::Check)?.results;
    let distance =
        |test: &TestId| parts(test).filter(|own| own.0 == item).map(|own| own.1.abs_diff(line));
    let nearest = all.keys().filter_map(|test| Some((distance(test)?, test))).min();
    Ok(nearest.map(|(_, test)| {
        let moved = scenario.only([test]);
        match scenario.hold() {
            Some(hold) => {
                moved.with_suspects(&[Traced::Hold(test.label().into(), hold.clone()).into()])
            }
            None => moved,
        }
    }))
}

/// `scenario`, with its hold at the line that has this `fingerprint`. A new build moves every point.
fn with_moved_hold(lab: &Lab<'_>, scenario: &Scenario, fingerprint: u16) -> Result<Scenario> {
    let (test, Some(hold)) = (&scenario.tests[0], scenario.hold()) else {
        return Ok(scenario.clone());
    };
    let outcome =
        lab.run(&scenario.with_suspects(&[]).with(Traced::LibraryLines), Purpose::Explain)?;
    let mut locator = lab.locator();
    let is_same = |visit: &&Visit| {
        (&visit.point.thread, visit.point.moment) == (&hold.point.thread, hold.point.moment)
            && token::fingerprint(&text_at(&outcome, test, visit, &mut locator)) == fingerprint
    };
    let same = outcome.visits(test).iter().filter(is_same);
    let mut hold = hold.clone();
    if let Some(visit) = same.min_by_key(|visit| visit.point != hold.point) {
        hold.point = visit.point.clone();
    }
    Ok(scenario.with_suspects(&[Traced::Hold(test.label().into(), hold).into()]))
}

fn conclude(scenario: &Scenario, outcome: &Outcome) -> Result<Status> {
    let with = |result| {
        let tests = scenario.tests.iter().filter(|test| outcome.result(test) == result);
        listed(tests.map(TestId::label), MOST_NAMES)
    };
    let (hung, not_run) = (with(TestResult::Hung), with(TestResult::NotRun));
    for test in outcome.failures() {
        if let Some(refused) = outcome.refusals(test).next() {
            messages::note(&format!("{} may have failed since {refused}", test.label()));
        }
    }
    if !hung.is_empty() {
        messages::error(&format!("these tests hung, and were killed: {hung}"));
        return Ok(Status::FAILED);
    }
    if scenario.tests.iter().any(|test| outcome.result(test).is_failure()) {
        // A test that ends the process with 0 has not passed.
        return Ok(outcome.status.and_fail());
    }
    if !not_run.is_empty() {
        bail!("the token is from another build: this one did not run {not_run}");
    }
    if let Some(refused) = outcome.accesses.iter().find_map(|access| access.refused()) {
        bail!("{}", refused.after_pass());
    }
    messages::note(match (scenario.plan(), scenario.hold()) {
        (Some(_), _) => {
            "this schedule passes; an edit can shift its steps, so run `--races` again to be sure"
        }
        (_, Some(_)) if outcome.held.is_empty() => {
            "the test passes, but no longer comes to the line at which it was held; run `--why` on it to be sure"
        }
        _ => {
            "this replay passes; an edit can shift what it forces, so run `--why` on the test to be sure"
        }
    });
    Ok(outcome.status)
}
