//! `--undo`: puts back what traced runs changed, and deletes nothing.
//!
//! | module | job |
//! | --- | --- |
//! | `original`, `record` | what a path was, and what the journal says of it |
//! | `journal`, `version_1` | the file |
//! | `revisions` | what the records add up to, for each path |
//! | `recorder` | saves originals while the tests run, in the tracer |
//! | `closing`, `compaction` | the command's last word on a run, and the copies that it can drop |
//! | `command`, `plan`, `restore`, `report` | what to put back, doing it, and saying so |
//! | `relocation` | moves a store out of the target directory |

mod closing;
mod command;
mod compaction;
mod journal;
mod original;
mod plan;
mod record;
mod recorder;
mod relocation;
mod report;
mod restore;
mod revisions;
mod version_1;

pub(crate) use closing::{Closing, close_run};
pub(crate) use command::main;
pub(crate) use recorder::{Recorder, Saved};
pub(crate) use relocation::relocate;
