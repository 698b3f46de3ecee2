//! The allowances that a binary's own guards hand over. They cover only what that binary left.

use std::path::Path;

use treeguard::internal::{Allowances, last_touched};
use treeguard::{Change, Finding, Place, Report};

use crate::plan::Run;

pub(crate) struct Handed<'r> {
    runs: &'r [Run],
    /// Each distinct list, compiled; under nextest many runs share one.
    lists: Vec<(&'r Run, Allowances)>,
}

impl<'r> Handed<'r> {
    pub(crate) fn of(runs: &'r [Run]) -> Self {
        let mut lists: Vec<(&Run, _)> = Vec::new();
        for run in runs.iter().filter(|run| !run.allowances.is_empty()) {
            if lists.iter().all(|(known, _)| known.allowances != run.allowances) {
                lists.push((run, Allowances::new(&run.allowances)));
            }
        }
        Self { runs, lists }
    }

    /// Drops the findings that their binary allows. The temp folder must still be there.
    pub(crate) fn sift(&self, report: &mut Report, root: &Path, temp: &Path) {
        report.findings.retain(|finding| {
            let folder = if finding.place == Place::Temp { temp } else { root };
            let is_allowed = |(example, allowances): &(&Run, Allowances)| {
                allowances.cover(finding, root) && !self.is_anothers(finding, folder, example)
            };
            !self.lists.iter().any(is_allowed)
        });
    }

    /// Whether it was written while binaries ran, and none of them had the list of `example`.
    fn is_anothers(&self, finding: &Finding, folder: &Path, example: &Run) -> bool {
        let time =
            last_touched(&folder.join(&finding.path)).filter(|_| finding.change != Change::Deleted);
        let mut running = self
            .runs
            .iter()
            .filter(|run| time.is_some_and(|time| run.may_have_written_at(time)))
            .peekable();
        running.peek().is_some() && running.all(|run| run.allowances != example.allowances)
    }
}
