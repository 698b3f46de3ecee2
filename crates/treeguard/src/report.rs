//! What the guards find, as data. `render` turns it into text.

use crate::finding::{CtimeOnly, Finding};
use crate::git;

/// All that a check has to say. `{}` prints it, and `{:#}` adds terminal colours.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// What was left, sorted by place and path. Any finding fails a run.
    pub findings: Vec<Finding>,
    /// Where a guard could not look. A warning does not fail a run.
    pub warnings: Vec<String>,
    /// What helps to read the findings.
    pub notes: Vec<String>,
}

impl Report {
    /// Whether nothing was found.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    /// Adds all that `other` says.
    pub fn merge(&mut self, other: Self) {
        if !other.is_clean() {
            self.findings.extend(other.findings);
            self.findings.sort_by(|a, b| (a.place, &a.path, a.pid).cmp(&(b.place, &b.path, b.pid)));
        }
        self.warnings.extend(other.warnings);
        self.notes.extend(other.notes);
    }

    /// Drops each finding with a [`CtimeOnly`] that a hard link explains, or whose file is as git has it.
    ///
    /// Any other stays, since nothing here knows what the file held before.
    pub fn resolve_doubts_with_git(&mut self) {
        let touched = self
            .findings
            .iter()
            .filter(|finding| finding.ctime_only == Some(CtimeOnly::OnlyTouched));
        let unchanged =
            git::files_as_in_index(touched.map(|finding| finding.absolute.as_path()).collect());
        self.findings.retain_mut(|finding| {
            finding.ctime_only.take() != Some(CtimeOnly::Relinked)
                && !unchanged.contains(&finding.absolute)
        });
    }

    pub(crate) fn warning(text: String) -> Self {
        Self { warnings: vec![text], ..Self::default() }
    }
}

impl FromIterator<Finding> for Report {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        let mut report = Self::default();
        report.merge(Self { findings: findings.into_iter().collect(), ..Self::default() });
        report
    }
}
