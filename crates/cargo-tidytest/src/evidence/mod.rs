//! All that is known about a run that has ended, as plain data. `collect` makes it, and nothing
//! changes it afterwards.

mod launch;
mod origin;
mod run;
#[cfg(test)]
pub(crate) mod script;
mod warning;

pub(crate) use launch::{Invocation, LaunchRecord, Untraced};
pub(crate) use origin::{Frame, Location, Origin, TestKind, one_for_each_test};
pub(crate) use run::{Content, Observed, Run, Scope};
pub(crate) use warning::{Proof, Warning};
