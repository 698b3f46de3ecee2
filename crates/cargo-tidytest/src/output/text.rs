//! The report that a person reads.

use treeguard::text::{labelled, printable};

use super::diagnostic::Diagnostic;
use super::{findings, proofs, repro, warnings};
use crate::cli::Options;
use crate::project::Driver;
use crate::verdict::{Disposition, Severity, Verdict};

const MOST_GAPS: usize = 10;
const MOST_COMMANDS: usize = 5;

pub(super) fn render(
    verdict: &Verdict<'_>,
    diagnostics: &[Diagnostic<'_>],
    options: &Options,
    driver: &Driver,
) -> String {
    let (run, is_verbose) = (verdict.run, options.verbose);
    let new = diagnostics.iter().filter(|diagnostic| diagnostic.severity != Severity::Baselined);
    let (found, fired): (Vec<_>, Vec<_>) =
        new.partition(|diagnostic| diagnostic.finding().is_some());

    let (proved, fired): (Vec<_>, Vec<_>) =
        fired.into_iter().partition(|fired| fired.proof().is_some());
    let mut text =
        warnings::render(run, &fired, is_verbose, !found.is_empty() || !proved.is_empty());
    let gaps = if is_verbose { run.gaps.len() } else { run.gaps.len().min(MOST_GAPS) };
    text.extend(run.gaps[..gaps].iter().map(|gap| labelled("warning", gap, true)));
    if gaps < run.gaps.len() {
        text +=
            &labelled("warning", &format!("and {} more like these", run.gaps.len() - gaps), true);
    }
    let (sections, origins) = findings::render(&found, is_verbose);
    text += &sections;
    if is_verbose {
        text += &other_changes(verdict);
    }
    text.extend(verdict.notes.iter().map(|note| labelled("note", note, true)));

    let mut commands: Vec<String> = Vec::new();
    for origin in &origins {
        let siblings =
            run.tests.get(&origin.binary).into_iter().flat_map(|results| &results.started);
        commands.extend(
            repro::command(options, driver, origin, &siblings.cloned().collect::<Vec<_>>())
                .filter(|command| !commands.contains(command)),
        );
        if commands.len() == MOST_COMMANDS {
            break;
        }
    }
    for (index, command) in commands.iter().enumerate() {
        text += &match index {
            0 => labelled("help", &format!("to see it again, run `{command}`"), true),
            _ => format!("      or `{}`\n", printable(command)),
        };
    }
    text += &proofs::render(&proved, is_verbose);
    text.extend(run.search_notes.iter().map(|note| labelled("note", note, true)));
    text
}

/// Each change that is no finding, with the reason.
fn other_changes(verdict: &Verdict<'_>) -> String {
    let others =
        verdict.changes.iter().filter(|(_, disposition)| *disposition != Disposition::Finding);
    let lines: String = others
        .map(|(change, disposition)| {
            let finding = &change.finding;
            let line = format!(
                "{} {} ({}): {disposition}",
                finding.change,
                finding.path_text(),
                finding.place.name()
            );
            format!("  {}\n", printable(&line))
        })
        .collect();
    if lines.is_empty() {
        lines
    } else {
        labelled("note", "these changes are no findings", true) + &lines
    }
}
