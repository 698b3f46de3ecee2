//! Removes a scratch directory, but for what may be the user's.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::lock::LOCK;
use crate::sys::{self, EntryInfo};

/// The pauses between attempts, in milliseconds. A process that is just ending may still write
/// here or, on Windows, hold a file open.
const PAUSES: [u64; 3] = [20, 100, 400];
/// A directory with a longer path is moved to the top first, or its entries could not be named.
const LONGEST_PATH: usize = 700;
const MOST_NOTES: usize = 10;

/// The removal of one scratch directory.
pub(super) struct Removal<'r> {
    root: &'r Path,
    /// The paths that the owner asked to keep.
    wanted: &'r [PathBuf],
    /// Whether its owner was killed, and could not say what to keep.
    is_orphan: bool,
    /// What was kept, and why.
    kept: Vec<(PathBuf, &'static str)>,
    /// The directories that were too deep, where they are now.
    moved_up: Vec<PathBuf>,
}

impl<'r> Removal<'r> {
    pub(super) fn new(root: &'r Path, wanted: &'r [PathBuf]) -> Self {
        Self { root, wanted, is_orphan: false, kept: Vec::new(), moved_up: Vec::new() }
    }

    pub(super) fn of_orphan(root: &'r Path) -> Self {
        Self { is_orphan: true, ..Self::new(root, &[]) }
    }

    /// The lock file goes last, so that a sweep finishes a removal that was cut short. Without it,
    /// what was kept is never swept.
    pub(super) fn run(mut self, lock: File) -> io::Result<()> {
        let mut root = match sys::entry_info(self.root) {
            Ok(info) if info.is_dir => info,
            Ok(_) => return sys::remove_file_or_link(self.root),
            Err(_) => return Ok(()),
        };
        // Where a file system keeps no time of birth, a directory's time of writing, which replaces it, moves on.
        if root.born == root.modified
            && let Ok(first) = sys::entry_info(&self.root.join(LOCK))
        {
            root.born = root.born.min(first.born);
        }
        let mut outcome = self.empty_root(&root);
        for pause in PAUSES {
            if outcome.is_err() {
                std::thread::sleep(Duration::from_millis(pause));
                outcome = self.empty_root(&root);
            }
        }
        outcome?;
        ignoring_absence(std::fs::remove_file(self.root.join(LOCK)))?;
        drop(lock);
        if self.kept.is_empty() { std::fs::remove_dir(self.root) } else { self.say_what_was_kept() }
    }

    fn empty_root(&mut self, root: &EntryInfo) -> io::Result<()> {
        self.kept.clear();
        self.empty_dir(self.root, root, root)?;
        while let Some(dir) = self.moved_up.pop() {
            ignoring_absence(self.remove(&dir, root))?;
        }
        Ok(())
    }

    fn empty_dir(&mut self, dir: &Path, info: &EntryInfo, root: &EntryInfo) -> io::Result<()> {
        if info.is_locked {
            sys::unlock(dir)?;
        }
        // Listed first, so that one descriptor is open however deep this goes.
        for entry in std::fs::read_dir(dir)?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?
        {
            if dir.as_os_str() != self.root.as_os_str() || !entry.ends_with(LOCK) {
                ignoring_absence(self.remove(&entry, root))?;
            }
        }
        Ok(())
    }

    fn remove(&mut self, path: &Path, root: &EntryInfo) -> io::Result<()> {
        let info = sys::entry_info(path)?;
        if let Some(reason) = self.reason_to_keep(path, &info, root) {
            self.kept.push((path.to_owned(), reason));
            return Ok(());
        }
        if !info.is_dir {
            if info.is_locked {
                sys::unlock(path)?;
            }
            return sys::remove_file_or_link(path);
        }
        if path.as_os_str().len() > self.root.as_os_str().len() + LONGEST_PATH {
            let shallow =
                tempfile::Builder::new().disable_cleanup(true).tempdir_in(self.root)?.keep();
            sys::unlock(path)?;
            std::fs::rename(path, shallow.join("deep"))?;
            self.moved_up.push(shallow);
            return Ok(());
        }
        let kept_before = self.kept.len();
        self.empty_dir(path, &info, root)?;
        if self.kept.len() == kept_before { std::fs::remove_dir(path) } else { Ok(()) }
    }

    fn reason_to_keep(
        &self,
        path: &Path,
        info: &EntryInfo,
        root: &EntryInfo,
    ) -> Option<&'static str> {
        // On overlayfs a file may have the device of a lower layer.
        if info.mount.1 != root.mount.1 || info.is_dir && info.mount != root.mount {
            return Some("something is mounted there");
        }
        // A move from another file system is a copy that keeps only the time of writing.
        let may_be_moved = self.is_orphan && !info.is_dir && info.modified < root.born;
        let is_last_copy = (info.born < root.born || may_be_moved) && !info.has_other_names;
        (is_last_copy || self.wanted.iter().any(|wanted| wanted == path))
            .then_some("it may be the only copy of something older than the run")
    }

    fn say_what_was_kept(&self) -> io::Result<()> {
        let note = |(path, reason): &(PathBuf, _)| format!("note: kept {path:?}, since {reason}\n");
        let mut notes: String = self.kept.iter().take(MOST_NOTES).map(note).collect();
        if let Some(more @ 1..) = self.kept.len().checked_sub(MOST_NOTES) {
            notes += &format!("note: kept {more} more in {:?}\n", self.root);
        }
        let _ = io::stderr().write_all(notes.as_bytes());
        Ok(())
    }
}

fn ignoring_absence(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
