//! `--undo`: puts back what traced runs changed.
//!
//! The tracer saves each original before its first change, and adds the run to a journal in the
//! target directory. Nothing else in this tool changes a file of the user's.

mod commits;
mod journal;
mod recorder;
mod restore;

pub(crate) use journal::forget;
pub(crate) use recorder::{Recorder, Saved};
pub(crate) use restore::main;
