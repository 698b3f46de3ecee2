//! A finding as a warning: its sentence, the few steps that matter, and its replay.

use anyhow::Result;
use tidytest_trace::{Changed, Pause, Step};
use treeguard::text::listed;

use super::narrow::Finding;
use super::suite::{Failure, Suite};
use super::token;
use crate::collect::Locator;
use crate::evidence::{Origin, Proof, Warning};
use crate::levels::Lint;
use crate::output::repro;

const MOST_STEPS: usize = 8;

pub(super) fn warning(
    suite: &Suite<'_>,
    locator: &mut Locator<'_>,
    finding: Finding,
) -> Result<Warning> {
    let Finding { victim, partners, plan, needs_partners, mut outcome } = finding;
    let name = |test: &usize| suite.names[*test].clone();
    let verb = match outcome.failure(victim) {
        Some(Failure::Hangs) => "hangs",
        Some(Failure::Aborts) => "aborts",
        _ => "fails",
    };
    let (others, is_one) = (listed(partners.iter().map(name), usize::MAX), partners.len() == 1);
    let [has, runs, starts] =
        if is_one { ["has", "runs", "starts"] } else { ["have", "run", "start"] };
    let (lint, when) = match plan.is_serial {
        true if needs_partners => (Lint::Order, format!("unless {others} {has} run first")),
        true => (Lint::Order, format!("when {others} {has} run first")),
        false if is_program_held_open(&outcome.steps, victim) => (
            Lint::BusyExecutable,
            format!("when {others} {starts} a process while it writes a program"),
        ),
        false => (Lint::Race, format!("when {others} {runs} beside it")),
    };

    let steps = steps_to_show(&outcome.steps, victim, verb == "hangs");
    let lines = outcome
        .trial
        .lines(locator, &steps.iter().filter_map(|step| step.site).collect::<Vec<_>>())?;
    let last = steps.iter().rposition(|step| step.test == victim);
    let (mut origins, mut captions) = (Vec::new(), Vec::new());
    for (index, (step, line)) in steps.iter().zip(lines).enumerate() {
        let (location, text) = line.unzip();
        let mark = if Some(index) == last { format!("   <- {verb}") } else { String::new() };
        captions.push(text.unwrap_or_default() + &mark);
        origins.push(
            Origin {
                binary: suite.launch.binary.clone(),
                test: Some(name(&step.test)),
                location,
                ..Origin::default()
            }
            .into(),
        );
    }

    if origins.is_empty() {
        origins.push(
            Origin {
                binary: suite.launch.binary.clone(),
                test: Some(name(&victim)),
                ..Origin::default()
            }
            .into(),
        );
    }

    let tests: Vec<_> = [victim].iter().chain(&partners).map(name).collect();
    let mut sorted = tests.clone();
    sorted.sort();
    let token = token::write(&Suite::build(suite.launch, &sorted), &plan, suite.pauses_in_library);
    let binary = suite.launch.binary.clone();
    let replay = repro::with_options(
        &suite.project.driver,
        &["--replay".to_owned(), token],
        binary.as_deref(),
        &tests,
    )
    .unwrap_or_default();
    let subject =
        format!("{} {verb} {when} ({})", name(&victim), binary.as_deref().unwrap_or_default());
    Ok(Warning {
        proof: Some(Proof { headline: subject.clone(), tests, captions, replay }),
        ..Warning::new(lint, subject, origins)
    })
}

/// Whether a partner's child, made while the victim had a file open, waited while the victim made its own.
fn is_program_held_open(steps: &[Step], victim: usize) -> bool {
    let next_of =
        |test, after: usize| (after + 1..steps.len()).find(|&index| steps[index].test == test);
    (0..steps.len()).filter(|&index| steps[index].test != victim).any(|forks| {
        let is_open = next_of(victim, forks).is_some_and(|next| steps[next].from == Pause::Open);
        let goes_on =
            next_of(steps[forks].test, forks).filter(|&next| steps[next].from == Pause::Spawn);
        is_open
            && goes_on.is_some_and(|end| {
                steps[forks..end]
                    .iter()
                    .any(|step| (step.test, step.from) == (victim, Pause::Spawn))
            })
    })
}

/// Of each stretch by one test, the last step that changed the most; and the step at which the victim fails.
fn steps_to_show(steps: &[Step], victim: usize, hangs: bool) -> Vec<&Step> {
    // A test may catch a panic, and may panic again as it unwinds.
    let panic = steps.iter().rposition(|step| (step.test, step.from) == (victim, Pause::Panic));
    let end = panic
        .or_else(|| steps.iter().rposition(|step| step.test == victim))
        .map_or(0, |last| last + 1);
    let (before, failing) =
        if hangs { (steps, None) } else { (&steps[..end.saturating_sub(1)], steps[..end].last()) };
    let mut runs: Vec<_> = before.chunk_by(|a, b| a.test == b.test).collect();
    runs.pop_if(|run| !hangs && run[0].test == victim);
    let telling = runs.into_iter().filter_map(|run| {
        let placed = run.iter().filter(|step| step.site.is_some());
        placed.max_by_key(|step| if hangs { Changed::Nothing } else { step.changed })
    });
    let mut shown: Vec<_> = telling.chain(failing.filter(|step| step.site.is_some())).collect();
    shown.split_off(shown.len().saturating_sub(MOST_STEPS))
}
