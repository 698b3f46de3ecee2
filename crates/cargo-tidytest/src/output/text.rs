//! The report that a person reads.

use std::collections::HashSet;

use treeguard::text::{labelled, printable};

use super::diagnostic::Diagnostic;
use super::findings::PlaceReport;
use super::screen::{self, Section, more};
use super::{findings, left_out, proofs, repro, warnings};
use crate::cli::Options;
use crate::evidence::Run;
use crate::project::Project;
use crate::verdict::{Disposition, Severity, Verdict};

const MOST_FAILURE_NOTES: usize = 3;
const FEWEST_NOTES: usize = 3;
/// How many commands `--verbose` gives for the findings.
const MOST_COMMANDS: usize = 20;

/// Errors come first, the worst at the top, and then warnings and notes.
pub(super) fn render(
    verdict: &Verdict<'_>,
    diagnostics: &[Diagnostic<'_>],
    options: &Options,
    project: &Project,
) -> String {
    let (run, is_verbose, is_cargo) = (verdict.run, options.verbose, project.cargo().is_some());
    let new = diagnostics.iter().filter(|diagnostic| diagnostic.severity != Severity::Baselined);
    let (found, fired): (Vec<_>, Vec<_>) =
        new.partition(|diagnostic| diagnostic.finding().is_some());
    let (proved, fired): (Vec<_>, Vec<_>) =
        fired.into_iter().partition(|fired| fired.proof().is_some());

    // These stand right under the tests' own failures, which they may explain.
    let failure_notes = fired.iter().filter_map(|warning| warnings::failure_note(run, warning));
    let mut sections = vec![Section::fixed(failure_notes.take(MOST_FAILURE_NOTES).collect())];

    let places = findings::by_place(&found, &project.workspace, run, is_verbose);
    sections.extend(
        places.iter().map(|one| {
            Section::new(Some(one.place.name()), is_verbose, |detail| one.render(detail))
        }),
    );
    // The report gives one command. A search's is preferred, since nobody could work that one out.
    if is_verbose || proved.is_empty() {
        sections.push(Section::fixed(commands(run, &places, options, project)));
    }
    let mut explained = HashSet::new();
    let mut failures = proofs::group(&proved, is_verbose);
    failures.sort_by_key(|failure| failure.level != "error");
    for (index, failure) in failures.iter().enumerate() {
        let with_remedy = explained.insert(failure.remedy());
        let replay =
            if index == 0 || is_verbose { see_again(&failure.replay) } else { String::new() };
        // The first is what the user asked for, so it is never left out.
        let name = if index > 0 { Some(failure.warning.lint.name()) } else { None };
        sections.push(Section::new(name, is_verbose, |detail| {
            failure.render(with_remedy, detail) + &replay
        }));
    }

    let has_errors = !found.is_empty() || !proved.is_empty();
    let (mut lints, brief): (Vec<_>, Vec<_>) = fired
        .chunk_by(|a, b| a.code() == b.code())
        .partition(|same| same[0].severity == Severity::Denied || is_verbose || !has_errors);
    lints.sort_by_key(|same| same[0].severity != Severity::Denied);
    sections.extend(lints.iter().map(|same| {
        Section::new(Some(same[0].code()), is_verbose, |detail| {
            warnings::render(same, is_cargo, detail)
        })
    }));
    sections.push(Section::fixed(warnings::summary(&brief)));
    if is_verbose {
        sections.push(Section::fixed(other_changes(verdict)));
    }
    let left_out = left_out::notes(&verdict.searched.left_out, is_verbose);
    sections.push(lines("note", &left_out.iter().collect::<Vec<_>>(), is_verbose));
    let notes: Vec<_> = verdict.notes.iter().chain(&verdict.searched.notes).collect();
    sections.push(lines("warning", &run.gaps.iter().collect::<Vec<_>>(), is_verbose));
    sections.push(lines("note", &notes, is_verbose));

    let error_lines: usize = verdict.errors.iter().map(|error| error.lines().count()).sum();
    screen::fit(
        sections,
        if is_verbose { usize::MAX } else { screen::LINES.saturating_sub(error_lines) },
    )
}

/// A section of single lines that all have `label`.
fn lines(label: &str, texts: &[&String], is_verbose: bool) -> Section {
    Section::new(None, is_verbose, |detail| {
        let shown = texts.len().min(detail.rows.max(FEWEST_NOTES));
        texts[..shown].iter().map(|text| labelled(label, text, true)).collect::<String>()
            + &more(texts.len() - shown)
    })
}

/// The command that shows the worst finding again and, with `--verbose`, those for the others.
fn commands(run: &Run, places: &[PlaceReport], options: &Options, project: &Project) -> String {
    let mut seen = HashSet::new();
    let origins = places.iter().flat_map(PlaceReport::origins);
    let commands =
        origins.filter(|origin| seen.insert((&origin.binary, &origin.test))).filter_map(|origin| {
            let siblings =
                run.tests.get(&origin.binary).into_iter().flat_map(|results| &results.started);
            repro::command(options, &project.driver, origin, &siblings.cloned().collect::<Vec<_>>())
        });
    let line = |(index, command): (usize, String)| match index {
        0 => see_again(&command),
        _ => format!("      or `{}`\n", printable(&command)),
    };
    commands.take(if options.verbose { MOST_COMMANDS } else { 1 }).enumerate().map(line).collect()
}

fn see_again(command: &str) -> String {
    labelled("help", &format!("to see it again, run `{command}`"), true)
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
