//! The one place where findings become text.

mod rows;
mod wording;

use std::collections::BTreeMap;
use std::fmt;

use self::rows::{MOST_ROWS, Row};
use crate::finding::Finding;
use crate::origin::Origin;
use crate::report::Report;
use crate::text::{labelled, printable};

/// The rows shown when even collapsing leaves too many.
const SAMPLE_ROWS: usize = 10;
const MOST_ORIGINS: usize = 4;
const MOST_RERUNS: usize = 5;
const MOST_WARNINGS: usize = 10;

/// Prints a report with every finding on a row of its own, and every origin with its whole stack.
#[derive(Clone, Copy, Debug)]
pub struct Verbose<'r>(pub &'r Report);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Renderer { f, is_verbose: false, reruns: Vec::new() }.report(self)
    }
}

impl fmt::Display for Verbose<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Renderer { f, is_verbose: true, reruns: Vec::new() }.report(self.0)
    }
}

struct Renderer<'a, 'f, 'r> {
    f: &'a mut fmt::Formatter<'f>,
    is_verbose: bool,
    reruns: Vec<&'r str>,
}

impl<'r> Renderer<'_, '_, 'r> {
    fn report(mut self, report: &'r Report) -> fmt::Result {
        let shown = self.limit(report.warnings.len(), MOST_WARNINGS);
        for warning in &report.warnings[..shown] {
            self.line("warning", warning)?;
        }
        if shown < report.warnings.len() {
            self.line(
                "warning",
                &format!("and {} more like these", report.warnings.len() - shown),
            )?;
        }
        for findings in report.findings.chunk_by(|a, b| a.place == b.place) {
            self.section(findings)?;
        }
        for note in &report.notes {
            self.line("note", note)?;
        }
        for (index, rerun) in std::mem::take(&mut self.reruns).into_iter().enumerate() {
            match index {
                0 => self.line("help", &format!("to see it again, run `{rerun}`"))?,
                _ => writeln!(self.f, "      or `{}`", printable(rerun))?,
            }
        }
        Ok(())
    }

    fn section(&mut self, findings: &'r [Finding]) -> fmt::Result {
        self.line("error", &wording::headline(findings))?;
        let rows = if self.is_verbose { rows::every_row(findings) } else { rows::rows(findings) };
        let (shown, rest) = rows.split_at(if rows.len() > MOST_ROWS {
            self.limit(rows.len(), SAMPLE_ROWS)
        } else {
            rows.len()
        });
        let width = shown.iter().map(|row| row.verb().len()).max().unwrap_or(0);
        for row in shown {
            writeln!(self.f, "  {:<width$}  {}", row.verb(), printable(&row.subject()))?;
            for detail in self.details(row) {
                writeln!(self.f, "  {:<width$}  {}", "", printable(&detail))?;
            }
        }
        if !rest.is_empty() {
            writeln!(
                self.f,
                "  and {} more",
                rest.iter().map(|row| row.findings.len()).sum::<usize>()
            )?;
        }
        self.line("help", wording::remedy(findings))
    }

    /// The lines under a row: what its directory holds, and one origin for each test.
    fn details(&mut self, row: &Row<'r>) -> Vec<String> {
        let mut lines: Vec<_> = row.contents().into_iter().collect();
        let mut by_test: BTreeMap<_, &Origin> = BTreeMap::new();
        for origin in row.findings.iter().flat_map(|finding| &finding.origins) {
            let line = origin.location.as_ref().filter(|_| origin.test.is_none());
            by_test.entry((&origin.test, &origin.binary, line)).or_insert(origin);
        }
        let shown = self.limit(by_test.len(), MOST_ORIGINS);
        for origin in by_test.values().take(shown) {
            lines.extend(Some(origin.to_string()).filter(|text| !text.is_empty()));
            if self.is_verbose {
                lines.extend(origin.stack.iter().map(|frame| format!("  {frame}")));
            }
            if let Some(rerun) = origin.rerun.as_deref()
                && self.reruns.len() < MOST_RERUNS
                && !self.reruns.contains(&rerun)
            {
                self.reruns.push(rerun);
            }
        }
        if shown < by_test.len() {
            lines.push(format!("and by {} more", by_test.len() - shown));
        }
        lines
    }

    fn limit(&self, count: usize, most: usize) -> usize {
        if self.is_verbose { count } else { count.min(most) }
    }

    fn line(&mut self, label: &str, text: &str) -> fmt::Result {
        let line = labelled(label, text, self.f.alternate());
        self.f.write_str(&line)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::finding::{Change, Place};

    fn rows_for(paths: impl IntoIterator<Item = String>) -> Vec<String> {
        let report: Report = paths
            .into_iter()
            .map(|path| Finding::new(Place::Tree, Change::Added, Path::new("/"), path))
            .collect();
        let text = report.to_string();
        text.lines()
            .filter_map(|line| Some(line.strip_prefix("  ")?.to_owned()))
            .filter(|row| !row.starts_with(' '))
            .collect()
    }

    #[test]
    fn a_flood_is_one_row_and_hides_no_neighbour() {
        let flood = || (0..500).map(|n| format!("tests/temp/case{}/{n}", n % 50));
        assert_eq!(rows_for(flood()), ["added  tests/temp/ (500 files)"]);
        assert_eq!(
            rows_for(flood().chain(["tests/stray".to_owned()])),
            ["added  tests/stray", "added  tests/temp/ (500 files)"]
        );
        assert_eq!(
            rows_for(flood().chain(["z".to_owned()])),
            ["added  tests/temp/ (500 files)", "added  z"]
        );
    }

    #[test]
    fn a_flood_with_no_directory_is_cut_short() {
        let rows = rows_for((0..100).map(|n| format!("{n}.log")));
        assert_eq!((rows.len(), rows[10].as_str()), (11, "and 90 more"));
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(rows_for(["a\n\x1b[2J\u{202e}é".to_owned()]), [r"added  a\n\u{1b}[2J\u{202e}é"]);
    }
}
