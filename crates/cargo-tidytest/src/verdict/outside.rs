//! What the trace shows outside the source tree.

use std::collections::HashSet;
use std::path::Path;

use testmain::scratch::is_scratch;
use tidytest_trace::Trace;
use treeguard::{Change, Finding, Place, Report};

use crate::tracing::{Area, Areas};

/// The calls that were refused, and what was added or modified and is still there.
pub(super) fn findings(trace: &Trace, areas: &Areas) -> Report {
    let finding = |change, path: &Path| Finding::new(Place::Outside, change, Path::new("/"), path);
    let mut findings: Vec<_> =
        trace.refused.keys().map(|path| finding(Change::Blocked, path.as_ref())).collect();
    let mut added = HashSet::new();
    for (path, history) in trace.paths.iter().map(|(path, history)| (Path::new(path), history)) {
        // The comparison has what the user allowed in the repository.
        let area = areas.of(path);
        if !area.is_outside()
            || area == Area::Repository
            || path.ancestors().any(|dir| added.contains(dir))
        {
            continue;
        }
        let is_written = trace.current_touches(path).any(|touch| touch.action.leaves_entry());
        if !is_written
            || path.symlink_metadata().is_err()
            || areas.leads_to_free(path)
            || holds_only_profiles(path)
        {
            continue;
        }
        if history.existed {
            findings.push(finding(Change::Modified, path));
            continue;
        }
        added.insert(path);
        if !is_scratch(path) {
            findings.push(Finding::added_whole(Place::Outside, Path::new("/"), path));
        }
    }
    findings.into_iter().collect()
}

/// Coverage makes the directory that `LLVM_PROFILE_FILE` names.
fn holds_only_profiles(dir: &Path) -> bool {
    let mut entries = dir.read_dir().into_iter().flatten().flatten().peekable();
    entries.peek().is_some()
        && entries
            .all(|entry| entry.path().extension().is_some_and(|extension| extension == "profraw"))
}
