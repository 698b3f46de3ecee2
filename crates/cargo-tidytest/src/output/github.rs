//! Annotations and the job summary, under GitHub Actions.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use treeguard::text::{self, printable};

use super::diagnostic::Diagnostic;
use crate::evidence::Location;
use crate::messages::masked;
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
///
/// GitHub keeps only the first ten errors and ten warnings of a step. So every finding gets one
/// command before any gets a second, and a line's first finding comes before its others.
pub(super) fn annotations(
    verdict: &Verdict<'_>,
    diagnostics: &[Diagnostic<'_>],
    workspace: &Path,
) -> String {
    let root = repository_root(workspace);
    let (mut commands, mut earlier) = (Vec::new(), HashMap::<_, usize>::new());
    // Thousands of findings may come from one file.
    let mut files = HashMap::new();
    for row in diagnostics.iter().filter(|row| row.severity != Severity::Baselined) {
        let locations = row.origins.iter().filter_map(|origin| origin.location.as_ref());
        let locations: BTreeSet<_> = locations.collect();
        let turn = *earlier
            .entry((row.code(), locations.first().copied()))
            .and_modify(|count| *count += 1)
            .or_default();
        let place = |at: &Location| {
            let file = files.entry(at.file.clone()).or_insert_with(|| {
                let file = resolved(&workspace.join(&at.file));
                property(&text::path(file.strip_prefix(&root).unwrap_or(at.file.as_ref())))
            });
            format!("file={file},line={},", at.line)
        };
        let mut places: Vec<_> = locations.into_iter().take(MOST_ORIGINS).map(place).collect();
        places.resize(places.len().max(1), String::new());
        let (level, code, message) = (row.level(), row.code(), data(&row.description()));
        let command = |(round, place)| {
            ((round, turn), format!("::{level} {place}title=tidytest {code}::{message}\n"))
        };
        commands.extend(places.into_iter().enumerate().map(command));
    }
    commands.sort_by_key(|(order, _)| *order);
    let errors =
        verdict.errors.iter().map(|error| format!("::error title=tidytest::{}\n", data(error)));
    errors.chain(commands.into_iter().map(|(_, command)| command)).collect()
}

/// The directory from which GitHub names files. A checkout with `path:` lies below the job's workspace.
fn repository_root(workspace: &Path) -> PathBuf {
    let job = std::env::var_os("GITHUB_WORKSPACE")
        .map(|dir| resolved(dir.as_ref()))
        .filter(|job| workspace.starts_with(job));
    let mut dirs =
        workspace.ancestors().take_while(|dir| job.as_ref().is_none_or(|job| dir.starts_with(job)));
    // A submodule's `.git` is a file, and its files are named from the repository around it.
    let clone = dirs.find(|dir| dir.join(".git").is_dir()).map(Path::to_owned);
    clone.or(job).unwrap_or_else(|| workspace.to_owned())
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
    while summary.len() < LONGEST_SUMMARY
        && let Some(row) = rows.next()
    {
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
    defused(&masked(text)).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

/// Text that Markdown shows as it is. Inside `<code>`, GitHub also links no `@name` and no `#1`.
fn cell(text: &str) -> String {
    let mut safe = "<code>".to_owned();
    for c in printable(&masked(text)).chars() {
        if "\\`*_[]<>&|~$!@#".contains(c) {
            let _ = write!(safe, "&#{};", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe + "</code>"
}
