//! The lints that the trace alone shows, as text.

use treeguard::text::{labelled, listed, printable};

use super::diagnostic::Diagnostic;
use super::screen::{Detail, more};
use super::wording::{headline, origin_lines, remedy};
use crate::evidence::Run;
use crate::levels::Lint;

/// The section for the `warnings` of one lint.
pub(super) fn render(warnings: &[&Diagnostic<'_>], is_cargo: bool, detail: Detail) -> String {
    let Some(lint) = warnings[0].warning().map(|warning| warning.lint) else {
        return String::new();
    };
    let mut text = labelled(warnings[0].level(), &format!("{} [{lint}]", headline(lint)), true);
    for warning in warnings.iter().take(detail.rows) {
        // A lint is often about two tests, so both show if anything beyond the path does.
        let lines =
            origin_lines(&warning.origins, Detail { origins: detail.origins.max(2), ..detail });
        text += &format!("  {}", printable(&warning.subject()));
        for (index, line) in lines.iter().enumerate() {
            let separator = match index {
                _ if detail.has_context => "\n    ",
                0 => " ",
                _ => "; ",
            };
            text += &format!("{separator}{}", printable(line));
        }
        text.push('\n');
    }
    let deletes =
        warnings.iter().filter_map(|fired| fired.warning()).any(|warning| warning.deletes);
    text + &more(warnings.len().saturating_sub(detail.rows))
        + &labelled(
            "help",
            &format!("{}; see docs/lints.md#{lint}", remedy(lint, deletes, is_cargo)),
            true,
        )
}

/// One line that counts all of `lints`. The details wait until the errors are fixed, as rustc's
/// warnings do.
pub(super) fn summary(lints: &[&[&Diagnostic<'_>]]) -> String {
    let counts =
        listed(lints.iter().map(|same| format!("{} {}", same.len(), same[0].code())), usize::MAX);
    if counts.is_empty() {
        counts
    } else {
        labelled("warning", &format!("lints fired too, which `--verbose` lists: {counts}"), true)
    }
}

/// A note, if a test that shares the warning's path or port has failed.
pub(super) fn failure_note(run: &Run, fired: &Diagnostic<'_>) -> Option<String> {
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
