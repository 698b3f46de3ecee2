//! Keeps the store from growing with each run: it has one copy of equal originals, and none that git has.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::journal::ORIGINALS;
use super::original::{Original, have_same_bytes};
use super::revisions::{Revision, Revisions};
use crate::git;
use crate::paths::StoredPath;

/// The directory in the store that stands for git's objects. A file there exists only during an undo.
pub(super) const IN_GIT: &str = "in-git";

/// Shrinks `revisions` after the `run` in the workspace at `root`. No run may be recording.
///
/// The caller removes the files that are no longer named, once it has written the journal.
pub(super) fn compact(revisions: &mut Revisions, store: &Path, root: &Path, run: u64) {
    let own_dir = Path::new(ORIGINALS).join(run.to_string());
    let mut renamed = in_git(revisions, store, root, &own_dir);
    renamed.extend(duplicates(revisions, store, &own_dir, &renamed));
    for revision in revisions.paths.values_mut().flatten() {
        if let Original::File { copy, .. } = &mut revision.original
            && let Some(other) = renamed.get(copy)
        {
            *copy = other.clone();
        }
    }
    let mut paths = std::mem::take(&mut revisions.paths);
    paths.retain(|path, own| {
        drop_superseded(revisions, own);
        let only_added =
            own.iter().all(|one| matches!(one.original, Original::Absent | Original::Leftover));
        let is_gone = || {
            path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        };
        !(only_added && own.iter().all(|one| *revisions.runs[&one.run].root == *root) && is_gone())
    });
    revisions.paths = paths;
}

/// The id of the blob that `copy` stands for, if git has that original.
pub(super) fn blob(copy: &Path) -> Option<&str> {
    copy.strip_prefix(IN_GIT).ok()?.to_str()
}

/// Has git write those of `originals` that it has into the store.
pub(super) fn fetch_from_git<'o>(
    originals: impl Iterator<Item = &'o Original>,
    store: &Path,
    root: &Path,
) -> Result<()> {
    let blobs: HashSet<_> = originals.filter_map(|original| blob(original.content()?)).collect();
    if blobs.is_empty() {
        return Ok(());
    }
    fs_err::create_dir_all(store.join(IN_GIT))?;
    git::write_blobs(root, &Vec::from_iter(blobs), &store.join(IN_GIT))
}

/// Each path with each copy that it has.
fn copies(revisions: &Revisions) -> impl Iterator<Item = (&Path, &StoredPath)> {
    revisions.paths.iter().flat_map(|(path, own)| {
        own.iter().filter_map(move |revision| match &revision.original {
            Original::File { copy, .. } => Some((&**path, copy)),
            _ => None,
        })
    })
}

/// The new name for each copy in `own_dir` whose very bytes the last commit has at its path.
///
/// The index would not do, since git discards what was only staged.
fn in_git(
    revisions: &Revisions,
    store: &Path,
    root: &Path,
    own_dir: &Path,
) -> HashMap<StoredPath, StoredPath> {
    let mut own: Vec<_> = copies(revisions).filter(|(_, copy)| copy.starts_with(own_dir)).collect();
    let committed = if own.is_empty() { HashMap::new() } else { git::committed_blobs(root) };
    own.retain(|(path, _)| committed.contains_key(*path));
    let files: Vec<PathBuf> = own.iter().map(|(_, copy)| store.join(&***copy)).collect();
    let same = own
        .into_iter()
        .zip(git::blob_ids(root, &files))
        .filter(|((path, _), id)| committed[*path] == *id);
    same.map(|((_, copy), id)| (copy.clone(), Path::new(IN_GIT).join(id).into())).collect()
}

/// For each copy in `own_dir` that is not `renamed`, another copy with the same bytes, if there is one.
fn duplicates(
    revisions: &Revisions,
    store: &Path,
    own_dir: &Path,
    renamed: &HashMap<StoredPath, StoredPath>,
) -> HashMap<StoredPath, StoredPath> {
    let all = copies(revisions).map(|(_, copy)| copy).filter(|copy| !renamed.contains_key(copy));
    let (own, older): (Vec<_>, Vec<_>) = all.partition(|copy| copy.starts_with(own_dir));
    if own.is_empty() {
        return HashMap::new();
    }
    let file = |copy: &StoredPath| store.join(&**copy);
    let mut by_size = HashMap::<u64, Vec<&StoredPath>>::new();
    for copy in older.into_iter().chain(own) {
        if let Ok(metadata) = file(copy).metadata() {
            by_size.entry(metadata.len()).or_default().push(copy);
        }
    }
    let mut duplicates = HashMap::new();
    for same in
        by_size.values().filter(|same| same.len() > 1 && same[same.len() - 1].starts_with(own_dir))
    {
        let mut first_with = HashMap::new();
        for &copy in same {
            let first = *first_with.entry(hash(&file(copy)).ok()).or_insert(copy);
            if first != copy
                && copy.starts_with(own_dir)
                && have_same_bytes(&file(first), &file(copy)).unwrap_or(false)
            {
                duplicates.insert(copy.clone(), first.clone());
            }
        }
    }
    duplicates
}

fn hash(file: &Path) -> std::io::Result<u128> {
    let (mut file, mut buffer) = (std::fs::File::open(file)?, vec![0; 1 << 16]);
    let mut hasher = twox_hash::XxHash3_128::new();
    while let length @ 1.. = std::io::Read::read(&mut file, &mut buffer)? {
        hasher.write(&buffer[..length]);
    }
    Ok(hasher.finish_128())
}

/// Drops those of one path's revisions that no undo will put back, unless they alone have their bytes.
fn drop_superseded(revisions: &Revisions, own: &mut Vec<Revision>) {
    let length = revisions.chain(own).len();
    let (earlier, latest) = own.split_at(own.len() - length.max(1));
    let mut held: HashSet<_> = latest.iter().filter_map(|one| one.original.content()).collect();
    let mut kept = Vec::new();
    for revision in earlier {
        if revision.original.content().is_some_and(|copy| blob(copy).is_none() && held.insert(copy))
        {
            kept.push(revision.clone());
        }
    }
    kept.extend_from_slice(latest);
    // Two revisions that become neighbours may look like one change by chance.
    if revisions.chain(&kept).len() == length {
        *own = kept;
    }
}
