//! `cargo tidytest --undo`: undoes each run of the project, and says what it did.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use testmain::Status;
use treeguard::text;

use super::journal::Journal;
use super::plan::{self, Item};
use super::record::{Event, Record};
use super::restore::{Restoration, Undo};
use super::revisions::{Revision, Revisions};
use crate::messages;

/// The directory in the store that has one for what each undo took away.
const REPLACED: &str = "replaced";

/// Undoes the runs of the workspaces at `roots` that are recorded in `stores`.
pub(crate) fn main(stores: &[PathBuf], roots: &[PathBuf], dry_run: bool) -> Result<Status> {
    let (mut is_whole, mut is_idle) = (true, true);
    for store in stores.iter().filter(|store| Journal::exists(store)) {
        let mut journal = Journal::take(store, || {
            messages::note("waiting for another run of this project to end")
        })?;
        let revisions = Revisions::of(journal.read()?);
        let items = plan::items(&revisions, store, roots);
        let replaced = store
            .join(REPLACED)
            .join(UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().to_string());
        let undo = Undo {
            journal: &mut journal,
            revisions: &revisions,
            store,
            replaced: &replaced,
            dry_run,
            opened: Default::default(),
        };
        let outcomes = undo.run(&items)?;

        report(&items, &outcomes, store, dry_run);
        if replaced.exists() {
            messages::note(&format!("what it took away is in {}", shown(&replaced)));
        }
        is_idle &= outcomes.iter().all(|outcome| *outcome == Restoration::Unchanged);
        is_whole &= !outcomes.iter().any(|outcome| {
            matches!(
                outcome,
                Restoration::Impossible(_) | Restoration::Failed(_) | Restoration::NotReached
            )
        });
        if !dry_run {
            conclude(journal, store, &items, &outcomes)?;
        }
    }
    if is_idle {
        messages::note(
            "there is nothing to undo; only traced runs are recorded, since an untraced one cannot tell the tests' files from yours",
        );
    }
    Ok(if is_whole { Status::PASSED } else { Status::FAILED })
}

/// Closes the paths that need no more work, and only then drops the copies that are back in place.
fn conclude(
    mut journal: Journal,
    store: &Path,
    items: &[Item<'_>],
    outcomes: &[Restoration],
) -> Result<()> {
    let record = |(item, outcome): (&Item<'_>, &Restoration)| {
        let event = match outcome {
            Restoration::NotReached => return None,
            Restoration::Failed(_) if !item.last().has_failed => Event::Failed,
            _ => Event::Closed,
        };
        Some(Record::Path { run: item.last().run, path: item.key.clone(), event })
    };
    journal.append(&items.iter().zip(outcomes).filter_map(record).collect::<Vec<_>>())?;
    for (item, _) in items
        .iter()
        .zip(outcomes)
        .filter(|(_, outcome)| matches!(outcome, Restoration::Unchanged | Restoration::Restored))
    {
        item.original().discard(store);
    }
    let mut left = Revisions::of(journal.read()?);
    // A directory that was only opened has its mode again.
    left.paths.retain(|path, revisions| !matches!(&revisions[..], [only] if only.is_undoing && only.left.is_none() && only.original.is_at(path, store)));
    journal.replace(&left.to_records())
}

fn report(items: &[Item<'_>], outcomes: &[Restoration], store: &Path, dry_run: bool) {
    let kept = |revisions: &[Revision]| {
        Some(shown(&store.join(revisions.iter().find_map(|revision| revision.original.content())?)))
    };
    for (item, outcome) in items.iter().zip(outcomes) {
        let path = shown(&item.path);
        let original =
            kept(item.chain).map(|copy| format!("; its original is in {copy}")).unwrap_or_default();
        match outcome {
            Restoration::Unchanged | Restoration::NotReached => {}
            Restoration::Removed => {
                messages::step(if dry_run { "would remove" } else { "removed" }, &path)
            }
            Restoration::Restored => {
                messages::step(if dry_run { "would restore" } else { "restored" }, &path)
            }
            Restoration::Left(reason) => {
                messages::step("left alone", &format!("{path}: {reason}{original}"))
            }
            Restoration::Impossible(reason) => {
                let rest = kept(item.chain)
                    .map(|link| format!("; what the tests made of it is in {link}"))
                    .unwrap_or_default();
                messages::error(&format!("cannot undo the change to {path}: {reason}{rest}"))
            }
            Restoration::Failed(error) => {
                let next = if item.last().has_failed {
                    "it will not be tried again"
                } else {
                    "the next `--undo` tries once more"
                };
                messages::error(&format!(
                    "cannot undo the change to {path}: {error}{original}; {next}"
                ))
            }
        }
        if let Some(copy) = kept(item.earlier) {
            messages::note(&format!(
                "{path} changed between two runs; an older original is in {copy}"
            ));
        }
    }
}

fn shown(path: &Path) -> String {
    let current = std::env::current_dir().unwrap_or_default();
    text::path(
        path.strip_prefix(current)
            .ok()
            .filter(|inside| !inside.as_os_str().is_empty())
            .unwrap_or(path),
    )
}
