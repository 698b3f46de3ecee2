use std::fs::Metadata;
use std::path::{Path, PathBuf};

use crate::Trace;

/// What the tracer records and refuses. Each path is absolute, with its links resolved.
pub trait Policy: Send + Sync + 'static {
    /// How calls that change `path` are treated.
    fn zone(&self, path: &Path) -> Zone;

    /// What to do with a call that the zone of `path` refuses, given the caller's command line.
    fn on_refusal(&self, _path: &Path, _argv: &[String]) -> Refusal {
        Refusal::Record
    }

    /// Whether to record `lstat` calls that find nothing at `path`.
    ///
    /// That is all that `std::fs::remove_dir_all` does when its directory is missing.
    fn records_lookup(&self, _path: &Path) -> bool {
        false
    }

    /// Whether a connection may leave this machine, or go to a name server.
    fn allows_network(&self) -> bool {
        true
    }

    /// Called before a `path` that is not the tests' own work first changes, while the caller waits.
    ///
    /// Before a directory is moved, it is also called for all that the directory holds.
    fn before_change(&self, _path: &Path, _metadata: &Metadata) {}

    /// The one directory that a harness may write to when it is asked to list its tests.
    fn listing_dir(&self) -> PathBuf {
        std::env::temp_dir()
    }

    /// Called once when recording ends, even if the owner was killed.
    fn on_finish(&self, _trace: &Trace) {}

    /// Called when the last process that outlived the run has ended.
    fn after_survivors(&self) {}
}

/// How calls that change a path are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// They are neither recorded nor refused.
    Free,
    /// They are recorded.
    Watched,
    /// They are recorded, and refused if the path existed before the tracer started.
    Protected,
    /// They are all refused.
    ReadOnly,
}

/// What happens to a call that its [`Zone`] refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It fails with `EACCES`, and is recorded in [`Trace::refused`].
    Record,
    /// It fails with `EACCES`, unrecorded.
    Silent,
    /// It goes ahead, unrecorded.
    Waive,
}
