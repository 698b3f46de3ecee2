//! Processes and interrupts, for a layer that cares about them.

use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use crate::sys;
pub use crate::sys::Process;

/// What a command started and left running. [`Env::after_exit`](crate::Env::after_exit) gives it.
///
/// On Linux that includes daemons. On macOS it is the command's process group, and on Windows its
/// job object.
pub struct Descendants<'c> {
    child: &'c mut sys::Child,
    released: Vec<u32>,
}

impl<'c> Descendants<'c> {
    pub(crate) fn of(child: &'c mut sys::Child) -> Self {
        Self { child, released: Vec::new() }
    }

    /// Waits up to `limit` for all of them to exit, and tells whether they did.
    pub fn wait(&mut self, limit: Duration) -> io::Result<bool> {
        self.child.descendants_end_within(limit)
    }

    /// The descendants that are alive, without the [released](Self::release) ones and their own
    /// descendants.
    pub fn list(&self) -> io::Result<Vec<Process>> {
        let alive = self.child.descendants()?;
        let parent_of = |process: &&Process| alive.iter().find(|other| other.pid == process.parent);
        let is_released = |process| {
            // The limit breaks a circle of reused process ids.
            let mut ancestors = std::iter::successors(Some(process), parent_of).take(alive.len());
            ancestors.any(|ancestor| self.released.contains(&ancestor.pid))
        };
        Ok(alive.iter().filter(|process| !is_released(process)).cloned().collect())
    }

    /// Lets `process` stay, and hides it from the hooks of the layers further out.
    pub fn release(&mut self, process: &Process) {
        self.released.push(process.pid);
    }

    /// Kills `process`, without waiting for it.
    pub fn kill(&self, process: &Process) {
        sys::kill(process.pid);
    }
}

impl fmt::Debug for Descendants<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Descendants").field("released", &self.released).finish_non_exhaustive()
    }
}

/// Makes SIGINT, SIGTERM and SIGHUP go to the running suite instead of killing this process.
///
/// [`main!`](crate::main) and [`run`](crate::run) do this. A program that runs suites by itself
/// calls it first, and ends with [`Status::exit`](crate::Status::exit).
pub fn catch_interrupts() {
    sys::catch_interrupts();
}

/// The last interrupt that was [caught](catch_interrupts), by its signal number.
pub fn interrupted() -> Option<i32> {
    sys::interrupted()
}

/// Text that is the same for every path to one executable, and differs for any other.
pub fn executable_id(path: &Path) -> io::Result<String> {
    sys::executable_id(path)
}

/// The id of the nextest above this process or, failing that, of its parent.
pub fn test_runner_pid() -> u32 {
    sys::test_runner_pid()
}
