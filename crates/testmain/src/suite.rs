use std::io;
use std::process::Command;
use std::time::Duration;

use crate::env::Env;
use crate::process::Descendants;
use crate::status::Status;
use crate::sys;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);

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

/// Layers see only the [`Env`], so choose the directory with [`Env::in_dir`], not on the command.
impl Suite for Command {
    fn run(self, env: Env) -> Status {
        try_run(self, &env).unwrap_or_else(Status::not_run)
    }
}

/// Runs `command` as a [`Suite`], and returns the error that [`Suite::run`] would print.
pub fn try_run(mut command: Command, env: &Env) -> io::Result<Status> {
    if let Some(signal) = sys::unforwarded_interrupt() {
        return Ok(Status::Signalled(signal));
    }
    env.run_pre_spawn_checks()?;
    env.apply(&mut command);
    let program = command.get_program().to_owned();
    let mut child = sys::Child::spawn(command, !env.exit_hooks.is_empty() || env.watcher.is_some())
        .map_err(|error| {
            io::Error::new(error.kind(), format!("cannot run {program:?}: {error}"))
        })?;
    let status = loop {
        let limit = env.watcher.as_ref().map(|_| WATCH_INTERVAL);
        match (child.wait(limit)?, &env.watcher) {
            (Some(status), _) => break status,
            (None, Some(watch)) => watch(&mut Descendants::of(&mut child)),
            (None, None) => {}
        }
    };
    let mut descendants = Descendants::of(&mut child);
    for hook in env.exit_hooks.iter().rev() {
        hook(&mut descendants);
    }
    Ok(status.into())
}
