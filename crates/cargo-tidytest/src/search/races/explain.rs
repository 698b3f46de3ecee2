//! A cause as a warning: its sentence, the few steps that matter, and its token.

use std::rc::Rc;

use tidytest_trace::{Pause, Step};
use treeguard::text::listed;

use crate::evidence::{Origin, Proof, Replay, Warning};
use crate::lab::{Binary, Cause, Lab, TestId};
use crate::levels::Lint;

const MOST_STEPS: usize = 8;

pub(super) fn warning(lab: &Lab<'_>, binary: &Binary, cause: Cause) -> Warning {
    let verb = cause.outcome.result(&cause.victim).verb();
    let (lint, when) = lint_and_circumstance(&cause);
    let subject = format!("{} {verb} {when} ({})", cause.victim.label(), binary.id);
    let (origins, captions) = rows(lab, &cause, verb).into_iter().unzip();
    let tests = [&cause.victim]
        .into_iter()
        .chain(&cause.partners)
        .map(|test| test.label().to_owned())
        .collect();
    let replay = Replay::Token(lab.token(binary, cause.scenario, ""));
    let proof = Proof { captions, ..Proof::new(subject.clone(), tests, replay) };
    Warning { proof: Some(proof), ..Warning::new(lint, subject, origins) }
}

fn lint_and_circumstance(cause: &Cause) -> (Lint, String) {
    let others = listed(cause.partners.iter().map(TestId::label), usize::MAX);
    let [has, runs, starts] = if cause.partners.len() == 1 {
        ["has", "runs", "starts"]
    } else {
        ["have", "run", "start"]
    };
    let victim = cause.scenario.index_of(&cause.victim).unwrap_or(0);
    if cause.needs_partners {
        (Lint::Order, format!("unless {others} {has} run first"))
    } else if cause.scenario.plan().is_some_and(|plan| plan.is_serial) {
        (Lint::Order, format!("when {others} {has} run first"))
    } else if is_program_held_open(&cause.outcome.steps, victim) {
        (
            Lint::BusyExecutable,
            format!("when {others} {starts} a process while it writes a program"),
        )
    } else {
        (Lint::Race, format!("when {others} {runs} beside it"))
    }
}

/// The steps to show, each with the text of its line. The victim's last one says how it ends.
fn rows(lab: &Lab<'_>, cause: &Cause, verb: &str) -> Vec<(Rc<Origin>, String)> {
    let (victim, mut locator) =
        (cause.scenario.index_of(&cause.victim).unwrap_or(0), lab.locator());
    let steps = steps_to_show(&cause.outcome.steps, victim, verb == "hangs");
    let last = steps.iter().rposition(|step| step.test == victim);
    let mut rows = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let test = &cause.scenario.tests[step.test];
        let location =
            step.site.and_then(|site| cause.outcome.origin(test, site, &mut locator).location);
        let mut caption = location.as_ref().map(|at| locator.source(at)).unwrap_or_default();
        if Some(index) == last {
            caption += &format!("   <- {verb}");
        }
        rows.push((Rc::new(Origin { location, ..test.origin() }), caption));
    }
    if rows.is_empty() {
        rows.push((cause.victim.origin().into(), String::new()));
    }
    rows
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
    if !hangs {
        runs.pop_if(|run| run[0].test == victim);
    }
    let telling = runs.into_iter().filter_map(|run| {
        let placed = run.iter().filter(|step| step.site.is_some());
        placed.max_by_key(|step| {
            // A variable is set on purpose, where a static may only count or cache.
            if hangs { None } else { Some((step.changed, step.from == Pause::WriteVariable)) }
        })
    });
    let mut shown: Vec<_> = telling.chain(failing.filter(|step| step.site.is_some())).collect();
    shown.split_off(shown.len().saturating_sub(MOST_STEPS))
}
