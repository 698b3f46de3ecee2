//! What was at a path before a run changed it.

use std::fs::Metadata;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::SystemTime;

use fs_err::File;
use serde::{Deserialize, Serialize};

use crate::paths::StoredPath;
use crate::sys;

/// Each `copy` and `link` is a file in the store, by its path from there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Original {
    Absent,
    File {
        copy: StoredPath,
        mode: u32,
        modified: SystemTime,
        /// Another name of the file itself, if it had several. Its other names are mended through it.
        link: Option<StoredPath>,
    },
    Dir {
        mode: u32,
    },
    Symlink {
        target: StoredPath,
    },
    /// The file could not be copied. A `link` keeps it whole unless a test writes to it.
    Unsaved {
        link: Option<StoredPath>,
        reason: String,
    },
    /// The file was only what the revision before had left, so it needs no copy.
    Leftover,
}

/// What tells whether a path has changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Fingerprint {
    Dir { mode: u32 },
    Other { inode: u64, mode: u32, len: u64, modified: Option<SystemTime> },
}

impl Original {
    /// Whether `path` is now as this says, but for its times.
    pub(super) fn is_at(&self, path: &Path, store: &Path) -> bool {
        let now = match look(path) {
            Ok(Some(now)) => now,
            looked => return *self == Self::Absent && looked.is_ok(),
        };
        let has_mode = |mode: &u32| sys::inode_and_mode(&now).1 == *mode;
        match self {
            Self::File { copy, mode, .. } => {
                now.is_file()
                    && has_mode(mode)
                    && have_same_bytes(&store.join(&**copy), path).unwrap_or(false)
            }
            Self::Dir { mode } => now.is_dir() && has_mode(mode),
            Self::Symlink { target } => path.read_link().is_ok_and(|now| now == **target),
            Self::Absent | Self::Unsaved { .. } | Self::Leftover => false,
        }
    }

    /// The file in the store that holds its bytes.
    pub(super) fn content(&self) -> Option<&Path> {
        match self {
            Self::File { copy, .. } => Some(copy),
            Self::Unsaved { link, .. } => link.as_deref(),
            _ => None,
        }
    }

    /// Its files in the store.
    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        let link = if let Self::File { link, .. } = self { link.as_deref() } else { None };
        self.content().into_iter().chain(link)
    }
}

/// Removes `files` from the store, and their directory once that is empty.
///
/// Call it only when the same bytes are known to be somewhere else.
pub(super) fn discard<'f>(store: &Path, files: impl IntoIterator<Item = &'f Path>) {
    for file in files.into_iter().map(|name| store.join(name)) {
        let _ =
            std::fs::remove_file(&file).and_then(|()| std::fs::remove_dir(file.with_file_name("")));
    }
}

impl Fingerprint {
    /// What is at `path`; an error if that cannot be seen.
    pub(super) fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(look(path)?.as_ref().map(Self::of))
    }

    pub(super) fn of(metadata: &Metadata) -> Self {
        let (inode, mode) = sys::inode_and_mode(metadata);
        if metadata.is_dir() {
            Self::Dir { mode }
        } else {
            Self::Other { inode, mode, len: metadata.len(), modified: metadata.modified().ok() }
        }
    }

    pub(super) fn is_dir(self) -> bool {
        matches!(self, Self::Dir { .. })
    }

    pub(super) fn mode(self) -> u32 {
        let (Self::Dir { mode } | Self::Other { mode, .. }) = self;
        mode
    }

    /// Whether both are one file, and nothing was written to it between.
    pub(super) fn has_same_content(self, other: Self) -> bool {
        let content = |own| match own {
            Self::Other { inode, len, modified, .. } => Some((inode, len, modified)),
            Self::Dir { .. } => None,
        };
        content(self).is_some() && content(self) == content(other)
    }

    /// The same with no inode, which a copy of the whole project does not keep.
    pub(super) fn without_inode(mut self) -> Self {
        if let Self::Other { inode, .. } = &mut self {
            *inode = 0;
        }
        self
    }
}

/// What is at the canonical `path`. Nothing is, if a link or a file has replaced a directory above it.
pub(super) fn look(path: &Path) -> io::Result<Option<Metadata>> {
    match fs_err::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !is_behind_link(path) => {
            Err(error)
        }
        Ok(found) if !is_behind_link(path) => Ok(Some(found)),
        _ => Ok(None),
    }
}

/// The outermost link on the way to `path`, which had none when it was recorded.
pub(super) fn link_above(path: &Path) -> Option<&Path> {
    links_above(path).last()
}

/// Whether there is a link on the way to `path`. It stops at the first, so it looks at fewer directories.
pub(super) fn is_behind_link(path: &Path) -> bool {
    links_above(path).next().is_some()
}

/// The links on the way to `path`, innermost first.
fn links_above(path: &Path) -> impl Iterator<Item = &Path> {
    let parent = path.parent().filter(|parent| !tidytest_trace::has_no_link(parent));
    parent.into_iter().flat_map(Path::ancestors).filter(|dir| dir.is_symlink())
}

pub(super) fn have_same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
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
