//! The one place where findings become text.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};

use crate::report::{Change, Finding, Place, Report};

/// Up to this many findings in one place are all listed.
const MOST_ROWS: usize = 30;
/// Past that, a folder with more findings than this becomes one row.
const FLOOD: usize = 5;
/// The rows shown when even that leaves too many.
const SAMPLE_ROWS: usize = 10;
const MOST_CULPRITS: usize = 4;
const MOST_WARNINGS: usize = 10;
const WIDEST_COLUMN: usize = 60;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for warning in self.warnings.iter().take(MOST_WARNINGS) {
            line(f, "warning", AnsiColor::Yellow, warning)?;
        }
        if let Some(more @ 1..) = self.warnings.len().checked_sub(MOST_WARNINGS) {
            line(f, "warning", AnsiColor::Yellow, &format!("and {more} more like these"))?;
        }
        let mut reruns = Vec::new();
        for findings in self.findings.chunk_by(|a, b| a.place == b.place) {
            section(f, findings, &mut reruns)?;
        }
        for note in &self.notes {
            line(f, "note", AnsiColor::Cyan, note)?;
        }
        for (index, rerun) in reruns.iter().enumerate() {
            match index {
                0 => line(f, "help", AnsiColor::Cyan, &format!("to see it again, run `{rerun}`"))?,
                _ => writeln!(f, "      or `{}`", printable(rerun))?,
            }
        }
        Ok(())
    }
}

fn line(f: &mut fmt::Formatter<'_>, label: &str, colour: AnsiColor, text: &str) -> fmt::Result {
    let style = if f.alternate() { colour.on_default().bold() } else { Style::new() };
    writeln!(f, "{style}{label}{style:#}: {}", printable(text))
}

fn section<'r>(
    f: &mut fmt::Formatter<'_>,
    findings: &'r [Finding],
    reruns: &mut Vec<&'r str>,
) -> fmt::Result {
    let ([one, many], rest, remedy) = match findings[0].place {
        Place::Tree => (
            ["file", "files"],
            "changed in the source tree",
            "a relative path lands in the package folder; write to a `tempfile::tempdir()` instead",
        ),
        Place::Temp => (
            ["entry", "entries"],
            "in the temp folder",
            "use a `tempfile::tempdir()` and let it drop; `keep`, a static and `process::exit` all prevent that",
        ),
        Place::Home => (
            ["file", "files"],
            "changed in the home folder",
            "plain `cargo test` does this to your real home; pass the folder in, or use `testenv::main!()`",
        ),
        Place::Process => (
            ["process", "processes"],
            "running, now ended",
            "dropping a `Child` leaves it running; `kill` it and `wait` for it",
        ),
    };
    let noun = if findings.len() == 1 { one } else { many };
    line(f, "error", AnsiColor::Red, &format!("the tests left {} {noun} {rest}", findings.len()))?;

    let rows = rows(findings);
    let shown = &rows[..if rows.len() > MOST_ROWS { SAMPLE_ROWS } else { rows.len() }];
    let subjects: Vec<_> = shown.iter().map(|row| printable(&subject(row))).collect();
    let width =
        subjects.iter().map(|text| text.chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN);
    for (row, subject) in shown.iter().zip(subjects) {
        let text = format!("  {:<8}  {subject:<width$}   {}", verb(row), printable(&byline(row)));
        writeln!(f, "{}", text.trim_end())?;
        let culprits = row.iter().flat_map(|finding| &finding.culprits);
        for culprit in culprits.take(if row.len() == 1 { MOST_CULPRITS } else { 1 }) {
            if !reruns.contains(&culprit.rerun.as_str()) {
                reruns.push(&culprit.rerun);
            }
        }
    }
    if let more @ 1.. = rows[shown.len()..].iter().map(|row| row.len()).sum::<usize>() {
        writeln!(f, "  and {more} more")?;
    }
    line(f, "help", AnsiColor::Cyan, remedy)
}

/// Splits sorted findings into rows: each is one finding, or a flood within one folder.
fn rows(findings: &[Finding]) -> Vec<&[Finding]> {
    let collapses = findings.len() > MOST_ROWS && findings[0].place != Place::Process;
    if !collapses {
        return findings.chunks(1).collect();
    }
    // Descend while one folder holds everything, so that a lone stray beside a flood stays visible.
    let depth = common_folder(findings).components().count();
    let branches =
        findings.chunk_by(|a, b| a.path.components().nth(depth) == b.path.components().nth(depth));
    let rows: Vec<_> = branches
        .flat_map(|branch| branch.chunks(if branch.len() > FLOOD { branch.len() } else { 1 }))
        .collect();
    if depth > 0 && rows.len() > FLOOD { vec![findings] } else { rows }
}

fn common_folder(findings: &[Finding]) -> PathBuf {
    let folder = |finding: &'_ Finding| finding.path.parent().unwrap_or(Path::new("")).to_owned();
    let (first, last) = (folder(&findings[0]), folder(&findings[findings.len() - 1]));
    first.components().zip(last.components()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect()
}

fn subject(row: &[Finding]) -> String {
    match row {
        [process @ Finding { pid: Some(pid), .. }] => {
            format!("{} (pid {pid})", process.path.display())
        }
        [finding] => path_text(&finding.path),
        flood => format!("{}/ ({} files)", path_text(&common_folder(flood)), flood.len()),
    }
}

fn verb(row: &[Finding]) -> &'static str {
    match row[0].change {
        change if row.iter().any(|finding| finding.change != change) => "changed",
        Change::Added => "added",
        Change::Modified => "modified",
        Change::Deleted => "deleted",
    }
}

fn byline(row: &[Finding]) -> String {
    let culprits = row.iter().flat_map(|finding| &finding.culprits);
    let names: Vec<_> = culprits
        .map(|culprit| culprit.name.as_str())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    match names.len() {
        0 => String::new(),
        1..=MOST_CULPRITS => format!("by {}", names.join(", ")),
        count => format!("by {} and {} more tests", names[..2].join(", "), count - 2),
    }
}

/// A relative path with `/` between its parts, and `\xNN` for bytes that are not UTF-8.
pub fn path_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text.push_str(&chunk.valid().replace(std::path::MAIN_SEPARATOR, "/"));
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// Escapes what would move a terminal's cursor or reorder its text.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows_for(paths: impl IntoIterator<Item = String>) -> Vec<String> {
        let report = Report::of(
            paths.into_iter().map(|path| Finding::new(Place::Tree, Change::Added, path)),
        );
        report
            .to_string()
            .lines()
            .filter_map(|line| Some(line.strip_prefix("  ")?.to_owned()))
            .collect()
    }

    #[test]
    fn a_flood_is_one_row_and_hides_no_neighbour() {
        let flood = || (0..500).map(|n| format!("tests/temp/case{}/{n}", n % 50));
        assert_eq!(rows_for(flood()), ["added     tests/temp/ (500 files)"]);
        assert_eq!(
            rows_for(flood().chain(["tests/stray".to_owned()])),
            ["added     tests/stray", "added     tests/temp/ (500 files)"]
        );
        assert_eq!(
            rows_for(flood().chain(["z".to_owned()])),
            ["added     tests/temp/ (500 files)", "added     z"]
        );
    }

    #[test]
    fn a_flood_with_no_folder_is_cut_short() {
        let rows = rows_for((0..100).map(|n| format!("{n}.log")));
        assert_eq!((rows.len(), rows[10].as_str()), (11, "and 90 more"));
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(
            rows_for(["a\n\x1b[2J\u{202e}é".to_owned()]),
            [r"added     a\n\u{1b}[2J\u{202e}é"]
        );
    }
}
