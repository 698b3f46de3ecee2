//! What a run did, as data.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// All that the tracer recorded. It is plain data, so a test can write one by hand.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    /// Who is behind each [`Site`], by its number.
    pub callers: Vec<Caller>,
    /// The processes that ran tests.
    pub harnesses: Vec<Harness>,
    /// What was done to each path, under the name that it had then.
    pub paths: BTreeMap<OsString, History>,
    /// The sites that made each path what it is now, or that removed it. They follow a rename.
    pub authors: BTreeMap<OsString, Vec<Site>>,
    /// The calls that were refused, by path.
    pub refused: BTreeMap<OsString, Vec<Site>>,
    /// Who bound, or tried to bind, each socket path and each port that the kernel did not choose.
    pub bindings: BTreeMap<Binding, Vec<Touch>>,
    /// Who reached for each address that is not loopback, or is a name server's.
    pub connections: BTreeMap<SocketAddr, Vec<Site>>,
    /// The sockets on this machine that were sent to, and that no traced process opened.
    pub foreign_sockets: BTreeSet<Address>,
    /// Who started each process that was alive when its launch's first program ended.
    pub processes: BTreeMap<u32, Site>,
    /// Who wrote to each inode while it had more than one name.
    pub linked_inodes: BTreeMap<u64, Vec<Site>>,
    /// The ways in which the tests could have changed a file unseen.
    pub blind_spots: BTreeSet<BlindSpot>,
    /// Who started each program, in the launches that [watch lookups](crate::Launch::watches_lookups).
    pub programs: BTreeMap<Program, Vec<Site>>,
    /// Who was kept from each server that [the policy](crate::NetworkPolicy) refuses.
    pub refused_servers: BTreeMap<Address, Vec<Site>>,
    /// Who was kept from each way to change a file unseen, under a [strict](crate::Policy::is_strict) policy.
    pub refused_unseen: BTreeMap<BlindSpot, Vec<Site>>,
    /// How each launch that was [entered](crate::enter) ended, by its id.
    pub endings: BTreeMap<u64, crate::Ending>,
    /// What happened under the schedule, if one launch had one.
    pub forced: crate::Forced,
    /// What happened in the launches that were steered.
    pub steered: crate::Steered,
    /// The values that a report must not show, though a path may hold them. Do not store them.
    pub secrets: Vec<String>,
}

/// A program that was started, or a script's interpreter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Program {
    /// Its absolute path, with links as they were given.
    pub path: OsString,
    /// Whether only its name was given, and `PATH` led to it.
    pub is_by_name: bool,
}

/// One test's calls from one stack, as an index into [`Trace::callers`].
///
/// [`Tracer::call_sites`](crate::Tracer::call_sites) gives the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site(pub u32);

/// Who made the calls of one [`Site`]. What is not known is left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Caller {
    /// The [`Launch::id`](crate::Launch::id).
    pub launch: u64,
    /// An index into [`Trace::harnesses`].
    pub harness: Option<u32>,
    /// The test, as its harness prints it.
    ///
    /// A thread or a process that may have served other tests too has none.
    pub test: Option<String>,
    /// The file locks that the test held.
    pub locks: Vec<Lock>,
}

/// A lock on a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lock {
    /// The locked file.
    pub path: OsString,
    /// Whether it keeps out shared locks too.
    pub is_exclusive: bool,
}

/// A process that ran tests: a test binary, or rustdoc.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Harness {
    /// The [`Launch::id`](crate::Launch::id).
    pub launch: u64,
    /// Its executable.
    pub program: OsString,
    /// Its `CARGO_PKG_NAME`.
    pub package: Option<String>,
    /// The tests that it is known to have started; see [`Launch::lists_tests`](crate::Launch::lists_tests).
    pub tests: Vec<String>,
    /// How long each of those tests took.
    pub times: BTreeMap<String, Duration>,
    /// Whether it is Rust's own test harness.
    pub is_libtest: bool,
    /// The list of failed tests that it printed last, from its heading to the start of the result.
    pub summary: String,
}

/// What was done to one path.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// Whether it existed before the first call.
    pub existed: bool,
    /// Whether it was a directory at the last call.
    pub is_dir: bool,
    /// The calls, in order. Of those that one site repeats, only the last is listed.
    pub touches: Vec<Touch>,
}

/// One call on a path or an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Touch {
    /// Who made it.
    pub site: Site,
    /// What it asked for.
    pub action: Action,
    /// What came of it.
    pub effect: Effect,
}

/// What a call asked to do to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Make a file, a directory, a link or a socket.
    Create,
    /// Empty it, or make it if it is missing.
    Truncate,
    /// Open it to append.
    Append,
    /// Open it to write in place.
    OpenForWriting,
    /// Change its permissions, owner, times or extended attributes.
    SetAttributes,
    /// Remove it.
    Remove,
    /// Rename it to another path.
    MoveAway,
    /// Rename another path to it.
    MoveHere,
    /// Give it a second name.
    Link,
    /// Take a lock on it.
    Lock,
    /// Look it up; see [`FilePolicy::records_lookup`](crate::FilePolicy::records_lookup).
    LookUp,
}

impl Action {
    /// Whether something is at the path afterwards.
    pub fn leaves_entry(self) -> bool {
        !matches!(self, Self::Remove | Self::MoveAway)
    }

    /// Whether it can change the path's own content or attributes.
    pub fn changes_entry(self) -> bool {
        !matches!(self, Self::Link | Self::Lock | Self::LookUp)
    }
}

/// What came of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// It worked.
    Done,
    /// It opened the file to write, and nothing was written.
    Idle,
    /// It failed because the path was missing.
    Missing,
    /// It failed because the path was already there, or the address was in use.
    Taken,
}

/// A way to change a file that the tracer does not see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BlindSpot {
    /// A process's memory could not be read.
    HiddenMemory,
    /// A process set up io_uring.
    IoUring,
    /// A 32-bit program ran.
    ForeignProgram,
    /// A file was opened by its handle.
    FileHandle,
    /// A process handed its calls to a seccomp supervisor of its own.
    OwnSupervisor,
    /// A path was too long to follow.
    LongPath,
    /// A path led into a mount that a test made.
    OwnMount,
    /// The kernel wrote a core file.
    CoreDump,
    /// A process wrote to a named pipe that another program may read.
    ForeignPipe,
}

impl BlindSpot {
    /// Whether a call that [`Policy`](crate::Policy) refuses may have gone through.
    pub fn lifts_protection(self) -> bool {
        !matches!(self, Self::OwnMount | Self::CoreDump | Self::ForeignPipe)
    }
}

impl fmt::Display for BlindSpot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HiddenMemory => "a process hid its memory from the tracer",
            Self::IoUring => "a test used io_uring",
            Self::ForeignProgram => "a test ran a 32-bit program",
            Self::FileHandle => "a test opened a file by its handle",
            Self::OwnSupervisor => "a test handed its calls to a seccomp listener",
            Self::LongPath => "a path was too long to follow",
            Self::OwnMount => "a test changed files under a mount of its own",
            Self::CoreDump => "a process dumped core",
            Self::ForeignPipe => "a test wrote to another program's named pipe",
        })
    }
}

/// The address of a socket.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Address {
    /// An IP address and a port.
    Ip(SocketAddr),
    /// The path of a unix socket.
    Path(OsString),
    /// The name of a unix socket in the abstract namespace.
    Abstract(String),
}

/// An address that was bound. Two conflict only if the protocol and the namespace agree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binding {
    /// The inode of the network namespace, or 0 for a path.
    pub namespace: u64,
    /// The protocol, such as `TCP` or `UDP`.
    pub protocol: String,
    /// The address.
    pub address: Address,
}

impl Trace {
    /// Who is behind `site`.
    pub fn caller(&self, site: Site) -> &Caller {
        &self.callers[site.0 as usize]
    }

    /// The calls on `path`, in order.
    pub fn touches(&self, path: &Path) -> &[Touch] {
        self.paths.get(path.as_os_str()).map_or(&[], |history| &history.touches)
    }
}

/// The entries of `paths` that lie inside `dir`, at any depth.
pub fn inside<'p, T>(
    paths: &'p BTreeMap<OsString, T>,
    dir: &Path,
) -> impl Iterator<Item = (&'p Path, &'p T)> + use<'p, T> {
    // `0` follows `/` in byte order.
    let [start, end] = ["/", "0"].map(|suffix| {
        let mut bound = dir.as_os_str().to_owned();
        bound.push(suffix);
        bound
    });
    paths.range(start..end).map(|(path, value)| (Path::new(path), value))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Path(path) => path.display().fmt(f),
            Self::Abstract(name) => write!(f, "@{name}"),
        }
    }
}
