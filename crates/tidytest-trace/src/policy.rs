use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Address;

/// What the tracer records and refuses, with one part for each subject.
pub struct Policy {
    /// Which changes to files are recorded, and which are refused.
    pub files: Box<dyn FilePolicy>,
    /// Which servers the tests may reach.
    pub network: Box<dyn NetworkPolicy>,
    /// What becomes of the processes that outlive their launch.
    pub processes: Box<dyn ProcessPolicy>,
    /// Who is told of each change to a file.
    pub observer: Box<dyn Observer>,
    /// Whether no refused change may get through, even at the cost of a test.
    ///
    /// A call that the tracer cannot follow then fails, and so does a hard link to a
    /// [read-only](Zone::ReadOnly) file. A process that cannot be traced is killed, and no process
    /// outlives the recording.
    pub is_strict: bool,
}

impl Policy {
    /// A policy with these rules for files. It refuses nothing else, and ends no process.
    pub fn new(files: impl FilePolicy) -> Self {
        Self {
            files: Box::new(files),
            network: Box::new(()),
            processes: Box::new(()),
            observer: Box::new(()),
            is_strict: false,
        }
    }
}

/// The rules for calls on files. Each path is absolute, with its links resolved.
pub trait FilePolicy: Send + Sync + 'static {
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

    /// The watched names of the file with this `inode`, which has several. A write changes it under each.
    fn names_of(&self, _inode: u64) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// The rules for connections. `()` allows them all.
pub trait NetworkPolicy: Send + Sync + 'static {
    /// Whether tests may reach `address`, which is another machine's or a name server's.
    fn allows_remote(&self, _address: &Address) -> bool {
        true
    }

    /// Whether tests may reach `address` on this machine, if a program that is not traced listens there.
    fn allows_local(&self, _address: &Address) -> bool {
        true
    }
}

/// The rules for the processes of a launch. `()` lets them all outlive it.
pub trait ProcessPolicy: Send + Sync + 'static {
    /// Ends what a launch that was [entered](crate::enter) left running, and says what it did.
    ///
    /// It is called only if something is left, and on a thread of its own. `alive_after` waits up
    /// to the given time for all those processes to end, and lists the ones that are still alive.
    fn end_leftovers(
        &self,
        _launch: u64,
        _was_interrupted: bool,
        alive_after: &mut dyn FnMut(Duration) -> Vec<Process>,
    ) -> Leftovers {
        Leftovers { killed: Vec::new(), survivors: alive_after(Duration::ZERO) }
    }

    /// The text to record for the command `line` of the process `pid`, which has just started its program.
    fn describe(&self, _pid: u32, line: String) -> String {
        line
    }

    /// The secrets that [`describe`](Self::describe) has met, for [`Trace::secrets`](crate::Trace::secrets).
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// Called when the last process that outlived the run has ended.
    fn after_survivors(&self) {}
}

/// Follows the changes to files, for example to save their originals. `()` ignores them.
pub trait Observer: Send + Sync + 'static {
    /// Called before each call that may change `path`, while the caller waits.
    ///
    /// Before a directory is moved, it is also called for all that the directory holds, under both
    /// the old name and the new. It is not called for a free or a private path.
    fn before_change(&self, _path: &Path) {}

    /// Called after that, if the call may change the bytes of the file at `path`. It is called in any zone.
    fn before_write(&self, _path: &Path) {}

    /// Called when the tests have finished with a `path` that they changed: no call on it is under
    /// way, and no traced process has it open to write. What changes it afterwards is someone else.
    fn after_change(&self, _path: &Path) {}

    /// Called in place of that, if someone else has put another file at `path` by then.
    fn after_replacement(&self, _path: &Path) {}

    /// Called for each watched file under a directory that a test is about to watch, as with inotify.
    ///
    /// The test would see the observer read the file later.
    fn before_watch(&self, _path: &Path) {}

    /// Called once when recording ends, even if the owner was killed.
    fn on_finish(&self) {}
}

impl NetworkPolicy for () {}
impl ProcessPolicy for () {}
impl Observer for () {}

/// A process that outlived its launch's first program.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's id.
    pub parent: u32,
    /// Its command line, with spaces between the words.
    pub command: String,
}

/// What became of the processes that one launch left running.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Leftovers {
    /// The processes that were killed.
    pub killed: Vec<Process>,
    /// The processes that may stay.
    pub survivors: Vec<Process>,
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
}

/// What happens to a call that its [`Zone`] refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It fails with `EACCES`, and is recorded in [`Trace::refused`](crate::Trace::refused).
    Record,
    /// It fails with `EACCES`, unrecorded.
    Silent,
    /// It goes ahead, unrecorded.
    Waive,
}
