//! Turns what the checks and the tracer saw into the verdict on a run.

mod allowed;
mod guarded;
mod judge;
mod outside;
mod unexplained;

pub(crate) use guarded::unguarded;
pub(crate) use judge::{Evidence, Verdict};
