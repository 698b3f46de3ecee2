//! What the lints are given, and what they give back.

use std::path::{Path, PathBuf};

use tidytest_trace::Site;
use treeguard::{Change, Finding, Place, ToolOutput};

use crate::levels::Lint;
use crate::project::Project;
use crate::tracing::{Area, Areas};

pub(crate) struct Scope<'s> {
    pub(crate) subject: &'s Project,
    pub(crate) areas: &'s Areas,
    pub(crate) tool_output: &'s ToolOutput,
    /// The paths that differ after the run, whether or not they are findings in the end.
    pub(crate) left: &'s [PathBuf],
}

/// What may be a warning, before any name is known.
pub(super) struct Candidate {
    pub(super) lint: Lint,
    pub(super) subject: String,
    pub(super) sites: Vec<Site>,
    /// The sites that only looked the path up. They count if they were about to delete it.
    pub(super) lookups: Vec<Site>,
    /// Whether a test removes the path, or tries to.
    pub(super) deletes: bool,
}

impl Scope<'_> {
    /// `path` as a finding would have it, for `allow` entries to match.
    pub(super) fn as_finding(&self, path: &Path) -> Finding {
        let (place, base) = match self.areas.find(path) {
            (_, Area::Tree | Area::TargetTemp) if path.starts_with(&*self.subject.tree.root) => {
                (Place::Tree, &*self.subject.tree.root)
            }
            (top, Area::Temp) => (Place::Temp, top),
            (top, Area::Home) => (Place::Home, top),
            _ => (Place::Outside, Path::new("")),
        };
        Finding::new(place, Change::Modified, base, path.strip_prefix(base).unwrap_or(path))
    }

    /// `path` in a form that is the same from run to run.
    pub(super) fn subject_for(&self, path: &Path) -> String {
        let finding = self.as_finding(path);
        let prefix = match finding.place {
            Place::Temp => "$TMPDIR/",
            Place::Home => "~/",
            _ => "",
        };
        format!("{prefix}{}", finding.path_text())
    }
}

impl Candidate {
    pub(super) fn new(lint: Lint, subject: String, sites: Vec<Site>) -> Self {
        Self { lint, subject, sites, lookups: Vec::new(), deletes: false }
    }
}

/// Whether `sites` belong to two tests or more.
pub(super) fn spans_tests(sites: impl IntoIterator<Item = Site>) -> bool {
    let mut tests = sites.into_iter().filter_map(|site| site.test);
    tests.next().is_some_and(|first| tests.any(|test| test != first))
}
