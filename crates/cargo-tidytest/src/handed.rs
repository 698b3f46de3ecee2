//! The allowances that a binary's own guards hand over. They cover only what that binary left.

use std::path::Path;

use treeguard::internal::{Allowance, last_touched};
use treeguard::{Change, Place, Report};

use crate::plan::Run;

/// Drops the findings that their binary allows. The temp folder must still be there.
pub(crate) fn sift(report: &mut Report, runs: &[Run], root: &Path, temp: &Path) {
    // Under nextest, many runs in a row share one list.
    let mut lists: Vec<_> = runs.iter().map(|run| &run.allowances).collect();
    lists.dedup();
    report.findings.retain(|finding| {
        let allows =
            |list: &Vec<Allowance>| list.iter().any(|allowance| allowance.covers(finding, root));
        if !lists.iter().any(|list| allows(list)) {
            return true;
        }
        let folder = if finding.place == Place::Temp { temp } else { root };
        let time =
            last_touched(&folder.join(&finding.path)).filter(|_| finding.change != Change::Deleted);
        // Where the time points at no binary, it may be the one that allows it.
        let mut running = runs
            .iter()
            .filter(|run| time.is_some_and(|time| run.may_have_written_at(time)))
            .peekable();
        running.peek().is_some() && !running.any(|run| allows(&run.allowances))
    });
}
