//! Findings and warnings in one shape, for the reports that list them alike.

use treeguard::text::printable;
use treeguard::{Finding, Origin};

use super::warnings::headline;
use crate::lints::Warning;

/// Its texts hold no control character.
pub(super) struct Row<'v> {
    pub(super) is_error: bool,
    /// The place or the lint.
    pub(super) kind: &'static str,
    /// What happened, such as `added out/report.csv`.
    pub(super) subject: String,
    pub(super) message: String,
    pub(super) origins: &'v [Origin],
}

pub(super) fn rows<'v>(
    findings: &'v [Finding],
    warnings: &'v [Warning],
) -> impl Iterator<Item = Row<'v>> {
    let findings = findings.iter().map(|finding| {
        let subject = printable(&format!("{} {}", finding.change, finding.path_text()));
        let message = format!("{subject} ({})", finding.place.name());
        Row {
            is_error: true,
            kind: finding.place.name(),
            subject,
            message,
            origins: &finding.origins,
        }
    });
    let warnings = warnings.iter().map(|warning| {
        let subject = printable(&warning.subject);
        let message = format!("{}: {subject}", headline(warning.lint));
        Row {
            is_error: warning.is_denied,
            kind: warning.lint.name(),
            subject,
            message,
            origins: &warning.origins,
        }
    });
    findings.chain(warnings)
}

impl Row<'_> {
    /// The message, and a line for each origin.
    pub(super) fn description(&self) -> String {
        self.origins.iter().fold(self.message.clone(), |text, origin| {
            text + "\n" + &printable(&origin.to_string())
        })
    }
}
