use std::collections::HashSet;
use std::fmt;

use testmain::Status;

use crate::finding::{Change, Finding, Place};
use crate::report::Report;

/// Something that was started before the tests, and tells afterwards what they left.
pub trait Check {
    /// What was left. No allowlist has been applied.
    fn finish(&self) -> Report;

    /// Keeps any file that this check would remove and that has one of these sizes.
    ///
    /// They are the sizes of the user's files that were deleted or overwritten, so such a file may
    /// be a backup that a failing test never put back.
    fn keep_copies(&self, _sizes: &HashSet<u64>) {}
}

/// Several checks around one run. Their scratch directories go when this is dropped.
#[derive(Default)]
pub struct Checks(Vec<Box<dyn Check>>);

impl Checks {
    /// A set with no checks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a check that has started.
    pub fn add(&mut self, check: impl Check + 'static) {
        self.0.push(Box::new(check));
    }

    /// What all of them found, after tests that ended with `status`.
    pub fn finish(&self, status: Status) -> Report {
        let mut report = Report::default();
        for check in &self.0 {
            report.merge(check.finish());
        }
        // A test that passed has put back any file that it only borrowed.
        let is_lost = |finding: &&Finding| {
            finding.place == Place::Tree
                && finding.ctime_only.is_none()
                && (finding.change == Change::Deleted || !status.passed())
        };
        let lost = report.findings.iter().filter(is_lost);
        let sizes: HashSet<_> =
            lost.filter_map(|finding| finding.old_len).filter(|&len| len > 0).collect();
        if !sizes.is_empty() {
            for check in &self.0 {
                check.keep_copies(&sizes);
            }
        }
        report
    }
}

impl fmt::Debug for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checks").finish_non_exhaustive()
    }
}
