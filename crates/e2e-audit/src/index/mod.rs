//! The shards, reduced to what an audit needs.

mod gather;
mod names;
mod read;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use names::{Name, Names};
pub use read::Reading;

use crate::Kind;
use crate::grade::Facts;

/// What some folders of shards say, with each call joined to its dispatch line.
pub struct Ledger {
    pub(crate) names: Names,
    pub(crate) shards: Vec<Shard>,
    /// The shards whose last line was torn and let pass.
    pub(crate) torn: Vec<PathBuf>,
}

pub(crate) struct Shard {
    /// `edition/tier`.
    pub(crate) runtime: Name,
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
    dispatches: Vec<(Trace, Dispatch)>,
    is_torn: bool,
}

/// A trace id's 128-bit hash, which is as unlikely to collide as the id itself.
type Trace = [u8; 16];

pub(crate) struct Run {
    /// Empty where a run refused before it knew.
    runtime: Name,
    pub(crate) package: Name,
    pub(crate) hash: Name,
    pub(crate) started: Option<SystemTime>,
    pub(crate) commit: Name,
    pub(crate) filter: Name,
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
    pub(crate) setup: Setup,
    pub(crate) served: Vec<(Kind, Name)>,
    pub(crate) is_observed: bool,
    pub(crate) is_idle: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Call {
    pub(crate) setup: Setup,
    pub(crate) test: Name,
    /// The tool of a `tools/call`, and otherwise the target.
    pub(crate) subject: Name,
    pub(crate) asked: Name,
    pub(crate) dispatched: Name,
    pub(crate) facts: Facts,
}

#[derive(Clone, Copy)]
struct Dispatch {
    action: Name,
    is_refusal: bool,
}

impl Shard {
    pub(crate) fn all<'s, T: 's>(
        &'s self,
        pick: impl Fn(&'s Entries) -> &'s Vec<T>,
    ) -> impl Iterator<Item = &'s T> {
        self.parts.iter().flat_map(pick)
    }
}
