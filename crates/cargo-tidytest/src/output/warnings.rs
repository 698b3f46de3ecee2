//! The lints as text, in one screen however many there are.

use treeguard::text::{labelled, printable};

use crate::levels::Lint;
use crate::lints::Warning;

/// The lines that all lints share.
const SCREEN: usize = 24;
/// A lint's headline, its count of what is not shown, and its help.
const FRAME_LINES: usize = 3;
const MOST_ORIGINS: usize = 2;
const MOST_FAILURE_NOTES: usize = 3;

/// Beside findings, lints that only warn get one line, as rustc's wait for its errors to be fixed.
pub(super) fn render(warnings: &[Warning], is_verbose: bool, has_findings: bool) -> String {
    // These come first, right under the tests' own failures.
    let mut text: String =
        warnings.iter().filter_map(failure_note).take(MOST_FAILURE_NOTES).collect();
    let by_lint = warnings.chunk_by(|a, b| a.lint == b.lint);
    let (lints, brief): (Vec<_>, Vec<_>) =
        by_lint.partition(|same| same[0].is_denied || is_verbose || !has_findings);
    if !brief.is_empty() {
        let counts: Vec<_> =
            brief.iter().map(|same| format!("{} {}", same.len(), same[0].lint)).collect();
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
        let label = if same[0].is_denied { "error" } else { "warning" };
        text += &labelled(label, &format!("{} [{}]", headline(same[0].lint), same[0].lint), true);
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
            remedy(same[0].lint, same.iter().any(|warning| warning.deletes)),
            true,
        );
    }
    text
}

pub(super) fn headline(lint: Lint) -> &'static str {
    match lint {
        Lint::SharedPath => "tests share a path, and will fail when they run at the same time",
        Lint::SharedPort => {
            "tests bind the same address, and will fail when they run at the same time"
        }
        Lint::Network => "tests use the network, and will fail where there is none",
        Lint::HomeWrite => "tests write or delete in the home directory",
        Lint::TreeWrite => "tests write in the source tree, and will fail where it is read-only",
    }
}

fn remedy(lint: Lint, deletes: bool) -> &'static str {
    match lint {
        Lint::SharedPath => "give each test a `tempfile::tempdir()` of its own",
        Lint::SharedPort => {
            "bind port 0 and ask for `local_addr()`; put a socket file in a `tempfile::tempdir()`"
        }
        Lint::Network => "serve it from a listener on 127.0.0.1, or mark the test `#[ignore]`",
        Lint::HomeWrite if deletes => {
            "plain `cargo test` deletes the real one, in your own home; pass the directory in"
        }
        Lint::HomeWrite => "plain `cargo test` does this to your real home; pass the directory in",
        Lint::TreeWrite => "write to a `tempfile::tempdir()`",
    }
}

fn lines(warning: &Warning, is_verbose: bool) -> Vec<String> {
    let mut lines = vec![warning.subject.clone()];
    let shown =
        if is_verbose { warning.origins.len() } else { warning.origins.len().min(MOST_ORIGINS) };
    for origin in &warning.origins[..shown] {
        lines.extend(Some(format!("  {origin}")).filter(|line| !line.trim().is_empty()));
        if is_verbose {
            lines.extend(origin.stack.iter().map(|frame| format!("    {frame}")));
        }
    }
    if let (Some(last), more @ 1..) = (lines.last_mut(), warning.origins.len() - shown) {
        *last += &format!("; and by {more} more");
    }
    lines
}

/// The short form, for when all five lints fire.
fn one_line(warning: &Warning) -> String {
    let lines = lines(warning, false);
    format!(
        "{} {}",
        lines[0],
        lines[1..].iter().map(|line| line.trim()).collect::<Vec<_>>().join("; ")
    )
    .trim_end()
    .to_owned()
}

fn failure_note(warning: &Warning) -> Option<String> {
    let failed = Some(warning.failed.join(", ")).filter(|names| !names.is_empty())?;
    let tests: Vec<_> =
        warning.origins.iter().filter_map(|origin| origin.test.as_deref()).collect();
    let (last, first) = tests[..tests.len().min(4)].split_last()?;
    let others = if tests.len() > 4 { ", among others," } else { "" };
    let text = format!(
        "{failed} failed, and this may be why: {} and {last}{others} share {}",
        first.join(", "),
        warning.subject
    );
    Some(labelled("note", &text, true))
}
