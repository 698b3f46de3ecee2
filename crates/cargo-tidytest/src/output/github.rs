//! Annotations and the job summary, under GitHub Actions.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use treeguard::text::{self, printable};

use super::diagnostic::Diagnostic;
use crate::paths::resolved;
use crate::verdict::{Severity, Verdict};

/// GitHub drops a summary that is over 1 MiB.
const LONGEST_SUMMARY: usize = 500_000;
const MOST_ORIGINS: usize = 10;

pub(super) fn is_active() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Breaks the old form of a workflow command, which the runner obeys anywhere in a line.
pub(super) fn defused(text: &str) -> String {
    text.replace("##[", "##\\[")
}

/// A workflow command for each line that caused a finding or a warning.
pub(super) fn annotations(
    verdict: &Verdict<'_>,
    diagnostics: &[Diagnostic<'_>],
    workspace: &Path,
) -> String {
    // Files are named from the checkout's root, and the workspace may lie below that.
    let checkout = std::env::var_os("GITHUB_WORKSPACE").map(|dir| resolved(&PathBuf::from(dir)));
    let prefix = checkout
        .and_then(|checkout| workspace.strip_prefix(checkout).ok())
        .unwrap_or(Path::new(""));
    let mut commands = String::new();
    for row in diagnostics.iter().filter(|row| row.severity != Severity::Baselined) {
        let locations = row.origins.iter().filter_map(|origin| origin.location.as_ref());
        let mut places: Vec<_> = locations
            .map(|at| {
                format!("file={},line={},", property(&text::path(&prefix.join(&at.file))), at.line)
            })
            .collect();
        places.sort();
        places.dedup();
        if places.is_empty() {
            places.push(String::new());
        }
        let (level, message) = (row.level(), data(&row.description()));
        for place in places.iter().take(MOST_ORIGINS) {
            let _ = writeln!(commands, "::{level} {place}title=tidytest {}::{message}", row.code());
        }
    }
    for error in &verdict.errors {
        let _ = writeln!(commands, "::error title=tidytest::{}", data(error));
    }
    commands
}

pub(super) fn append_summary(
    verdict: &Verdict<'_>,
    diagnostics: &[Diagnostic<'_>],
) -> io::Result<()> {
    let Some(file) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|file| !file.is_empty()) else {
        return Ok(());
    };
    let mut summary = "\n### tidytest\n\n".to_owned();
    let mut rows = diagnostics.iter().filter(|row| row.severity != Severity::Baselined).peekable();
    match (rows.peek(), verdict.errors.is_empty()) {
        (Some(_), _) => {
            summary += "| level | place or lint | what | who |\n| --- | --- | --- | --- |\n"
        }
        (None, true) => summary += "The tests left nothing new.\n",
        (None, false) => {}
    }
    while let Some(row) = rows.next_if(|_| summary.len() < LONGEST_SUMMARY) {
        let who: Vec<_> =
            row.origins.iter().take(MOST_ORIGINS).map(|origin| cell(&origin.to_string())).collect();
        let level = row.level();
        let _ = writeln!(
            summary,
            "| {level} | {} | {} | {} |",
            row.code(),
            cell(&row.subject()),
            who.join("<br>")
        );
    }
    if let more @ 1.. = rows.count() {
        let _ = writeln!(summary, "\nAnd {more} more.");
    }
    for line in verdict.errors.iter().chain(&verdict.notes) {
        let _ = writeln!(summary, "\n{}", cell(line));
    }
    fs_err::File::options().append(true).create(true).open(file)?.write_all(summary.as_bytes())
}

fn data(text: &str) -> String {
    defused(text).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

/// Text that Markdown shows as it is. Inside `<code>`, GitHub also links no `@name` and no `#1`.
fn cell(text: &str) -> String {
    let mut safe = "<code>".to_owned();
    for c in printable(text).chars() {
        if "\\`*_[]<>&|~$!@#".contains(c) {
            let _ = write!(safe, "&#{};", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe + "</code>"
}
