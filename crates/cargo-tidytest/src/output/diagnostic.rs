//! Findings and warnings in one shape, which each report renders in its own way.

use std::rc::Rc;

use treeguard::text::printable;
use treeguard::{Change, Finding};

use super::{repro, wording};
use crate::cli::Options;
use crate::evidence::{Content, Observed, Origin, Proof, Warning, one_for_each_test};
use crate::project::Driver;
use crate::verdict::{Disposition, Severity, Verdict};

pub(super) struct Diagnostic<'v> {
    pub(super) about: About<'v>,
    pub(super) severity: Severity,
    /// Whom it names, with one origin for each test.
    pub(super) origins: Vec<Rc<Origin>>,
    /// The shell command that makes a proved failure happen again.
    pub(super) replay: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum About<'v> {
    Change(&'v Observed),
    Lint(&'v Warning),
}

/// The findings and then the warnings of `verdict`, those in the baseline too.
pub(super) fn all<'v>(
    verdict: &'v Verdict<'_>,
    options: &Options,
    driver: &Driver,
) -> Vec<Diagnostic<'v>> {
    let findings = verdict.changes.iter().filter_map(|(change, disposition)| match disposition {
        Disposition::Finding => Some((About::Change(change), Severity::Denied)),
        Disposition::Baselined => Some((About::Change(change), Severity::Baselined)),
        _ => None,
    });
    let warnings =
        verdict.warnings.iter().map(|(warning, severity)| (About::Lint(warning), *severity));
    let describe = |(about, severity)| {
        let mut diagnostic = Diagnostic::new(about, severity, !options.no_blame);
        if let About::Lint(Warning { proof: Some(proof), origins, lint, .. }) = about {
            let to_deny = if severity == Severity::Denied && options.deny.is_empty() {
                None
            } else {
                Some(*lint)
            };
            diagnostic.replay = Some(repro::replay(options, driver, (&origins[0], proof), to_deny));
        }
        diagnostic
    };
    findings.chain(warnings).map(describe).collect()
}

impl<'v> Diagnostic<'v> {
    pub(super) fn new(about: About<'v>, severity: Severity, names_tests: bool) -> Self {
        let origins = match about {
            _ if !names_tests => Vec::new(),
            About::Change(change) => change.origins(),
            About::Lint(warning) if warning.proof.is_some() => warning.origins.clone(),
            About::Lint(warning) => one_for_each_test(&warning.origins),
        };
        Self { about, severity, origins, replay: None }
    }

    pub(super) fn finding(&self) -> Option<&'v Finding> {
        match self.about {
            About::Change(change) => Some(&change.finding),
            About::Lint(_) => None,
        }
    }

    pub(super) fn warning(&self) -> Option<&'v Warning> {
        match self.about {
            About::Lint(warning) => Some(warning),
            About::Change(_) => None,
        }
    }

    pub(super) fn proof(&self) -> Option<&'v Proof> {
        self.warning()?.proof.as_ref()
    }

    /// Whether it is about a file that was rewritten as it was.
    pub(super) fn has_same_bytes(&self) -> bool {
        matches!(self.about, About::Change(change) if change.content == Content::Same && change.finding.change == Change::Modified)
    }

    /// `error` or `warning`.
    pub(super) fn level(&self) -> &'static str {
        if self.severity == Severity::Denied { "error" } else { "warning" }
    }

    /// The place or the lint.
    pub(super) fn code(&self) -> &'static str {
        match self.about {
            About::Change(change) => change.finding.place.name(),
            About::Lint(warning) => warning.lint.name(),
        }
    }

    /// What happened, such as `added out/report.csv`. Like the texts below, it has no control character.
    pub(super) fn subject(&self) -> String {
        printable(&match self.about {
            About::Change(change) => {
                format!("{} {}", change.finding.change, change.finding.path_text())
            }
            About::Lint(warning) => warning.subject.clone(),
        })
    }

    pub(super) fn message(&self) -> String {
        match self.about {
            About::Change(_) => format!("{} ({})", self.subject(), self.code()),
            About::Lint(Warning { proof: Some(proof), .. }) => printable(&proof.headline),
            About::Lint(warning) => {
                format!("{}: {}", wording::headline(warning.lint), self.subject())
            }
        }
    }

    /// The message, and a line for each origin.
    pub(super) fn description(&self) -> String {
        let replay = self.replay.as_ref().map(|replay| format!("to see it again, run `{replay}`"));
        let lines = self.origins.iter().map(ToString::to_string).chain(replay);
        lines.fold(self.message(), |text, line| text + "\n" + &printable(&line))
    }
}
