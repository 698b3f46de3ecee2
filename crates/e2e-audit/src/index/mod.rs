//! The shards, reduced to what an audit needs.

mod gather;
mod interner;
mod join;
mod read;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use interner::Table;
pub(crate) use interner::{Name, Names};
pub use read::Reading;

use crate::Kind;
use crate::grade::Facts;

/// What some directories of shards say, with each call joined to its dispatch line.
pub struct CallIndex {
    pub(crate) names: Names,
    pub(crate) shards: Vec<Shard>,
    requests: Table<Request>,
    argument_lists: Table<Box<[Name]>>,
    /// The shards whose last line was torn and let pass.
    pub(crate) torn: Vec<PathBuf>,
}

pub(crate) struct Shard {
    /// `edition/tier`.
    pub(crate) runtime: Name,
    pub(crate) path: PathBuf,
    pub(crate) parts: Vec<Entries>,
}

/// The lines of one part of a shard.
#[derive(Default)]
pub(crate) struct Entries {
    pub(crate) runs: Vec<Run>,
    pub(crate) sessions: Vec<Arc<Session>>,
    pub(crate) calls: Vec<Call>,
    /// Each test with its reason.
    pub(crate) skips: Vec<(Name, Name)>,
    /// The calls that wait for a dispatch line, by their position.
    pending: Vec<(Trace, u32)>,
    /// Each with the number of its [`Dispatch`].
    dispatches: Vec<(Trace, u32)>,
    /// Whether its calls name no test. Of equal calls it then has only one.
    lacks_tests: bool,
    is_torn: bool,
}

/// A trace id's 96-bit hash. Among a billion traces, the odds of a collision are 1 in 10^11.
type Trace = [u8; 12];

pub(crate) struct Run {
    /// Empty where a run refused before it knew.
    runtime: Name,
    pub(crate) package: Name,
    pub(crate) hash: Name,
    pub(crate) started: Option<SystemTime>,
    pub(crate) commit: Name,
    pub(crate) filter: Name,
    pub(crate) selection: Name,
    pub(crate) refusal: Option<Name>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Setup {
    pub(crate) surface: Name,
    pub(crate) mode: Name,
    pub(crate) credential: Name,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Session {
    pub(crate) label: Name,
    pub(crate) server: Name,
    pub(crate) setup: Setup,
    pub(crate) served: Vec<(Kind, Name)>,
    /// Each tool with each argument that it declares.
    pub(crate) arguments: Vec<(Name, Name)>,
    pub(crate) is_observed: bool,
    pub(crate) is_idle: bool,
    pub(crate) is_incomplete: bool,
}

/// There may be many millions of these.
pub(crate) struct Call {
    pub(crate) test: Name,
    /// The number of its [`Request`].
    pub(crate) request: u32,
}

/// All of a call but its test. Many calls share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub(crate) setup: Setup,
    /// The session's label.
    pub(crate) session: Name,
    /// The tool of a `tools/call`, and otherwise the target.
    pub(crate) subject: Name,
    pub(crate) asked: Name,
    pub(crate) dispatched: Name,
    /// The number of its list of arguments.
    arguments: u32,
    pub(crate) facts: Facts,
    /// Whether the call's span names another tool than the one that was called.
    pub(crate) ran_other_tool: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Dispatch {
    /// `None` where the lines of a trace name several.
    tool: Option<Name>,
    action: Name,
    is_refusal: bool,
}

impl CallIndex {
    /// The names of the servers that its sessions reached, sorted.
    pub fn servers(&self) -> BTreeSet<&str> {
        let sessions = self.shards.iter().flat_map(|shard| shard.all(|part| &part.sessions));
        sessions
            .map(|session| self.names.text(session.server))
            .filter(|name| !name.is_empty())
            .collect()
    }

    pub(crate) fn request(&self, call: &Call) -> &Request {
        &self.requests[call.request as usize]
    }

    /// Each distinct request, some also as they were before their dispatch line was joined.
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.iter()
    }

    pub(crate) fn arguments(&self, request: &Request) -> &[Name] {
        &self.argument_lists[request.arguments as usize]
    }
}

impl Shard {
    pub(crate) fn dir(&self) -> &Path {
        self.path.parent().expect("a shard is in a directory")
    }

    pub(crate) fn all<'s, T: 's>(
        &'s self,
        pick: impl Fn(&'s Entries) -> &'s Vec<T>,
    ) -> impl Iterator<Item = &'s T> {
        self.parts.iter().flat_map(pick)
    }
}
