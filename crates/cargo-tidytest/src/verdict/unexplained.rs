//! Changes that no traced call accounts for.

use std::ffi::OsStr;
use std::path::Path;

use tidytest_trace::{Action, Effect, Trace};
use treeguard::{Finding, Place, Report};

use crate::attribution::Attribution;
use crate::{runner, sys};

const MOST_NAMES: usize = 5;

/// Drops the files whose change time alone moved, unless a test wrote other bytes to them.
pub(super) fn confirm_ctime_changes(report: &mut Report, attribution: &Attribution<'_>) {
    if let Some(recording) = &attribution.recording {
        let is_fully_traced = attribution.untraced().next().is_none();
        report.findings.retain_mut(|finding| {
            finding.has_same_bytes = recording.same_bytes.contains(&finding.absolute);
            if finding.ctime_only.is_none() {
                return true;
            }
            let is_rewritten =
                !finding.has_same_bytes && was_written(&recording.trace, &finding.absolute);
            finding.ctime_only.take_if(|_| is_rewritten);
            is_rewritten || !is_fully_traced && !finding.has_same_bytes
        });
    }
    report.resolve_doubts_with_git();
}

/// Turns the changes that are the user's own, such as an editor's, into a note.
///
/// They stay findings if the tests had a way to make them unseen.
pub(super) fn remove_users_changes(
    report: &mut Report,
    attribution: &Attribution<'_>,
    ipc_dir: &Path,
) {
    let Some(trace) = attribution.trace().filter(|_| attribution.untraced().next().is_none())
    else {
        return;
    };
    let is_unexplained = |finding: &Finding| {
        let is_linked = || {
            finding
                .absolute
                .symlink_metadata()
                .is_ok_and(|now| trace.linked_inodes.contains(&sys::inode_and_mode(&now).0))
        };
        matches!(finding.place, Place::Tree | Place::Outside)
            && attribution.sites(finding).is_empty()
            && !is_linked()
    };
    let names: Vec<_> = report
        .findings
        .iter()
        .filter(|finding| is_unexplained(finding))
        .map(Finding::path_text)
        .collect();
    if names.is_empty() {
        return;
    }
    let mut listed = names[..names.len().min(MOST_NAMES)].join(", ");
    if names.len() > MOST_NAMES {
        listed += &format!(" and {} more", names.len() - MOST_NAMES);
    }
    match blind_spot(trace, ipc_dir) {
        Some(way) => report
            .notes
            .push(format!("no traced call changed {listed}, but the tests could have: {way}")),
        None => {
            report.findings.retain(|finding| !is_unexplained(finding));
            report.notes.push(format!("changed during the run, but not by the tests: {listed}"));
        }
    }
}

/// A hard link and a rename move a file's change time too, but write nothing.
fn was_written(trace: &Trace, path: &Path) -> bool {
    let touches =
        trace.paths.get(path.as_os_str()).into_iter().flat_map(|history| &history.touches);
    let mut writes =
        touches.filter(|touch| matches!(touch.effect, Effect::Current | Effect::Superseded));
    writes.any(|touch| {
        matches!(
            touch.action,
            Action::Create | Action::Truncate | Action::Append | Action::OpenForWriting
        )
    })
}

fn blind_spot(trace: &Trace, ipc_dir: &Path) -> Option<String> {
    // A server that a set-up script started belongs to the run, and has its variable.
    let variable = format!("{}={}", runner::MARKER, ipc_dir.display());
    let is_of_this_run = |pid: &u32| {
        tidytest_trace::environment(*pid).iter().any(|var| var == OsStr::new(&variable))
    };
    let foreign = || {
        trace
            .foreign_sockets
            .iter()
            .find(|address| !tidytest_trace::listeners(address).iter().any(is_of_this_run))
    };
    trace
        .blind_spots
        .first()
        .cloned()
        .or_else(|| Some(format!("a test talked to another program, at {}", foreign()?)))
}
