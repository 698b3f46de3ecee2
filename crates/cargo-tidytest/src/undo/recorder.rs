//! Saves originals while the tests run, and adds the run to the journal. It runs in the tracer.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::commits;
use super::journal::{Entry, Fingerprint, Journal, Original, Run};
use crate::paths::StoredPath;
use crate::{state, sys};

const MIB: u64 = 1 << 20;
const LARGEST_FILE: u64 = 64 * MIB;
const LARGEST_RUN: u64 = 1024 * MIB;

/// What one run saved.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// Each file whose original is known, and whether it holds the same bytes again.
    pub(crate) files: Vec<(StoredPath, bool)>,
    /// What `--undo` will not be able to do.
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Recorder {
    workspace: StoredPath,
    state_dir: PathBuf,
    /// This run's directory of saved copies.
    copies: PathBuf,
    /// Each path's original, and how to tell whether an earlier run left it so.
    originals: BTreeMap<StoredPath, (Original, Option<Fingerprint>)>,
    bytes_saved: u64,
    /// Whether the target directory was made only to hold this run's copies.
    made_target_dir: bool,
}

impl Recorder {
    pub(crate) fn new(workspace: StoredPath, state_dir: &Path) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let copies = state_dir.join("originals").join(format!("{now}-{}", std::process::id()));
        Self {
            workspace,
            state_dir: state_dir.to_owned(),
            copies,
            originals: BTreeMap::new(),
            bytes_saved: 0,
            made_target_dir: false,
        }
    }

    pub(crate) fn save_original(&mut self, path: &Path) {
        if !self.originals.contains_key(&path.into()) {
            let Ok(metadata) = &path.symlink_metadata() else {
                return drop(self.originals.insert(path.into(), (Original::Absent, None)));
            };
            let unsaved = |error: io::Error| Original::Unsaved {
                inode: sys::inode_and_mode(metadata).0,
                len: metadata.len(),
                reason: error.to_string(),
            };
            let original = self.copy(path, metadata).unwrap_or_else(unsaved);
            self.originals.insert(path.into(), (original, Some(Fingerprint::of(metadata))));
        }
    }

    /// Adds the run to the journal.
    pub(crate) fn commit(&mut self) -> Saved {
        let is_file =
            |original: &Original| matches!(original, Original::File { .. } | Original::Link { .. });
        let files = self.originals.iter().filter(|(_, (original, _))| is_file(original));
        let files =
            files.map(|(path, (original, _))| (path.clone(), original.is_at(path))).collect();
        let error = self.add_to_journal().err();
        Saved {
            files,
            warnings: error
                .iter()
                .map(|error| format!("`--undo` will not know of this run: {error:#}"))
                .collect(),
        }
    }

    fn add_to_journal(&mut self) -> Result<Vec<StoredPath>> {
        let changes = std::mem::take(&mut self.originals);
        let (unchanged, changed): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|(path, (original, _))| original.is_at(path));
        if changed.is_empty() && (unchanged.is_empty() || !Journal::exists(&self.state_dir)) {
            let files = same_bytes(unchanged);
            if self.made_target_dir {
                let _ = std::fs::remove_dir(self.copies.with_file_name(""));
                state::remove_if_unused(&self.state_dir);
            }
            return Ok(files);
        }
        state::create(&self.state_dir)?;
        let mut journal = Journal::open(&self.state_dir)?;
        let mut dropped = Vec::new();
        // A rewrite with the same bytes still gives a file that an earlier run left a new time.
        for (path, (_, before)) in &unchanged {
            if let Some(entry) =
                journal.entries.get_mut(path).filter(|entry| entry.after == *before)
            {
                entry.after = Fingerprint::at(path);
            }
        }
        let run = Run { workspace: self.workspace.clone(), head: commits::head(&self.workspace) };
        for (path, (original, before)) in changed {
            let mut entry = Entry { original, after: Fingerprint::at(&path), run: run.clone() };
            if let Some(mut earlier) = journal.entries.remove(&path) {
                // The oldest original is kept, unless the user has changed the path since.
                if earlier.after == before {
                    std::mem::swap(&mut earlier.original, &mut entry.original);
                    entry.run = earlier.run.clone();
                }
                dropped.push(earlier);
            }
            journal.entries.insert(path, entry);
        }
        journal.entries.retain(|path, entry| {
            // A test may have closed a directory above it.
            let is_gone = |error: io::Error| error.kind() != io::ErrorKind::PermissionDenied;
            !matches!(entry.original, Original::Absent)
                || !path.symlink_metadata().is_err_and(is_gone)
        });
        journal.save(dropped)?;
        Ok(same_bytes(unchanged))
    }

    fn copy(&mut self, path: &Path, metadata: &Metadata) -> io::Result<Original> {
        let mode = sys::inode_and_mode(metadata).1;
        if metadata.is_dir() {
            return Ok(Original::Dir { mode });
        } else if metadata.is_symlink() {
            return Ok(Original::Link { target: path.read_link()?.into() });
        } else if !metadata.is_file() {
            return Err(io::Error::other("it was no regular file"));
        } else if metadata.len() > LARGEST_FILE {
            return Err(io::Error::other(format!("it was over {} MiB", LARGEST_FILE / MIB)));
        } else if self.bytes_saved + metadata.len() > LARGEST_RUN {
            return Err(io::Error::other(format!(
                "the run had saved {} MiB already",
                LARGEST_RUN / MIB
            )));
        }
        self.made_target_dir |= !self.state_dir.with_file_name("").exists();
        state::create(&self.state_dir)?;
        fs_err::create_dir_all(&self.copies)?;
        // The original may lie in a directory that is closed to other users.
        sys::set_mode(&self.copies, 0o700)?;
        let copy = self.copies.join(self.originals.len().to_string());
        self.bytes_saved +=
            fs_err::copy(path, &copy).inspect_err(|_| drop(std::fs::remove_file(&copy)))?;
        Ok(Original::File { copy: copy.into(), mode, modified: metadata.modified()? })
    }
}

/// The files among the paths that are as they were. Their copies are removed.
fn same_bytes(unchanged: Vec<(StoredPath, (Original, Option<Fingerprint>))>) -> Vec<StoredPath> {
    let mut files = Vec::new();
    for (path, (original, _)) in unchanged {
        original.discard();
        if let Original::File { .. } | Original::Link { .. } = original {
            files.push(path);
        }
    }
    files
}
