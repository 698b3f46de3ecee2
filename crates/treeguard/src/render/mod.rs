//! The one place where findings become text.

mod rows;
mod wording;

use std::fmt;

pub use self::rows::Row;
use crate::report::Report;
use crate::text::{labelled, printable};

const MOST_WARNINGS: usize = 10;
/// The rows shown when even collapsing leaves too many.
const SAMPLE_ROWS: usize = 10;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let coloured = f.alternate();
        let line = |f: &mut fmt::Formatter<'_>, label, text: &str| {
            f.write_str(&labelled(label, text, coloured))
        };
        for warning in self.warnings.iter().take(MOST_WARNINGS) {
            line(f, "warning", warning)?;
        }
        if let more @ 1.. = self.warnings.len().saturating_sub(MOST_WARNINGS) {
            line(f, "warning", &format!("and {more} more like these"))?;
        }
        for findings in self.findings.chunk_by(|a, b| a.place == b.place) {
            line(f, "error", &Row::headline(findings))?;
            let mut rows = Row::group(findings);
            if rows.len() > rows::MOST_ROWS {
                rows.truncate(SAMPLE_ROWS);
            }
            let width = rows.iter().map(|row| row.verb().len()).max().unwrap_or(0);
            for row in &rows {
                writeln!(f, "  {:<width$}  {}", row.verb(), printable(&row.subject()))?;
                if let Some(contents) = row.contents() {
                    writeln!(f, "  {:<width$}  {}", "", printable(&contents))?;
                }
            }
            if let more @ 1.. =
                findings.len() - rows.iter().map(|row| row.findings().len()).sum::<usize>()
            {
                writeln!(f, "  and {more} more")?;
            }
            line(f, "help", Row::remedy(findings))?;
        }
        self.notes.iter().try_for_each(|note| line(f, "note", note))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::finding::{Change, Finding, Place};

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
