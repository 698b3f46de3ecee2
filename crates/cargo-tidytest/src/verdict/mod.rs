//! Decides what a run's evidence means. It does no I/O, and deletes nothing from the evidence.

mod disposition;
mod notes;

use testmain::Status;
use treeguard::Allowlist;

pub(crate) use self::disposition::Disposition;
use crate::baseline::{self, Baseline};
use crate::evidence::{Observed, Run, Searched, Warning};
use crate::levels::Levels;
use crate::lints;

/// What the user has asked for that bears on the verdict.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'r> {
    pub(crate) allowlist: &'r Allowlist,
    /// The globs from `--allow`. They apply to this run only, so they are never stale.
    pub(crate) passing_globs: &'r [String],
    pub(crate) levels: &'r Levels,
    pub(crate) baseline: Option<&'r Baseline>,
    pub(crate) blesses: bool,
    pub(crate) names_tests: bool,
}

pub(crate) struct Verdict<'r> {
    pub(crate) run: &'r Run,
    pub(crate) searched: &'r Searched,
    /// Each change of the run, with what became of it.
    pub(crate) changes: Vec<(&'r Observed, Disposition)>,
    pub(crate) warnings: Vec<(Warning, Severity)>,
    pub(crate) notes: Vec<String>,
    /// Why the run does not count as checked.
    pub(crate) errors: Vec<String>,
    /// The baseline to write.
    pub(crate) blessed: Option<Baseline>,
}

/// What became of a warning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Severity {
    Warned,
    Denied,
    Baselined,
}

pub(crate) fn decide<'r>(run: &'r Run, searched: &'r Searched, rules: Rules<'_>) -> Verdict<'r> {
    let lints::Fired { warnings, allowed } =
        lints::find(run, &searched.warnings, rules.allowlist, rules.levels);
    let judge = disposition::Judge::new(run, rules.allowlist);
    let mut changes: Vec<_> =
        run.changes.iter().map(|change| (change, judge.dispose(change))).collect();

    let findings: Vec<_> = changes
        .iter()
        .filter(|(_, disposition)| *disposition == Disposition::Finding)
        .map(|(change, _)| *change)
        .collect();
    let input = baseline::Input {
        run,
        searched,
        findings: &findings,
        warnings: &warnings,
        allowlist: rules.allowlist,
        levels: rules.levels,
    };
    let review =
        rules.baseline.map(|baseline| baseline.review(input, rules.blesses)).unwrap_or_default();
    let mut accepted = review.accepted_findings.iter();
    for (_, disposition) in
        changes.iter_mut().filter(|(_, disposition)| *disposition == Disposition::Finding)
    {
        if accepted.next() == Some(&true) {
            *disposition = Disposition::Baselined;
        }
    }
    let severity = |(index, warning): (usize, Warning)| match review.accepted_warnings.get(index) {
        Some(true) => (warning, Severity::Baselined),
        _ if rules.levels.denies(warning.lint, warning.proof.is_some()) => {
            (warning, Severity::Denied)
        }
        _ => (warning, Severity::Warned),
    };
    let warnings = warnings.into_iter().enumerate().map(severity).collect();

    let mut notes = notes::on_changes(run, &changes, rules.names_tests);
    notes.extend(notes::on_tracing(run));
    notes.extend(notes::on_unused_rules(run, rules.allowlist, rules.passing_globs, allowed));
    notes.extend(notes::on_credentials(run));
    notes.extend(review.notes);
    let errors =
        [run.failed_teardowns.clone(), notes::errors(run, rules.levels), searched.errors.clone()]
            .concat();
    Verdict { run, searched, changes, warnings, notes, errors, blessed: review.blessed }
}

impl<'r> Verdict<'r> {
    /// The changes that got `disposition`.
    pub(crate) fn with(&self, disposition: Disposition) -> impl Iterator<Item = &'r Observed> {
        self.changes.iter().filter(move |(_, own)| *own == disposition).map(|(change, _)| *change)
    }

    pub(crate) fn status(&self) -> Status {
        let is_red = self.with(Disposition::Finding).next().is_some()
            || self.warnings.iter().any(|(_, severity)| *severity == Severity::Denied);
        match self.searched.interrupt.map_or(self.run.status, Status::Signalled) {
            Status::PASSED if !self.errors.is_empty() => Status::NOT_RUN,
            status if is_red => status.and_fail(),
            status => status,
        }
    }
}
