//! `--replay`: runs the scenario of a token once, and shows the tests' own output.

use std::io::Write;

use anyhow::{Context, Result, bail};
use testmain::Status;
use testmain::process::interrupted;
use treeguard::text::listed;

use crate::lab::{Binary, Experiments, Lab, Outcome, Purpose, Scenario, TestId, TestResult, token};
use crate::messages;
use crate::project::Project;

const MOST_NAMES: usize = 5;

/// Runs the tests that the arguments name under the schedule of `token`.
pub(crate) fn replay(project: &Project, token: &str) -> Result<Status> {
    // An interrupt is no error.
    run(project, token).or_else(|error| interrupted().map(Status::Signalled).ok_or(error))
}

fn run(project: &Project, token: &str) -> Result<Status> {
    let (token, cargo) = (token::read(token)?, project.cargo().context("it needs cargo")?);
    if project.settings.no_trace {
        bail!("no schedule can be forced without tracing, and `trace = false` turned it off");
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
    let (binary, scenario) = found.context(
        "the token is from another build: its binary, its tests, its profile or the version of cargo tidytest differs\n\
         help: run `--races` again for a new one",
    )?;
    lab.find_lines(binary)?;
    let outcome = lab.run(&scenario, Purpose::Replay)?;
    drop(lab);
    // As with any other message, a closed pipe is no error.
    let _ = std::io::stderr().write_all(outcome.output[1].as_bytes());
    let _ = std::io::stdout().write_all(outcome.output[0].as_bytes());
    conclude(&scenario, &outcome)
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
    messages::note(
        "this schedule passes; an edit can shift its steps, so run `--races` again to be sure",
    );
    Ok(outcome.status)
}
