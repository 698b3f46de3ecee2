//! The records of the journal. A new kind goes at the end, so that the old ones keep their numbers.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::original::{Fingerprint, Original};
use crate::paths::StoredPath;
use crate::sys;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Record {
    /// What is known of a run so far. It replaces the earlier one with its id.
    Run(RunInfo),
    /// What happened to one path in one run.
    Path { run: u64, path: StoredPath, event: Event },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RunInfo {
    pub(super) id: u64,
    /// The workspace. Several may share a repository, and so a journal.
    pub(super) root: StoredPath,
    pub(super) root_inode: u64,
    /// The store's path from the root, if it lies inside. The two then move together.
    pub(super) store_in_root: Option<StoredPath>,
    /// When it was last known to be running.
    pub(super) alive: SystemTime,
    /// The commit that was checked out.
    pub(super) head: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Event {
    /// The tests are about to change the path, which is as `found`. This starts a revision.
    Before { original: Original, found: Option<Fingerprint> },
    /// The tests have finished with the path, and left it in this state.
    After(Option<Fingerprint>),
    /// The tests are about to change the path again.
    Again,
    /// The path ended up as it began, so the revision needs no undoing.
    Same,
    /// The user allowed the change, or asked for it.
    Wanted,
    /// An undo has begun to put it back.
    Undoing,
    /// An undo could not put it back.
    Failed,
    /// No revision so far is to be undone any more.
    Closed,
    /// The original was only linked, and has been copied now, since the tests are about to write to it.
    Saved(Original),
    /// The original belongs to this user and group, and not to those of the run.
    Owner(u32, u32),
}

impl RunInfo {
    pub(super) fn new(id: u64, root: &Path, store: &Path) -> Self {
        Self {
            id,
            root: root.into(),
            root_inode: inode(root),
            store_in_root: store.strip_prefix(root).ok().map(Into::into),
            alive: SystemTime::now(),
            head: None,
        }
    }

    /// Where its `path` is, now that its workspace is at `root`.
    pub(super) fn path_under(&self, root: &Path, path: &Path) -> PathBuf {
        path.strip_prefix(&*self.root)
            .map_or_else(|_| path.to_owned(), |inside| root.iter().chain(inside).collect())
    }

    /// Where its workspace is now, given that its journal is in `store`. It may have been renamed to
    /// one of `candidates`.
    pub(super) fn current_root(&self, store: &Path, candidates: &[PathBuf]) -> PathBuf {
        let with_store = self.store_in_root.as_ref().filter(|inside| store.ends_with(&***inside));
        let with_store = with_store.and_then(|inside| store.ancestors().nth(inside.iter().count()));
        let renamed = || {
            candidates
                .iter()
                .find(|root| !self.root.exists() && inode(root) == self.root_inode)
                .map(PathBuf::as_path)
        };
        with_store.or_else(renamed).unwrap_or(&self.root).to_owned()
    }
}

pub(super) fn inode(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| sys::inode_and_mode(&metadata).0)
}
