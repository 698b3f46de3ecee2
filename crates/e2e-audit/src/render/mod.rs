//! A report as text. Names come from the input, so each format escapes them.

mod html;
mod json;
mod markdown;
mod sections;
mod table;
mod view;

use std::io::{self, Write};

use crate::Report;

/// The form of a report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal, in colour.
    #[default]
    Table,
    /// Every cell, for a program.
    Json,
    /// For a pull request or a job summary.
    Markdown,
    /// One page with a matrix of every cell, and a filter.
    Html,
}

/// Writes `report` to `out`.
pub fn render(report: &Report<'_>, format: Format, out: &mut impl Write) -> io::Result<()> {
    match format {
        Format::Table => table::write(report, out),
        Format::Json => json::write(report, out),
        Format::Markdown => markdown::write(report, out),
        Format::Html => html::write(report, out),
    }
}

/// Escapes what would move a terminal's cursor or reorder its text.
pub fn printable(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().fold(String::new(), |mut safe, c| {
        if is_unsafe(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
        safe
    })
}
