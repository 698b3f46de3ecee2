//! What a snapshot holds.

use crate::encoding::{Name, encode_fields};
use crate::sys::FileMeta;

encode_fields!(FileMeta { len, mode, modified, changed, links });

/// Which entries are listed.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    /// The directories to leave out, from the root.
    pub(super) skip: Vec<Name>,
    /// The only entries of the root to list, or none to list them all.
    pub(super) only: Vec<Name>,
    /// Whether caches, build output and version control are listed too.
    pub(super) is_complete: bool,
}
encode_fields!(Scope { skip, only, is_complete });

/// One directory, without its subdirectories.
#[derive(Debug)]
pub(super) struct Dir {
    /// Relative to the root.
    pub(super) path: Name,
    pub(super) mode: u32,
    /// The files, in the order that the OS gave.
    pub(super) files: Vec<(Name, FileMeta)>,
    /// Why the directory was skipped: the entry that marks it, or an empty string if its path does.
    pub(super) skipped_for: Option<String>,
    /// Why it could not be read.
    pub(super) error: Option<String>,
}
encode_fields!(Dir { path, mode, files, skipped_for, error });

/// The directories of version control systems.
pub(super) const VERSION_CONTROL: [&str; 3] = [".git", ".hg", ".jj"];
pub(super) const CACHE_TAG: &str = "CACHEDIR.TAG";

impl Dir {
    pub(super) fn is_listed(&self) -> bool {
        self.skipped_for.is_none() && self.error.is_none()
    }

    pub(super) fn is_version_control(&self) -> bool {
        self.skipped_for.is_some()
            && VERSION_CONTROL.iter().any(|name| self.path.path().ends_with(name))
    }
}
