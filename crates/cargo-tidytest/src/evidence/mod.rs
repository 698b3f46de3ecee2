//! All that is known about a run that has ended, as plain data. `collect` makes the [`Run`] and
//! `search` the [`Searched`], and nothing changes either afterwards.

mod launch;
mod origin;
mod run;
#[cfg(test)]
pub(crate) mod script;
mod searched;
mod warning;

pub(crate) use launch::{Invocation, LaunchRecord, Untraced};
pub(crate) use origin::{Frame, Location, Origin, TestKind, one_for_each_test};
pub(crate) use run::{Content, Observed, Provenance, Run, Scope};
pub(crate) use searched::{LeftOut, Searched};
pub(crate) use warning::{Proof, Replay, Warning};
