use std::path::{Path, PathBuf};
use std::time::Duration;

/// What the tracer records and refuses. Each path is absolute, with its links resolved.
pub trait Policy: Send + Sync + 'static {
    /// How calls that change `path` are treated.
    fn zone(&self, path: &Path) -> Zone;

    /// A directory that starts empty, lies in [`Zone::Private`], and that no untraced process writes to.
    ///
    /// The tracer then knows all that the directory holds, and need not look at it during a call.
    fn private_dir(&self) -> Option<&Path> {
        None
    }

    /// What to do with a call that the zone of `path` refuses, given the caller's command line.
    fn on_refusal(&self, _path: &Path, _argv: &[String]) -> Refusal {
        Refusal::Record
    }

    /// Whether to record a call that only looks for `path`.
    ///
    /// Unless a launch [watches lookups](crate::Launch::watches_lookups), only `lstat` is offered.
    /// That is all that `std::fs::remove_dir_all` calls when its directory is missing.
    fn records_lookup(&self, _path: &Path) -> bool {
        false
    }

    /// Whether a connection may leave this machine, or go to a name server.
    fn allows_network(&self) -> bool {
        true
    }

    /// Whether tests may reach `address` on this machine, if a program that is not traced listens there.
    fn allows_server(&self, _address: &crate::Address) -> bool {
        true
    }

    /// How long a process may outlive a launch that was [entered](crate::enter), before it is killed.
    fn grace(&self, _was_interrupted: bool) -> Duration {
        Duration::ZERO
    }

    /// Whether the process with this command line may outlive such a launch, with its descendants.
    fn allows_process(&self, _launch: u64, _command: &str) -> bool {
        true
    }

    /// The watched names of the file with this `inode`, which has several. A write changes it under each.
    fn names_of(&self, _inode: u64) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Called before each call that may change `path`, while the caller waits.
    ///
    /// Before a directory is moved, it is also called for all that the directory holds, under both
    /// the old name and the new. It is not called for a free or a private path.
    fn before_change(&self, _path: &Path) {}

    /// Called when the tests have finished with a `path` that they changed: no call on it is under
    /// way, and no traced process has it open to write. What changes it afterwards is someone else.
    fn after_change(&self, _path: &Path) {}

    /// Called for each watched file under a directory that a test is about to watch, as with inotify.
    ///
    /// The test would see the policy read the file later.
    fn before_watch(&self, _path: &Path) {}

    /// Called once when recording ends, even if the owner was killed.
    fn on_finish(&self) {}

    /// Called when the last process that outlived the run has ended.
    fn after_survivors(&self) {}
}

/// How calls that change a path are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// Changes are neither recorded nor refused.
    Free,
    /// Changes are recorded, and nothing there is older than the run.
    Private,
    /// Changes are recorded.
    Watched,
    /// Changes are recorded, and are refused if something is there that no traced call made.
    Protected,
    /// All changes are refused.
    ReadOnly,
    /// Removing or renaming the path is refused. Other changes are not recorded.
    Pinned,
}

/// What happens to a call that its [`Zone`] refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It fails with `EACCES`, and is recorded in [`Trace::refused`](crate::Trace::refused).
    Record,
    /// It fails with `EACCES`, unrecorded.
    Silent,
    /// A removal seems to work, and does nothing. Any other call fails as with `Silent`.
    Pretend,
    /// It goes ahead, unrecorded.
    Waive,
}
