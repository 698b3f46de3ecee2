//! Carries out an undo. What stands in an original's way is moved into the store.
//!
//! Each step is whole or not taken, and the journal says first which paths are in hand. So an undo
//! can be killed at any point, and run again.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use testmain::process::interrupted;

use super::compaction::blob;
use super::journal::Journal;
use super::original::{Fingerprint, Original, is_behind_link, look};
use super::plan::{Choice, Item, Planner};
use super::record::{Event, Record, inode};
use super::revisions::Revisions;
use crate::sys;

const OWNER_ALL: u32 = 0o700;
const OWNER_WRITE: u32 = 0o200;
/// The name of a file that is being put back.
const DRAFT: &str = ".tidytest-undo";

/// What became of one path.
#[derive(Debug, PartialEq)]
pub(super) enum Restoration {
    /// The path needed no change.
    Unchanged,
    Removed,
    Restored,
    Left(String),
    Impossible(String),
    /// It is tried again by the next undo, unless the failure `is_final`.
    Failed {
        error: String,
        is_final: bool,
    },
    /// An interrupt came first.
    NotReached,
}

pub(super) struct Undo<'u> {
    pub(super) journal: &'u mut Journal,
    pub(super) revisions: &'u Revisions,
    pub(super) store: &'u Path,
    /// Where what is taken away goes.
    pub(super) replaced: &'u Path,
    pub(super) dry_run: bool,
    /// The directories that had to be opened, with their modes.
    pub(super) opened: BTreeMap<PathBuf, u32>,
}

impl Undo<'_> {
    /// The outcome for each of `items`.
    pub(super) fn run(mut self, items: &[Item<'_>]) -> Result<Vec<Restoration>> {
        let mut planner = Planner::new(self.revisions, self.store);
        let mut outcomes = Vec::new();
        for item in items {
            let choice = planner.choose(item);
            // What lies inside a closed directory can be judged only once that is open.
            if choice == Choice::Restore && !self.dry_run {
                self.note(item, Event::Undoing)?;
                self.open_way_to(item)?;
            }
            outcomes.push(match choice {
                Choice::Done => Restoration::Unchanged,
                Choice::Restore => Restoration::NotReached,
                Choice::Leave(reason) => Restoration::Left(reason),
                Choice::Impossible(reason) => Restoration::Impossible(reason),
            });
        }
        let mut cleared = HashSet::new();
        for (item, outcome) in items
            .iter()
            .zip(&mut outcomes)
            .rev()
            .filter(|(_, outcome)| **outcome == Restoration::NotReached)
        {
            if interrupted().is_none() {
                *outcome =
                    self.clear(item, &mut cleared).unwrap_or_else(|error| failed(item, &error));
            }
        }
        for (item, outcome) in items
            .iter()
            .zip(&mut outcomes)
            .filter(|(_, outcome)| **outcome == Restoration::NotReached)
        {
            if interrupted().is_none() {
                let put_back = if self.dry_run { Ok(()) } else { self.put_back(item) };
                *outcome =
                    put_back.map_or_else(|error| failed(item, &error), |()| Restoration::Restored);
            }
        }
        if !self.dry_run {
            self.set_modes(items, &outcomes);
        }
        Ok(outcomes)
    }

    fn note(&mut self, item: &Item<'_>, event: Event) -> io::Result<()> {
        self.journal.append(&[Record::Path { run: item.last().run, path: item.key.clone(), event }])
    }

    /// Gives the owner all rights to each directory above `item` that hides it, to the one that holds
    /// it, and to the item itself. The journal gets each mode first.
    fn open_way_to(&mut self, item: &Item<'_>) -> io::Result<()> {
        let way: Vec<_> = item.path.ancestors().zip(item.key.ancestors()).enumerate().collect();
        let is_open = item.path.parent().is_some_and(|dir| {
            dir.metadata().is_ok_and(|dir| sys::inode_and_mode(&dir).1 & OWNER_ALL == OWNER_ALL)
        });
        for (distance, (dir, key)) in
            way.into_iter().take(if is_open { 1 } else { usize::MAX }).rev()
        {
            let needed = if distance > 1 { 0o100 } else { OWNER_ALL };
            let Ok(Some(found @ Fingerprint::Dir { mode })) = Fingerprint::at(dir) else {
                continue;
            };
            if mode & needed != needed {
                if self
                    .revisions
                    .paths
                    .get(&key.into())
                    .is_none_or(|revisions| self.revisions.chain(revisions).is_empty())
                {
                    let events = [
                        Event::Before { original: Original::Dir { mode }, found: Some(found) },
                        Event::Undoing,
                    ];
                    self.journal.append(&events.map(|event| Record::Path {
                        run: item.last().run,
                        path: key.into(),
                        event,
                    }))?;
                }
                if sys::set_mode(dir, mode | OWNER_ALL).is_ok() {
                    self.opened.insert(dir.to_owned(), mode);
                }
            }
        }
        Ok(())
    }

    /// Takes away what was added, or is a directory where a file was or the reverse.
    ///
    /// It gives `NotReached` if there is an original to put back next.
    fn clear(&self, item: &Item<'_>, cleared: &mut HashSet<PathBuf>) -> io::Result<Restoration> {
        let is_added = *item.original() == Original::Absent;
        let now = match look(&item.path) {
            Ok(Some(now))
                if is_added || now.is_dir() != matches!(item.original(), Original::Dir { .. }) =>
            {
                now
            }
            Err(error) if !self.dry_run => return Err(error),
            _ => return Ok(if is_added { Restoration::Removed } else { Restoration::NotReached }),
        };
        let entries = if now.is_dir() { item.path.read_dir().ok() } else { None };
        let mut inside = entries.into_iter().flatten().flatten();
        if inside.any(|inner| !cleared.contains(&inner.path())) {
            return Ok(Restoration::Left("it holds something that is to stay".to_owned()));
        }
        if !self.dry_run {
            self.take_away(item, now.is_dir())?;
        }
        cleared.insert(item.path.clone());
        Ok(if is_added { Restoration::Removed } else { Restoration::NotReached })
    }

    /// Moves what is at the item's path into the store. A directory is empty by now.
    fn take_away(&self, item: &Item<'_>, is_dir: bool) -> io::Result<()> {
        let (path, kept) = (&item.path, self.place_for(item)?);
        if is_dir {
            fs_err::create_dir_all(kept)?;
            return fs_err::remove_dir(path);
        }
        match fs_err::rename(path, &kept) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                keep_copy(path, &kept).and_then(|()| fs_err::remove_file(path))
            }
            moved => moved,
        }
    }

    /// The path in the store for what is taken from `item`. Its directory is made.
    fn place_for(&self, item: &Item<'_>) -> io::Result<PathBuf> {
        let kept = match item.path.strip_prefix(&item.root) {
            Ok(inside) => self.replaced.join("tree").join(inside),
            Err(_) => self
                .replaced
                .join("outside")
                .join(item.path.strip_prefix("/").unwrap_or(&item.path)),
        };
        if !kept.with_file_name("").is_dir() {
            fs_err::create_dir_all(kept.with_file_name(""))?;
            sys::set_mode(self.replaced, OWNER_ALL)?;
        }
        Ok(kept)
    }

    fn put_back(&self, item: &Item<'_>) -> io::Result<()> {
        let draft = item.path.with_file_name(format!("{DRAFT}-{}", item.last().run));
        self.put_back_through(item, &draft).inspect_err(|_| {
            if !is_behind_link(&draft) {
                let _ = std::fs::remove_file(&draft);
            }
        })
    }

    /// Makes the original at `draft`, and then gives it the item's name in one step.
    fn put_back_through(&self, item: &Item<'_>, draft: &Path) -> io::Result<()> {
        let path = &item.path;
        if is_behind_link(path) {
            return Err(io::Error::other("a directory above it is a link now"));
        }
        // The user may have saved it in a directory that the tests made and removed.
        fs_err::create_dir_all(path.with_file_name(""))?;
        // One may be left from an undo that was killed.
        let _ = std::fs::remove_file(draft);
        let is_same_file = |other: &Path| !path.is_symlink() && inode(path) == inode(other);
        match item.original() {
            Original::Dir { .. } if path.is_dir() => return Ok(()),
            Original::Dir { .. } => {
                fs_err::create_dir(path)?;
                give_back(path, item);
                return sys::set_mode(path, OWNER_ALL);
            }
            Original::Symlink { target } => sys::symlink(target, draft)?,
            Original::File { copy, mode, modified, link } => {
                if blob(copy).is_some() && !self.store.join(&**copy).exists() {
                    return Err(io::Error::other("git could not give its original back"));
                }
                let copy = self.store.join(&**copy);
                match link
                    .as_ref()
                    .map(|link| self.store.join(&**link))
                    .filter(|link| self.may_mend(item, link))
                {
                    Some(link) => {
                        self.mend(item, &link, &copy, *mode, *modified)?;
                        if is_same_file(&link) {
                            return Ok(());
                        }
                        fs_err::hard_link(link, draft)?
                    }
                    None => write_file(draft, &copy, *mode, *modified)?,
                }
            }
            Original::Unsaved { link, .. } => {
                let found = item.chain[0].found.ok_or(io::ErrorKind::NotFound)?;
                if Fingerprint::at(path)?.is_some_and(|now| now.has_same_content(found)) {
                    return sys::set_mode(path, found.mode());
                }
                fs_err::hard_link(
                    self.store.join(link.as_deref().ok_or(io::ErrorKind::NotFound)?),
                    draft,
                )?;
                sys::set_mode(draft, found.mode())?
            }
            Original::Absent | Original::Leftover => return Ok(()),
        }
        give_back(draft, item);
        let cleared = if look(path)?.is_some() { self.take_away(item, false) } else { Ok(()) };
        match (cleared, item.original()) {
            // A file that is mounted there, as in a container, cannot be replaced, only written.
            (Err(error), Original::File { mode, modified, .. })
                if error.kind() == io::ErrorKind::ResourceBusy =>
            {
                keep_copy(path, &self.place_for(item)?)?;
                write_file(path, draft, *mode, *modified)?;
                fs_err::remove_file(draft)
            }
            (cleared, _) => cleared.and_then(|()| fs_err::rename(draft, path)),
        }
    }

    /// Whether the file that `link` names is as it was, or was last written by the tests.
    fn may_mend(&self, item: &Item<'_>, link: &Path) -> bool {
        let Ok(now @ Some(_)) = Fingerprint::at(link) else { return false };
        let unsettled = super::revisions::Revision { left: None, ..item.last().clone() };
        item.last().left == Some(now)
            || item.last().is_undoing
            || self.revisions.is_as_left(&unsettled, now)
    }

    /// Writes the original into a file that has several names, so that all of them get it back.
    fn mend(
        &self,
        item: &Item<'_>,
        link: &Path,
        copy: &Path,
        mode: u32,
        modified: SystemTime,
    ) -> io::Result<()> {
        if item.original().is_at(link, self.store) {
            return Ok(());
        }
        sys::set_mode(link, mode | 0o400 | OWNER_WRITE)?;
        let mut kept = self.place_for(item)?.into_os_string();
        kept.push(".overwritten");
        keep_copy(link, kept.as_ref())?;
        write_file(link, copy, mode, modified)
    }

    /// Modes come last and from the inside out, since one may close a directory.
    fn set_modes(&mut self, items: &[Item<'_>], outcomes: &[Restoration]) {
        for (item, outcome) in items.iter().zip(outcomes) {
            if let (Original::Dir { mode }, Restoration::Restored) = (item.original(), outcome) {
                self.opened.insert(item.path.clone(), *mode);
            }
        }
        for (dir, mode) in
            self.opened.iter().rev().filter(|(dir, _)| {
                matches!(Fingerprint::at(dir), Ok(Some(Fingerprint::Dir { .. })))
            })
        {
            let _ = sys::set_mode(dir, *mode);
        }
    }
}

/// Gives what is at `path` the owner of the item's original, as far as this user may. Root in a container needs that.
fn give_back(path: &Path, item: &Item<'_>) {
    if let Some(owner) = item.chain[0].owner {
        sys::set_owner(path, owner);
        // A new owner clears the set-user-id bit.
        if let Original::File { mode, .. } = item.original() {
            let _ = sys::set_mode(path, *mode);
        }
    }
}

/// A second failure is final, unless the disk was full: the user can mend that.
fn failed(item: &Item<'_>, error: &io::Error) -> Restoration {
    let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
    Restoration::Failed { error: error.to_string(), is_final: item.last().has_failed && !is_full }
}

fn write_file(path: &Path, copy: &Path, mode: u32, modified: SystemTime) -> io::Result<()> {
    let mut source = fs_err::File::open(copy)?;
    let mut file = fs_err::File::create(path)?;
    sys::set_mode(path, mode & OWNER_ALL)?;
    io::copy(&mut source, &mut file)?;
    file.file().set_modified(modified)?;
    sys::set_mode(path, mode)
}

/// Copies a file or a link. A socket or a pipe holds nothing to keep.
pub(super) fn keep_copy(path: &Path, kept: &Path) -> io::Result<()> {
    match path.read_link() {
        Ok(target) => sys::symlink(&target, kept),
        Err(_) if path.is_file() => {
            fs_err::copy(path, kept).map(drop).inspect_err(|_| drop(std::fs::remove_file(kept)))
        }
        Err(_) => Ok(()),
    }
}
