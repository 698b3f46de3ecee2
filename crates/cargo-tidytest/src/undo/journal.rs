//! The record of what runs changed: for each path, its original and how the last run left it.

use std::collections::{BTreeMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use testmain::scratch::SharedDir;

use crate::encoding::{decode, encode};
use crate::paths::StoredPath;
use crate::sys;

const FILE: &str = "undo-journal";
const HEADER: &[u8] = b"tidytest undo journal 1\n";

/// The journal, locked against other runs.
pub(super) struct Journal {
    dir: SharedDir,
    _lock: File,
    /// In byte order, so a directory comes before all that it holds.
    pub(super) entries: BTreeMap<StoredPath, Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) original: Original,
    /// `None` if the run left nothing there.
    pub(super) after: Option<Fingerprint>,
    /// The run before which the path was as `original` says.
    pub(super) run: Run,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Run {
    /// Several projects may share a target directory, and so a journal.
    pub(super) workspace: StoredPath,
    /// The commit that was checked out.
    pub(super) head: Option<String>,
}

/// What was at a path before the first run changed it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Original {
    Absent,
    File {
        copy: StoredPath,
        mode: u32,
        modified: SystemTime,
    },
    Dir {
        mode: u32,
    },
    Link {
        target: StoredPath,
    },
    /// It could not be saved, for this reason.
    Unsaved {
        inode: u64,
        len: u64,
        reason: String,
    },
}

/// What tells whether a path has changed since a run.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Fingerprint {
    Dir { mode: u32 },
    Other { inode: u64, mode: u32, len: u64, modified: Option<SystemTime> },
}

impl Journal {
    pub(super) fn exists(state_dir: &Path) -> bool {
        state_dir.join(FILE).exists()
    }

    pub(super) fn open(state_dir: &Path) -> Result<Self> {
        let lock = fs_err::File::create(state_dir.join("undo.lock"))?.into_file();
        lock.lock()?;
        let dir = SharedDir::at(state_dir);
        let read = |bytes: Vec<u8>| {
            decode(bytes.strip_prefix(HEADER).context("it is of another version")?)
        };
        let entries = dir
            .read(FILE)?
            .map(read)
            .transpose()
            .with_context(|| format!("cannot read {:?}", state_dir.join(FILE)))?;
        Ok(Self { dir, _lock: lock, entries: entries.unwrap_or_default() })
    }

    /// Writes it, and only then removes the saved copies of the `dropped` entries.
    pub(super) fn save(&self, dropped: impl IntoIterator<Item = Entry>) -> io::Result<()> {
        self.dir.write(FILE, &[HEADER, &encode(&self.entries)].concat())?;
        for entry in dropped {
            entry.original.discard();
        }
        Ok(())
    }
}

impl Original {
    /// Whether `path` is now as this says, but for its times.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        let Ok(now) = path.symlink_metadata() else { return matches!(self, Self::Absent) };
        let has_mode = |mode: &u32| sys::inode_and_mode(&now).1 == *mode;
        match self {
            Self::File { copy, mode, .. } => {
                now.is_file() && has_mode(mode) && have_same_bytes(copy, path).unwrap_or(false)
            }
            Self::Dir { mode } => now.is_dir() && has_mode(mode),
            Self::Link { target } => path.read_link().is_ok_and(|now| now == **target),
            Self::Absent | Self::Unsaved { .. } => false,
        }
    }

    /// Removes its saved copy, and that run's directory once it is empty.
    pub(super) fn discard(&self) {
        if let Self::File { copy, .. } = self {
            let _ = std::fs::remove_file(&**copy)
                .and_then(|()| std::fs::remove_dir(copy.with_file_name("")));
        }
    }
}

impl Fingerprint {
    pub(super) fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    pub(super) fn of(metadata: &Metadata) -> Self {
        let (inode, mode) = sys::inode_and_mode(metadata);
        if metadata.is_dir() {
            Self::Dir { mode }
        } else {
            Self::Other { inode, mode, len: metadata.len(), modified: metadata.modified().ok() }
        }
    }
}

/// Takes these paths, and all that they hold, out of the journal. The user wants them as they are.
pub(crate) fn forget(state_dir: &Path, paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() || !Journal::exists(state_dir) {
        return Ok(());
    }
    let wanted: HashSet<_> = paths.iter().map(PathBuf::as_path).collect();
    let mut journal = Journal::open(state_dir)?;
    let (dropped, kept): (BTreeMap<_, _>, _) = std::mem::take(&mut journal.entries)
        .into_iter()
        .partition(|(path, _)| path.ancestors().any(|path| wanted.contains(path)));
    journal.entries = kept;
    Ok(journal.save(dropped.into_values())?)
}

fn have_same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    let [mut a, mut b] =
        [File::open(a)?, File::open(b)?].map(|file| BufReader::with_capacity(1 << 16, file));
    if a.get_ref().metadata()?.len() != b.get_ref().metadata()?.len() {
        return Ok(false);
    }
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}
