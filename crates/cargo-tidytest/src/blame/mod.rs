//! Names the tests behind the findings, by rerunning fewer and fewer of them.
//!
//! A test is named only after it reproduced a finding alone. Nothing here writes to the user's
//! tree: the reruns happen in a [`Stage`](crate::stage::Stage).

mod doctests;
mod evidence;
mod lab;
mod libtest;
mod rerun;
mod search;
mod shape;
mod unit;

use std::time::Duration;

use treeguard::internal::{Listing, path_text};
use treeguard::{Place, Report};

use crate::output;
use crate::plan::Run;
use crate::run::Subject;
use crate::settings::Settings;
use evidence::Evidence;
use lab::{Lab, Stop};

const MOST_LISTED: usize = 3;

/// The run that left something.
pub(crate) struct Case<'r> {
    pub(crate) subject: &'r Subject,
    pub(crate) settings: &'r Settings,
    /// The `--allow` options, which a rerun command repeats.
    pub(crate) globs: &'r [String],
    pub(crate) before: &'r Listing,
    pub(crate) runs: &'r [Run],
    pub(crate) test_time: Duration,
    pub(crate) budget: Duration,
}

/// Adds culprits to the findings of `report`, and notes on what is left unnamed.
pub(crate) fn blame(report: &mut Report, case: &Case<'_>) {
    let units = unit::units(case, &report.findings);
    if units.is_empty() {
        return;
    }
    let seconds = case.budget.as_secs();
    output::status(
        "Blaming",
        &format!("rerunning tests to name the guilty ones, for at most {seconds} s"),
    );
    let mut evidence = Evidence::new(&report.findings);
    let outcome =
        Lab::new(case, report).and_then(|mut lab| search::search(&mut lab, &units, &mut evidence));
    let (verdicts, notes) = evidence.close();
    let commands = rerun::Commands::new(case);
    let mut unnamed = Vec::new();
    for (finding, suspects) in report.findings.iter_mut().zip(verdicts) {
        let Some(suspects) = suspects else { continue };
        finding.culprits = suspects
            .iter()
            .map(|suspect| commands.culprit(&units[suspect.unit], suspect))
            .collect();
        unnamed.extend(suspects.is_empty().then_some(&*finding));
    }
    report.notes.extend(notes);
    if !unnamed.is_empty() {
        let list = list(unnamed.iter().map(|finding| path_text(&finding.path)));
        report.notes.push(match outcome {
            Ok(()) if unnamed.iter().any(|finding| finding.place == Place::Tree) => format!(
                "no test reproduced {list} alone: it may take two tests, happen only sometimes, or be your own edit"
            ),
            Ok(()) => format!("no test reproduced {list} alone: it may take two tests, or happen only sometimes"),
            Err(Stop::OutOfTime) => format!("the {seconds} s of `--blame-budget` ran out, which left {list} unnamed"),
            Err(Stop::Interrupted) => format!("the reruns were interrupted, which left {list} unnamed"),
            Err(Stop::Failed(error)) => format!("the reruns failed, which left {list} unnamed: {error:#}"),
        });
    }
}

fn list(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(MOST_LISTED);
    let first = Vec::from_iter(names.take(MOST_LISTED)).join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}
