use std::process::Command;

use crate::internal::{not_run, run_command};
use crate::{Env, Status};

/// Anything that runs with an [`Env`] and gives a [`Status`].
///
/// A closure `|env: Env| -> Status` is a suite, and so is a [`Command`]. A layer takes a suite and
/// returns one; the [crate docs](crate) show how to write it.
pub trait Suite {
    /// Runs the suite to its end.
    fn run(self, env: Env) -> Status;
}

impl<F: FnOnce(Env) -> Status> Suite for F {
    fn run(self, env: Env) -> Status {
        self(env)
    }
}

/// Layers see only the [`Env`], so choose the folder with [`Env::in_dir`], not on the command.
impl Suite for Command {
    fn run(self, env: Env) -> Status {
        run_command(self, &env).unwrap_or_else(not_run)
    }
}
