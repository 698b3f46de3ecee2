//! Processes and interrupts, for a layer that cares about them.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::secrets::Secrets;
use crate::sys;
pub use crate::sys::Process;

/// How long to go on killing leftovers that fork, or are slow to die.
const KILL_LIMIT: Duration = Duration::from_secs(2);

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
        Ok(without(alive, &self.released))
    }

    /// [Waits](Self::wait), and [lists](Self::list) those that are still alive, as [`end_leftovers`] needs.
    pub fn alive_after(&mut self, limit: Duration) -> io::Result<Vec<Process>> {
        if self.wait(limit)? { Ok(Vec::new()) } else { self.list() }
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

/// What [`end_leftovers`] did.
#[derive(Clone, Debug, Default)]
pub struct Leftovers {
    /// The processes that were killed.
    pub killed: Vec<Process>,
    /// The processes that may stay, without their descendants.
    pub allowed: Vec<Process>,
}

/// Gives some processes a `grace` to end by themselves, and then kills the rest.
///
/// `alive_after` waits up to the given time for them all to end, and lists the ones that are still
/// alive. `is_allowed` picks, by command line, the processes that may stay with their descendants.
/// The command lines in the result have their [`Secrets`] masked.
pub fn end_leftovers(
    grace: Duration,
    mut alive_after: impl FnMut(Duration) -> io::Result<Vec<Process>>,
    is_allowed: impl Fn(&str) -> bool,
) -> io::Result<Leftovers> {
    let all = alive_after(grace)?;
    if all.is_empty() {
        return Ok(Leftovers::default());
    }
    // A process's environment can be read only while it lives.
    let mut secrets = Secrets::of_environment();
    all.iter().for_each(|process| secrets.add_process(process.pid));
    let mut allowed: Vec<_> = all.iter().filter(|one| is_allowed(&one.command)).cloned().collect();
    let allowed_pids: Vec<_> = allowed.iter().map(|process| process.pid).collect();
    let mut killed = without(all, &allowed_pids);
    let (started, mut alive) = (Instant::now(), killed.clone());
    while !alive.is_empty() && started.elapsed() < KILL_LIMIT {
        alive.iter().for_each(|process| sys::kill(process.pid));
        alive = without(alive_after(Duration::from_millis(10))?, &allowed_pids);
    }
    for process in killed.iter_mut().chain(&mut allowed) {
        process.command = secrets.mask_command(&process.command);
    }
    Ok(Leftovers { killed, allowed })
}

/// The processes of `all` that are not among `pids`, and do not descend from any of those.
fn without(all: Vec<Process>, pids: &[u32]) -> Vec<Process> {
    let parent_of = |process: &&Process| all.iter().find(|other| other.pid == process.parent);
    let is_among = |process| {
        // The limit breaks a circle of reused process ids.
        let mut ancestors = std::iter::successors(Some(process), parent_of).take(all.len());
        ancestors.any(|ancestor| pids.contains(&ancestor.pid))
    };
    all.iter().filter(|process| !is_among(process)).cloned().collect()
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

/// Calls `hook` when this process exits. It gets the exit code, and gives the one to exit with.
///
/// Without glibc it always gets 0, and giving that back changes nothing. On Windows,
/// `std::process::exit` skips it.
pub fn at_exit(hook: impl FnOnce(i32) -> i32 + Send + 'static) {
    sys::at_exit(Box::new(hook));
}

/// Whether gdb, lldb or rr is attached to this process. Only Linux tells.
pub fn is_under_debugger() -> bool {
    sys::is_under_debugger()
}

/// The id of the nextest above this process or, failing that, of its parent.
pub fn test_runner_pid() -> u32 {
    sys::test_runner_pid()
}
