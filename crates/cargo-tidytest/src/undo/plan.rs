//! Decides which paths an undo puts back, and which it leaves alone.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use treeguard::text;

use super::original::{Fingerprint, Original, link_above};
use super::record::inode;
use super::revisions::{Revision, Revisions};
use crate::paths::StoredPath;
use crate::{git, sys};

/// One path of the journal.
pub(super) struct Item<'s> {
    /// Where it is now.
    pub(super) path: PathBuf,
    /// Where the journal has it. That differs if the project has moved.
    pub(super) key: &'s StoredPath,
    /// The root of its workspace.
    pub(super) root: PathBuf,
    /// The revisions to undo. There is at least one.
    pub(super) chain: &'s [Revision],
    /// The revisions before someone else changed it. Their originals stay in the store.
    pub(super) earlier: &'s [Revision],
}

/// What an undo does with one path.
#[derive(Debug, PartialEq)]
pub(super) enum Choice {
    /// The path is already as it was before the run.
    Done,
    Restore,
    /// The path is the user's now, for this reason.
    Leave(String),
    /// The path cannot be put back, for this reason.
    Impossible(String),
}

impl Item<'_> {
    pub(super) fn original(&self) -> &Original {
        &self.chain[0].original
    }

    pub(super) fn last(&self) -> &Revision {
        &self.chain[self.chain.len() - 1]
    }
}

/// The paths that runs of the workspaces at `roots` changed, each directory before what it holds.
pub(super) fn items<'s>(
    revisions: &'s Revisions,
    store: &Path,
    roots: &[PathBuf],
) -> Vec<Item<'s>> {
    let now: HashMap<_, _> =
        revisions.runs.values().map(|run| (run.id, run.current_root(store, roots))).collect();
    let item = |(key, all): (&'s StoredPath, &'s Vec<Revision>)| {
        let chain = revisions.chain(all);
        let run = &revisions.runs[&chain.last()?.run];
        let root = Some(&now[&run.id]).filter(|root| roots.contains(root))?.clone();
        let path = run.path_under(&root, key);
        Some(Item { path, key, root, chain, earlier: &all[..all.len() - chain.len()] })
    };
    let mut items: Vec<_> = revisions.paths.iter().filter_map(item).collect();
    items.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    items
}

pub(super) struct Planner<'p> {
    revisions: &'p Revisions,
    store: &'p Path,
    /// The paths that will be put back.
    planned: HashSet<PathBuf>,
    /// The paths that commits have changed since each commit. git is asked once for each.
    committed: HashMap<&'p str, HashSet<PathBuf>>,
}

impl<'p> Planner<'p> {
    pub(super) fn new(revisions: &'p Revisions, store: &'p Path) -> Self {
        Self { revisions, store, planned: HashSet::new(), committed: HashMap::new() }
    }

    /// The items must come in order.
    pub(super) fn choose(&mut self, item: &Item<'_>) -> Choice {
        let (path, original) = (&item.path, item.original());
        // In a dry run, a directory above it may still be closed.
        let now = Fingerprint::at(path).unwrap_or(item.last().left.flatten());
        let choice = match link_above(path) {
            _ if self.is_done(item, now) => Choice::Done,
            Some(link) if !self.planned.contains(link) => {
                Choice::Leave(format!("{} is a link now", text::path(link)))
            }
            _ if !self.is_as_left(item, now) => {
                Choice::Leave("it has changed since the tests left it".to_owned())
            }
            _ if self.was_committed(item) => {
                Choice::Leave("it was committed since the run".to_owned())
            }
            _ => match original {
                Original::Unsaved { reason, .. } if self.unsaved_source(item, now).is_none() => {
                    Choice::Impossible(format!("its original was not saved, since {reason}"))
                }
                Original::Leftover => {
                    Choice::Impossible("the journal has lost its original".to_owned())
                }
                _ => Choice::Restore,
            },
        };
        if choice == Choice::Restore {
            self.planned.insert(path.clone());
        }
        choice
    }

    /// Where a file that could not be copied still is: at its path, or under its name in the store.
    fn unsaved_source(&self, item: &Item<'_>, now: Option<Fingerprint>) -> Option<Fingerprint> {
        let kept = item
            .original()
            .content()
            .and_then(|link| Fingerprint::at(&self.store.join(link)).ok()?);
        [now, kept]
            .into_iter()
            .flatten()
            .find(|file| item.chain[0].found.is_some_and(|found| found.has_same_content(*file)))
    }

    fn is_done(&self, item: &Item<'_>, now: Option<Fingerprint>) -> bool {
        match item.original() {
            Original::Unsaved { .. } => now.is_some() && now == item.chain[0].found,
            original @ Original::File { link: Some(link), .. } => {
                original.is_at(&item.path, self.store)
                    && original.is_at(&self.store.join(&**link), self.store)
            }
            original => original.is_at(&item.path, self.store),
        }
    }

    fn is_as_left(&self, item: &Item<'_>, now: Option<Fingerprint>) -> bool {
        let (last, run) = (item.last(), &self.revisions.runs[&item.last().run]);
        let was_copied = || inode(&item.root) != run.root_inode;
        let is_same_but_for_inode = last.left.flatten().map(Fingerprint::without_inode)
            == now.map(Fingerprint::without_inode);
        // An undo that was cut short may have cleared the way, opened a directory, or begun to mend a file.
        let is_half_done = match (now, item.original()) {
            (
                Some(Fingerprint::Other { inode: own, .. }),
                Original::File { link: Some(link), .. },
            ) => own == inode(&self.store.join(&**link)),
            (Some(now @ Fingerprint::Other { .. }), Original::Unsaved { .. }) => {
                item.chain[0].found.is_some_and(|found| found.has_same_content(now))
            }
            (now, _) => now.is_none_or(Fingerprint::is_dir),
        };
        // It may also have mended this file under another of its names.
        let is_same_file = matches!((last.left.flatten(), now), (Some(Fingerprint::Other { inode: then, .. }), Some(Fingerprint::Other { inode, .. })) if then == inode)
            && item.path.symlink_metadata().is_ok_and(|file| sys::has_other_names(&file));
        self.revisions.is_as_left(last, now)
            || last.left.is_some() && is_same_but_for_inode && was_copied()
            || last.is_undoing && (is_half_done || is_same_file)
    }

    fn was_committed(&mut self, item: &Item<'_>) -> bool {
        let Some(head) = &self.revisions.runs[&item.chain[0].run].head else { return false };
        let list = || {
            git::paths(
                &item.root,
                &["diff", "--name-only", "--no-renames", "--relative", "-z", head, "HEAD"],
            )
        };
        self.committed.entry(head).or_insert_with(list).contains(&item.path)
    }
}
