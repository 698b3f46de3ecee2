//! What a run did, as data.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::net::SocketAddr;
use std::ops::Bound;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// All that the tracer recorded. Inside the tracer, `S` holds a stack instead of a [`Site`].
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trace<S = Site> {
    /// What was done to each path.
    pub paths: BTreeMap<OsString, History<S>>,
    /// The calls that were refused, by path.
    pub refused: BTreeMap<OsString, Vec<S>>,
    /// Who bound each socket path, and each port that the kernel did not choose.
    pub bindings: BTreeMap<Binding, Vec<S>>,
    /// Who reached for each address that is not loopback, or is a name server's.
    pub connections: BTreeMap<SocketAddr, Vec<S>>,
    /// The sockets on this machine that were connected to, and that no traced process opened.
    pub foreign_sockets: BTreeSet<Address>,
    /// Who started each process that was alive when its launch's first program ended.
    pub processes: BTreeMap<u32, S>,
    /// The inodes that were written to while they had more than one name.
    pub linked_inodes: BTreeSet<u64>,
    /// The ways in which the tests could have changed a file unseen, in words.
    pub blind_spots: BTreeSet<String>,
}

/// A place in the run that made a call. [`Tracer::origins`](crate::Tracer::origins) describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub(crate) index: u32,
    /// The [`Launch::id`](crate::Launch::id).
    pub launch: u64,
    /// A number that all the sites of one test share, where the test is known without symbols.
    pub test: Option<u64>,
}

/// What was done to one path.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct History<S = Site> {
    /// Whether it existed before the first call.
    pub existed: bool,
    /// Whether it was a directory at the last call.
    pub is_dir: bool,
    /// The calls. One that a test repeats from the same place is listed once.
    pub touches: Vec<Touch<S>>,
}

/// One call on a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Touch<S = Site> {
    /// Who made it.
    pub site: S,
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
    /// Take a `flock` on it.
    Lock,
    /// Look it up; see [`Policy::records_lookup`](crate::Policy::records_lookup).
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
    /// It is one of the calls that made the path what it is now.
    Current,
    /// It worked, and the path was removed or replaced later.
    Superseded,
    /// It worked, and changed nothing.
    None,
    /// It failed only because the path was missing, or was already there.
    Failed,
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
#[non_exhaustive]
pub struct Binding {
    /// The inode of the network namespace, or 0 for a path.
    pub namespace: u64,
    /// Such as `TCP` or `UDP`.
    pub protocol: String,
    /// The address.
    pub address: Address,
}

impl Trace {
    /// The sites that made `path` what it is now, or that moved a directory above it.
    pub fn sites_that_changed(&self, path: &Path) -> Vec<Site> {
        let own = self.current_touches(path);
        let above = path.ancestors().skip(1).flat_map(|parent| self.current_touches(parent));
        let moves =
            above.filter(|touch| matches!(touch.action, Action::MoveAway | Action::MoveHere));
        own.chain(moves).map(|touch| touch.site).collect()
    }

    /// The calls that made `path` what it is now.
    pub fn current_touches(&self, path: &Path) -> impl Iterator<Item = &Touch> + use<'_> {
        let touches = self.paths.get(path.as_os_str()).map(|history| &history.touches);
        touches.into_iter().flatten().filter(|touch| touch.effect == Effect::Current)
    }
}

impl<S> Trace<S> {
    /// The recorded paths inside `dir`, at any depth.
    pub fn paths_inside(
        &self,
        dir: &Path,
    ) -> impl Iterator<Item = (&Path, &History<S>)> + use<'_, S> {
        // `0` follows `/` in byte order.
        let [start, end] = ["/", "0"].map(|suffix| {
            let mut bound = dir.as_os_str().to_owned();
            bound.push(suffix);
            bound
        });
        let inside = self.paths.range((Bound::Included(start), Bound::Excluded(end)));
        inside.map(|(path, history)| (Path::new(path), history))
    }
}

impl<S> Default for Trace<S> {
    fn default() -> Self {
        Self {
            paths: BTreeMap::new(),
            refused: BTreeMap::new(),
            bindings: BTreeMap::new(),
            connections: BTreeMap::new(),
            foreign_sockets: BTreeSet::new(),
            processes: BTreeMap::new(),
            linked_inodes: BTreeSet::new(),
            blind_spots: BTreeSet::new(),
        }
    }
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
