//! macOS and the BSDs have no subreaper, so a child gets a process group of its own
//! if its descendants must be known.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::signals::{Forwarding, exists, send};
use crate::sys::{Process, polling};

pub(crate) struct Child {
    process: std::process::Child,
    /// What `kill` takes to reach it: its pid, negated where it leads a group.
    target: i32,
}

impl Child {
    pub(crate) fn spawn(mut command: Command, needs_descendants: bool) -> io::Result<Self> {
        if needs_descendants {
            command.process_group(0);
        }
        let process = command.spawn()?;
        let pid = process.id() as i32;
        Ok(Self { process, target: if needs_descendants { -pid } else { pid } })
    }

    pub(crate) fn wait(&mut self, limit: Option<Duration>) -> io::Result<Option<ExitStatus>> {
        let _forwarding = Forwarding::to(self.target, forward);
        polling::wait(&mut self.process, limit)
    }

    pub(crate) fn descendants_end_within(&mut self, limit: Duration) -> io::Result<bool> {
        polling::until(limit, || Ok(!send(self.target, 0)))
    }

    pub(crate) fn descendants(&self) -> io::Result<Vec<Process>> {
        let columns = ["pid=", "ppid=", "pgid=", "stat=", "args="].map(|column| ["-o", column]);
        let listing = Command::new("/bin/ps").arg("-axww").args(columns.as_flattened()).output()?;
        if !listing.status.success() {
            return Err(io::Error::other(format!("`ps` failed: {}", listing.status)));
        }
        let member = |line: &str| {
            let mut fields = line.split_whitespace();
            let mut number = || fields.next()?.parse::<u32>().ok();
            let (pid, parent, group) = (number()?, number()?, number()?);
            let counts = group == self.process.id() && !fields.next()?.starts_with('Z');
            if counts {
                Some(Process { pid, parent, command: fields.collect::<Vec<_>>().join(" ") })
            } else {
                None
            }
        };
        Ok(String::from_utf8_lossy(&listing.stdout).lines().filter_map(member).collect())
    }
}

/// The terminal already signals a child that shares this process's group.
fn forward(target: i32, signal: i32, from_terminal: bool) {
    if target < 0 || !from_terminal {
        send(target, signal);
    }
}

pub(crate) fn is_alive(pid: u32) -> bool {
    exists(pid)
}

/// The pid of the test runner that started this process.
pub(crate) fn test_runner_pid() -> u32 {
    std::os::unix::process::parent_id()
}

/// This process's arguments.
pub(crate) fn args() -> io::Result<Vec<OsString>> {
    let args: Vec<_> = std::env::args_os().collect();
    if args.is_empty() {
        // Going on would silently drop the test filter.
        return Err(io::Error::other(
            "this OS hides the arguments before `main`; use `testmain::run`",
        ));
    }
    Ok(args)
}

pub(crate) fn stderr_of(_pid: u32) -> Option<std::fs::File> {
    None
}

pub(crate) fn is_under_debugger() -> bool {
    false
}
