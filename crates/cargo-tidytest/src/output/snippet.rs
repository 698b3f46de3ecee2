//! A line of source, shown as rustc shows one.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use treeguard::text::printable;

use crate::evidence::Location;

/// The line at `at`, if it can be read and is code. A doctest's line may be only its opening fence.
pub(super) fn render(workspace: &Path, at: &Location) -> Option<String> {
    let source = std::fs::read_to_string(workspace.join(&at.file)).ok()?;
    let line =
        source.trim_start_matches('\u{feff}').lines().nth(at.line.checked_sub(1)? as usize)?;
    let line = printable(line.replace('\t', "    ").trim_end());
    let code = line.trim_start();
    if code.is_empty() || code.starts_with("//") || code.starts_with("```") {
        return None;
    }
    let span = AnnotationKind::Primary.span(line.len() - code.len()..line.len());
    let snippet = Snippet::source(&line).line_start(at.line as usize).path(printable(&at.file));
    Some(
        Renderer::styled()
            .render(&[Group::with_level(Level::ERROR).element(snippet.annotation(span))])
            + "\n",
    )
}
