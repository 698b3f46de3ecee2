//! What the other tidytest crates build on. It is not public API, and changes freely.

mod child;
mod scratch;

use std::fmt::Display;
use std::io::Write;

pub(crate) use child::check_conditions;
pub use child::{Condition, Leftover, Supervision, Watch, run_command, supervision};
pub use scratch::{Scratch, SharedScratch, is_scratch, remove_all};

use crate::Status;
pub use crate::imp::{
    args, canonical, catch_interrupts, create_private_dir, executable_id, exit, interrupted,
    is_executable, runner_pid, symlink,
};
pub use crate::supervisor::supervise;

/// Writes to stderr, since nextest parses stdout. A closed pipe must not stop the clean-up.
pub fn say(text: impl Display) {
    let _ = std::io::stderr().write_all(text.to_string().as_bytes());
}

/// Reports why the tests cannot run.
pub fn not_run(cause: impl Display) -> Status {
    say(format_args!("error: {cause}\n"));
    Status::NOT_RUN
}
