//! Makes names safe to show. Reports use these, and so can a tool that prints findings its own way.

use std::fmt::Write;
use std::path::Path;

/// A path with `/` between its parts, and `\xNN` for bytes that are not UTF-8.
pub fn path(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text.push_str(&chunk.valid().replace(std::path::MAIN_SEPARATOR, "/"));
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// Escapes what would move a terminal's cursor or reorder its text, and what XML cannot hold.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
        {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// The first `most` items, and then how many more there are: `a, b and 3 more`.
pub fn listed(items: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(most).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// A number with its noun: `1 entry`, `2 entries`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A line in the manner of rustc's, such as `note: ...`, with colour if `coloured`.
///
/// The label is `error`, `warning`, or any other, which gets the colour of a note.
pub fn labelled(label: &str, text: &str, coloured: bool) -> String {
    use anstyle::{AnsiColor, Style};
    let colour = match label {
        "error" => AnsiColor::Red,
        "warning" => AnsiColor::Yellow,
        _ => AnsiColor::Cyan,
    };
    let style = if coloured { colour.on_default().bold() } else { Style::new() };
    format!("{style}{label}{style:#}: {}\n", printable(text))
}
