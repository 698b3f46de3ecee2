//! Moves the store that version 0.2.0 kept in the target directory.
//!
//! The files are in the new store before its journal names them, and leave the old one last. So a
//! kill at any point loses nothing.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::journal::Journal;
use super::original::{Fingerprint, Original};
use super::record::RunInfo;
use super::restore::keep_copy;
use super::revisions::{Revision, Revisions};
use crate::paths::{CACHE_TAG, StoredPath, resolved};
use crate::{messages, state, sys};

/// The files by which an old store kept out of git and backups, and its locks.
const MARKERS: [&str; 4] = [CACHE_TAG, ".gitignore", "made-parent", "migration.lock"];

/// The stores that may lie in `target_dir`, the earlier first. A search that was killed left the second.
pub(crate) fn old_stores(target_dir: &Path) -> [PathBuf; 2] {
    let store = target_dir.join(state::NAME);
    [store.clone(), store.join("forced")]
}

/// Moves what the old stores in `target_dir` have of the workspace at `root` to its `store`.
///
/// What cannot be moved stays where it is, and `--undo` still finds it there.
pub(crate) fn relocate(target_dir: &Path, root: &Path, store: &Path) {
    let old = old_stores(target_dir);
    if !old[0].is_dir() || resolved(&old[0]) == store || sys::stranger_id(&old[0]).is_some() {
        return;
    }
    let moved = old.iter().try_for_each(|old| move_runs(old, root, store)).and_then(|()| {
        // The projects that share the target directory take their own runs, and the last takes the rest.
        if old.iter().any(|old| Journal::exists(old)) {
            Ok(())
        } else {
            Ok(move_rest(&old[0], store)?)
        }
    });
    if let Err(error) = moved {
        messages::note(&format!(
            "cannot move the undo store out of the target directory: {error:#}"
        ));
    }
}

fn move_runs(old: &Path, root: &Path, store: &Path) -> Result<()> {
    if !Journal::exists(old) {
        return Ok(());
    }
    let journal = Journal::take(old, || messages::note("waiting for another run to end"))?;
    let mut left = Revisions::of(journal.read()?);
    let is_own = |run: &&RunInfo| run.current_root(old, &[root.to_owned()]) == root;
    let runs: HashMap<_, _> =
        left.runs.values().filter(is_own).map(|run| (run.id, run.clone())).collect();
    let (mut own, mut files) = (Revisions::default(), Vec::new());
    for (path, revisions) in &mut left.paths {
        for mut revision in revisions.extract_if(.., |revision| runs.contains_key(&revision.run)) {
            files.extend(revision.original.files().map(|name| old.join(name)));
            copy_original(&mut revision, old, store)?;
            let path = runs[&revision.run].path_under(root, path);
            own.paths.entry(path.into()).or_default().push(revision);
        }
    }
    for run in runs.into_values() {
        let RunInfo { root, store_in_root, .. } = RunInfo::new(run.id, root, store);
        own.runs.insert(run.id, RunInfo { root, store_in_root, ..run });
    }
    if !own.paths.is_empty() {
        Journal::share(store)?.append(&own.to_records())?;
        messages::note(&format!(
            "moved the undo store from {} to {}",
            old.display(),
            store.display()
        ));
    }
    journal.replace(&left.to_records())?;
    files.iter().for_each(|file| drop(std::fs::remove_file(file)));
    Ok(())
}

/// Gives the new store the files of `revision`. A hard link to a user's file cannot cross to another disk.
fn copy_original(revision: &mut Revision, old: &Path, store: &Path) -> io::Result<()> {
    let link = |name: &StoredPath| {
        let to = store.join(&**name);
        state::create(store)?;
        fs_err::create_dir_all(to.with_file_name(""))?;
        // A move that was killed may have left half of it.
        let _ = std::fs::remove_file(&to);
        io::Result::Ok(std::fs::hard_link(old.join(&**name), to).is_ok())
    };
    let copy = |name: &StoredPath| keep_copy(&old.join(&**name), &store.join(&**name));
    match &mut revision.original {
        Original::File { copy: name, link: other_name, .. } => {
            if !link(name)? {
                copy(name)?;
            }
            if let Some(name) = other_name
                && !link(name)?
            {
                *other_name = None;
            }
        }
        Original::Unsaved { link: Some(name), .. } if !link(name)? => {
            copy(name)?;
            if let Some(found @ Fingerprint::Other { mode, modified: Some(modified), .. }) =
                revision.found
                && Fingerprint::at(&old.join(&**name))?
                    .is_some_and(|kept| kept.has_same_content(found))
            {
                revision.original =
                    Original::File { copy: name.clone(), mode, modified, link: None };
            }
        }
        _ => {}
    }
    Ok(())
}

/// Moves the files that no journal names, such as what earlier undos took away, and removes `old`.
fn move_rest(old: &Path, store: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(old).contents_first(true) {
        let entry = entry?;
        let (path, inside) = (entry.path(), entry.path().strip_prefix(old).unwrap_or(entry.path()));
        let inside = inside.strip_prefix("forced").unwrap_or(inside);
        let is_own = ["originals", "replaced", "strays", "undo-journal.damaged"]
            .iter()
            .any(|name| inside.starts_with(name));
        if entry.file_type().is_dir() {
            let _ = std::fs::remove_dir(path);
        } else if MARKERS.iter().any(|name| inside == Path::new(name)) {
            fs_err::remove_file(path)?;
        } else if is_own {
            let to = store.join(inside);
            state::create(store)?;
            fs_err::create_dir_all(to.with_file_name(""))?;
            if std::fs::rename(path, &to).is_err() {
                keep_copy(path, &to)?;
                fs_err::remove_file(path)?;
            }
        }
    }
    Ok(())
}
