//! The findings as text, one section for each place.

use std::rc::Rc;

use treeguard::Row;
use treeguard::text::{labelled, printable};

use super::diagnostic::Diagnostic;
use super::wording;
use crate::evidence::{Origin, one_for_each_test};

const MOST_ORIGINS: usize = 4;

/// The text, and the origins that it shows.
pub(super) fn render(
    diagnostics: &[&Diagnostic<'_>],
    is_verbose: bool,
) -> (String, Vec<Rc<Origin>>) {
    let (mut text, mut shown) = (String::new(), Vec::new());
    for same in diagnostics.chunk_by(|a, b| a.code() == b.code()) {
        let findings: Vec<_> =
            same.iter().filter_map(|diagnostic| diagnostic.finding()).cloned().collect();
        text += &labelled("error", &Row::headline(&findings), true);
        let rows = if is_verbose {
            findings.chunks(1).flat_map(Row::group).collect()
        } else {
            Row::group(&findings)
        };
        let width = rows.iter().map(|row| row.verb().len()).max().unwrap_or(0);
        let mut rest = same;
        for row in &rows {
            let own;
            (own, rest) = rest.split_at(row.findings().len());
            let remark = if matches!(own, [only] if only.has_same_bytes()) {
                " (rewritten with the same bytes)"
            } else {
                ""
            };
            text += &format!("  {:<width$}  {}{remark}\n", row.verb(), printable(&row.subject()));
            let mut origins =
                one_for_each_test(own.iter().flat_map(|diagnostic| &diagnostic.origins));
            let more = if is_verbose { 0 } else { origins.len().saturating_sub(MOST_ORIGINS) };
            origins.truncate(origins.len() - more);
            let lines = origins.iter().flat_map(|origin| wording::origin_lines(origin, is_verbose));
            for line in row
                .contents()
                .into_iter()
                .chain(lines)
                .chain((more > 0).then(|| format!("and by {more} more")))
            {
                text += &format!("  {:<width$}  {}\n", "", printable(&line));
            }
            shown.extend(origins);
        }
        if !rest.is_empty() {
            text += &format!("  and {} more\n", rest.len());
        }
        let kinds: Vec<_> = same
            .iter()
            .flat_map(|diagnostic| &diagnostic.origins)
            .map(|origin| origin.kind)
            .collect();
        text += &labelled("help", wording::remedy_for_findings(&findings, &kinds), true);
    }
    (text, shown)
}
