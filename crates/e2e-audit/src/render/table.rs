use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::printable;
use super::sections::{sections, warnings};
use crate::Report;

const MOST_ROWS: usize = 50;
/// The most characters in a column. One long name must not push every other row off the screen.
const WIDEST_COLUMN: usize = 60;

pub(super) fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    let (bold, dim, yellow) =
        (Style::new().bold(), Style::new().dimmed(), AnsiColor::Yellow.on_default().bold());
    for warning in warnings(report) {
        writeln!(out, "{yellow}warning{yellow:#}: {}\n", printable(&warning))?;
    }
    for (index, section) in sections(report).map(|section| section.cut_to(MOST_ROWS)).enumerate() {
        writeln!(out, "{}{bold}{}{bold:#}", if index == 0 { "" } else { "\n" }, section.title)?;
        let header = section.columns.iter().map(|column| column.to_string()).collect();
        let escaped =
            section.rows.iter().map(|row| row.iter().map(|text| printable(text)).collect());
        let rows: Vec<Vec<String>> = [header].into_iter().chain(escaped).collect();
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN)
        };
        let widths: Vec<_> = (0..section.columns.len()).map(width).collect();
        for (index, row) in rows.iter().enumerate() {
            let style = if index == 0 { dim } else { Style::new() };
            let line: String =
                row.iter().zip(&widths).map(|(text, &width)| format!("  {text:<width$}")).collect();
            writeln!(out, "{style}{}{style:#}", line.trim_end())?;
        }
        section.notes.iter().try_for_each(|note| writeln!(out, "  {note}"))?;
    }
    Ok(())
}
