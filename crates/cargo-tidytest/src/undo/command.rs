//! `cargo tidytest --undo`: undoes each run of the project.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use testmain::Status;

use super::compaction::{IN_GIT, fetch_from_git};
use super::journal::{Journal, ORIGINALS, UNRECORDED};
use super::original::{discard, have_same_bytes};
use super::plan::{self, Item};
use super::record::{Event, Record};
use super::relocation::{old_stores, relocate};
use super::report::{Report, shown};
use super::restore::{Restoration, Undo};
use super::revisions::Revisions;
use crate::cli::Options;
use crate::paths::{CACHE_TAG, remove_all};
use crate::{messages, state};

/// The directory in the store that has one for what each undo took away.
const REPLACED: &str = "replaced";

/// Undoes the runs of the workspaces at `roots`, whose target directories are among `targets`.
pub(crate) fn main(roots: &[PathBuf], targets: &[PathBuf], options: &Options) -> Result<Status> {
    // A test may have removed the configuration that named the target directory.
    let inside =
        roots.iter().flat_map(|root| walkdir::WalkDir::new(root).min_depth(1).max_depth(2));
    let inside = inside.flatten().map(walkdir::DirEntry::into_path);
    let targets: Vec<_> = inside
        .filter(|dir| Journal::exists(&old_stores(dir)[0]) && dir.join(CACHE_TAG).exists())
        .chain(targets.iter().cloned())
        .collect();
    for (root, target) in
        roots.iter().flat_map(|root| targets.iter().map(move |target| (root, target)))
    {
        relocate(target, root, &state::dir(root, target));
    }
    // The later runs are undone first.
    let mut stores: Vec<_> = roots.iter().flat_map(|root| state::all(root)).collect();
    stores.extend(targets.iter().flat_map(|target| old_stores(target).into_iter().rev()));
    let (mut seen, mut outcomes) = (HashSet::new(), Vec::new());
    for store in stores.iter().filter(|store| seen.insert(*store) && Journal::exists(store)) {
        outcomes.extend(undo_store(store, roots, options)?);
    }
    let runs = stores
        .iter()
        .flat_map(|store| store.join(ORIGINALS).read_dir().into_iter().flatten().flatten());
    let unrecorded: BTreeSet<_> =
        runs.map(|run| run.path()).filter(|run| run.join(UNRECORDED).exists()).collect();
    for run in &unrecorded {
        messages::error(&format!(
            "one run could not write its journal, as on a full disk, so some of its originals are only in {}\n\
             help: copy back those that you miss, and then delete that directory",
            shown(run)
        ));
    }
    if unrecorded.is_empty() && outcomes.iter().all(|outcome| *outcome == Restoration::Unchanged) {
        messages::note(
            "there is nothing to undo; only traced runs are recorded, since an untraced one cannot tell the tests' files from yours",
        );
    }
    for store in roots.iter().flat_map(|root| state::of_other_users(root)).collect::<HashSet<_>>() {
        messages::note(&format!(
            "another user's runs are recorded in {}; only that user can undo them",
            shown(&store)
        ));
    }
    let has_failed = |outcome: &Restoration| {
        matches!(
            outcome,
            Restoration::Impossible(_) | Restoration::Failed { .. } | Restoration::NotReached
        )
    };
    Ok(if outcomes.iter().any(has_failed) || !unrecorded.is_empty() {
        Status::FAILED
    } else {
        Status::PASSED
    })
}

fn undo_store(store: &Path, roots: &[PathBuf], options: &Options) -> Result<Vec<Restoration>> {
    let dry_run = options.dry_run;
    let mut journal =
        Journal::take(store, || messages::note("waiting for another run of this project to end"))?;
    let revisions = Revisions::of(journal.read()?);
    let items = plan::items(&revisions, store, roots);
    let all = revisions.runs.values().map(|run| run.current_root(store, roots));
    for other in all.filter(|root| !roots.contains(root) && root.exists()).collect::<BTreeSet<_>>()
    {
        messages::note(&format!(
            "runs in {} are recorded too; to undo those, run this there",
            shown(&other)
        ));
    }
    if let Some(first) = items.first()
        && let Err(error) = fetch_from_git(items.iter().map(Item::original), store, &first.root)
    {
        messages::error(&format!("cannot get some originals back from git: {error:#}"));
    }
    let replaced =
        store.join(REPLACED).join(UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().to_string());
    let undo = Undo {
        journal: &mut journal,
        revisions: &revisions,
        store,
        replaced: &replaced,
        dry_run,
        opened: Default::default(),
    };
    let outcomes = undo.run(&items);
    remove_all(&store.join(IN_GIT))?;
    let outcomes = outcomes?;

    Report { store, dry_run, is_verbose: options.verbose }.print(&items, &outcomes);
    if replaced.exists() {
        drop_earlier_copies(&replaced);
        messages::note(&format!("what it took away is in {}", shown(&replaced)));
    }
    if !dry_run {
        conclude(journal, store, &items, &outcomes)?;
    }
    Ok(outcomes)
}

/// Closes the paths that need no more work, and only then drops the copies that are back in place.
fn conclude(
    mut journal: Journal,
    store: &Path,
    items: &[Item<'_>],
    outcomes: &[Restoration],
) -> Result<()> {
    let (mut records, mut needless, mut needed) = (Vec::new(), HashSet::new(), HashSet::new());
    for (item, outcome) in items.iter().zip(outcomes) {
        let is_back = matches!(outcome, Restoration::Unchanged | Restoration::Restored);
        if is_back { &mut needless } else { &mut needed }.extend(item.original().files());
        needed.extend(item.earlier.iter().flat_map(|revision| revision.original.files()));
        let event = match outcome {
            Restoration::NotReached => continue,
            Restoration::Failed { is_final: false, .. } => Event::Failed,
            _ => Event::Closed,
        };
        records.push(Record::Path { run: item.last().run, path: item.key.clone(), event });
    }
    journal.append(&records)?;
    let mut left = Revisions::of(journal.read()?);
    // One copy may be the original of several paths.
    needed.extend(left.files());
    discard(store, needless.difference(&needed).copied());
    // A directory that was only opened has its mode again.
    left.paths.retain(|path, revisions| !matches!(&revisions[..], [only] if only.is_undoing && only.left.is_none() && only.original.is_at(path, store)));
    journal.replace(&left.to_records())
}

/// Removes what the undo before took away, as far as `replaced` now has the same. A suite leaks the same on each run.
fn drop_earlier_copies(replaced: &Path) {
    let all = replaced
        .with_file_name("")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let Some(earlier) = all.filter(|dir| dir.as_path() < replaced).max() else { return };
    for entry in walkdir::WalkDir::new(&earlier).contents_first(true).into_iter().flatten() {
        let (old, new) = (
            entry.path(),
            replaced.join(entry.path().strip_prefix(&earlier).unwrap_or(entry.path())),
        );
        let Ok(kind) = new.symlink_metadata().map(|metadata| metadata.file_type()) else {
            continue;
        };
        if kind.is_dir() {
            let _ = std::fs::remove_dir(old);
        } else if kind.is_file()
            && entry.file_type().is_file()
            && have_same_bytes(old, &new).unwrap_or(false)
            || kind.is_symlink() && old.read_link().ok() == new.read_link().ok()
        {
            let _ = std::fs::remove_file(old);
        }
    }
}
