//! The lints as text, in one screen however many there are.

use treeguard::text::{labelled, listed, printable};

use super::diagnostic::Diagnostic;
use super::wording::{headline, origin_lines, remedy};
use crate::evidence::Run;
use crate::levels::Lint;
use crate::verdict::Severity;

/// The lines that all lints share.
const SCREEN: usize = 24;
/// A lint's headline, its count of what is not shown, and its help.
const FRAME_LINES: usize = 3;
const MOST_ORIGINS: usize = 2;
const MOST_FAILURE_NOTES: usize = 3;

/// Beside findings, lints that only warn get one line, as rustc's wait for its errors to be fixed.
pub(super) fn render(
    run: &Run,
    warnings: &[&Diagnostic<'_>],
    is_verbose: bool,
    has_findings: bool,
) -> String {
    // These come first, right under the tests' own failures.
    let mut text: String = warnings
        .iter()
        .filter_map(|warning| failure_note(run, warning))
        .take(MOST_FAILURE_NOTES)
        .collect();
    let by_lint = warnings.chunk_by(|a, b| a.code() == b.code());
    let (lints, brief): (Vec<_>, Vec<_>) = by_lint
        .partition(|same| same[0].severity == Severity::Denied || is_verbose || !has_findings);
    if !brief.is_empty() {
        let counts: Vec<_> =
            brief.iter().map(|same| format!("{} {}", same.len(), same[0].code())).collect();
        text += &labelled(
            "warning",
            &format!("lints fired too, which `--verbose` lists: {}", counts.join(", ")),
            true,
        );
    }
    for same in &lints {
        let mut room = if is_verbose {
            usize::MAX
        } else {
            (SCREEN / lints.len()).saturating_sub(FRAME_LINES).max(1)
        };
        let Some(lint) = same[0].warning().map(|warning| warning.lint) else { continue };
        text += &labelled(same[0].level(), &format!("{} [{lint}]", headline(lint)), true);
        let mut shown = 0;
        for warning in *same {
            let lines = if room <= MOST_ORIGINS + 1 && shown == 0 {
                vec![one_line(warning)]
            } else {
                lines(warning, is_verbose)
            };
            let Some(left) = room.checked_sub(lines.len()) else { break };
            text.extend(lines.iter().map(|line| format!("  {}\n", printable(line))));
            (room, shown) = (left, shown + 1);
        }
        if shown < same.len() {
            text += &format!("  and {} more, which `--verbose` lists\n", same.len() - shown);
        }
        text += &labelled(
            "help",
            remedy(
                lint,
                same.iter().filter_map(|fired| fired.warning()).any(|warning| warning.deletes),
            ),
            true,
        );
    }
    text
}

fn lines(warning: &Diagnostic<'_>, is_verbose: bool) -> Vec<String> {
    let mut lines = vec![warning.subject()];
    let shown =
        if is_verbose { warning.origins.len() } else { warning.origins.len().min(MOST_ORIGINS) };
    for origin in &warning.origins[..shown] {
        lines.extend(origin_lines(origin, is_verbose).iter().map(|line| format!("  {line}")));
    }
    if let (Some(last), more @ 1..) = (lines.last_mut(), warning.origins.len() - shown) {
        *last += &format!("; and by {more} more");
    }
    lines
}

/// The short form, for when many lints fire.
fn one_line(warning: &Diagnostic<'_>) -> String {
    let lines = lines(warning, false);
    format!(
        "{} {}",
        lines[0],
        lines[1..].iter().map(|line| line.trim()).collect::<Vec<_>>().join("; ")
    )
    .trim_end()
    .to_owned()
}

/// A note, if a test that shares the warning's path or port has failed.
fn failure_note(run: &Run, fired: &Diagnostic<'_>) -> Option<String> {
    let warning = fired
        .warning()
        .filter(|warning| matches!(warning.lint, Lint::SharedPath | Lint::SharedPort))?;
    let (failed, passed): (Vec<_>, Vec<_>) =
        fired.origins.iter().partition(|origin| run.has_failed(origin));
    let (first, others) = failed.split_first()?;
    let others = others.iter().chain(&passed).filter_map(|origin| origin.test.as_deref());
    let text = format!(
        "{} failed, and this may be why: it shares {} with {}",
        first.test.as_ref()?,
        warning.subject,
        listed(others, 3)
    );
    Some(labelled("note", &text, true))
}
