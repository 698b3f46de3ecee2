//! The command's last word on a run, once it knows what became of each change.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;

use super::compaction::compact;
use super::journal::Journal;
use super::original::{Fingerprint, Original, discard};
use super::record::{Event, Record, RunInfo};
use super::revisions::{Revision, Revisions};
use crate::sys;

/// What the verdict says of a run's changes.
pub(crate) struct Closing<'c> {
    pub(crate) run: u64,
    /// The paths that the user allowed or asked for. They stay, with all that they hold.
    pub(crate) wanted: Vec<&'c Path>,
    /// When its last test ended.
    pub(crate) ended: SystemTime,
    /// The findings in traced tests' files, each with whether a test is known to have added it.
    pub(crate) findings: Vec<(&'c Path, bool)>,
}

/// Marks what is to stay, adds the findings that the tracer did not see coming, and drops the
/// records that no longer count.
pub(crate) fn close_run(workspace: &Path, store: &Path, closing: Closing<'_>) -> Result<()> {
    let Closing { run, wanted, ended, findings } = closing;
    if findings.is_empty() && !Journal::exists(store) {
        return Ok(());
    }
    let mut journal = Journal::share(store)?;
    let is_alone = journal.try_take();
    if !is_alone {
        journal = Journal::share(store)?;
    }
    let mut records = journal.read()?;
    let revisions = Revisions::of(records.clone());
    let (mut new, mut needless) = (Vec::new(), Vec::new());
    let mut add =
        |run, path: &Path, event| new.push(Record::Path { run, path: path.into(), event });

    let wanted: HashSet<_> = wanted.into_iter().collect();
    for (path, own) in revisions
        .paths
        .iter()
        .filter(|(path, _)| !wanted.is_empty() && path.ancestors().any(|dir| wanted.contains(dir)))
    {
        match own.as_slice() {
            // A log that is allowed would otherwise be saved again on each run.
            [.., earlier, last]
                if last.run == run
                    && earlier.is_wanted
                    && earlier.left == Some(last.found)
                    && last.original.content().is_some() =>
            {
                add(run, path, Event::Same);
                needless.push(&last.original);
            }
            [.., Revision { is_wanted: false, run, .. }] => add(*run, path, Event::Wanted),
            _ => {}
        }
    }
    let is_seen = |path: &Path| {
        revisions
            .paths
            .get(&path.into())
            .is_some_and(|own| own.iter().any(|revision| revision.run == run))
    };
    // An undo that waited for this run may have put a path back, and closed its record.
    let is_newer =
        |path: &Path| path.symlink_metadata().is_ok_and(|now| sys::changed(&now) > Some(ended));
    let unseen: Vec<_> =
        findings.into_iter().filter(|(path, _)| !is_seen(path) && !is_newer(path)).collect();
    for &(path, was_added) in &unseen {
        let reason = "the tracer did not see it change".to_owned();
        let original =
            if was_added { Original::Absent } else { Original::Unsaved { link: None, reason } };
        add(run, path, Event::Before { original, found: None });
        add(run, path, Event::After(Fingerprint::at(path).ok().flatten()));
    }
    if !unseen.is_empty() && !revisions.runs.contains_key(&run) {
        new.push(Record::Run(RunInfo::new(run, workspace, store)));
    }
    if !new.is_empty() {
        journal.append(&new)?;
        discard(store, needless.into_iter().flat_map(Original::files));
    }
    if !is_alone {
        return Ok(());
    }
    records.extend(new);
    let before = Revisions::of(Revisions::of(records.clone()).to_records());
    let mut after = before.clone();
    compact(&mut after, store, workspace, run);
    let fewest = after.to_records();
    if fewest != records || fewest.is_empty() {
        journal.replace(&fewest)?;
    }
    let needed: HashSet<_> = after.files().collect();
    discard(store, before.files().filter(|file| !needed.contains(file)));
    Ok(())
}
