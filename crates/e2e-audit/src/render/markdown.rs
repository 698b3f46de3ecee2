use std::io::{self, Write};

use super::printable;
use super::sections::{sections, warnings};
use crate::Report;

/// A comment on a pull request holds 65,536 characters.
const MOST_ROWS: usize = 200;

pub(super) fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    for warning in warnings(report) {
        writeln!(out, "> **Warning:** {}\n", escape(&warning))?;
    }
    for section in sections(report).map(|section| section.cut_to(MOST_ROWS)) {
        writeln!(out, "## {}\n\n| {} |", section.title, section.columns.join(" | "))?;
        writeln!(out, "|{}", " --- |".repeat(section.columns.len()))?;
        for row in &section.rows {
            writeln!(
                out,
                "| {} |",
                row.iter().map(|text| escape(text)).collect::<Vec<_>>().join(" | ")
            )?;
        }
        section.notes.iter().try_for_each(|note| writeln!(out, "\n{}", escape(note)))?;
        writeln!(out)?;
    }
    Ok(())
}

fn escape(text: &str) -> String {
    let text: Vec<_> = printable(text).chars().collect();
    let is_word = |index: Option<usize>| {
        index.and_then(|index| text.get(index)).is_some_and(|c| c.is_alphanumeric())
    };
    let mut safe = String::new();
    for (index, &c) in text.iter().enumerate() {
        match c {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            // Within a word it is plain text, and such names are the common ones.
            '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => safe.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '@' | '#' => {
                safe.extend(['\\', c])
            }
            // These would start a link.
            ':' if text.get(index + 1) == Some(&'/') => safe.push_str("\\:"),
            '.' if text[..index].ends_with(&['w'; 3]) => safe.push_str("\\."),
            _ => safe.push(c),
        }
    }
    safe
}
