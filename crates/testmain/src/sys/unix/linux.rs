//! The supervisor's side of the subreaper, and what `/proc` tells.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use super::signals::{Forwarding, exists, send};
use super::subreaper;
use crate::sys::Process;

/// How the names of debuggers start. Another tracer, such as strace, follows children by itself.
const DEBUGGERS: [&str; 5] = ["gdb", "lldb", "codelldb", "rr", "udb"];

pub(crate) struct Child {
    subreaper: std::process::Child,
    /// A pipe that gives the child's wait status, and closes when no descendant is left.
    report: PipeReader,
}

impl Child {
    pub(crate) fn spawn(mut command: Command, _needs_descendants: bool) -> io::Result<Self> {
        let (report, writer) = io::pipe()?;
        subreaper::interpose(&mut command, writer.as_raw_fd());
        Ok(Self { subreaper: command.spawn()?, report })
    }

    /// The child's status, or `None` if `limit` passes first.
    pub(crate) fn wait(&mut self, limit: Option<Duration>) -> io::Result<Option<ExitStatus>> {
        let _forwarding = Forwarding::to(self.subreaper.id() as i32, forward);
        if limit.is_some_and(|limit| !self.reports_within(limit)) {
            return Ok(None);
        }
        let mut status = [0; 4];
        Ok(Some(ExitStatus::from_raw(match self.report.read_exact(&mut status) {
            Ok(()) => i32::from_ne_bytes(status),
            // The subreaper was killed, and took the child with it.
            Err(_) => libc::SIGKILL,
        })))
    }

    pub(crate) fn descendants_end_within(&mut self, limit: Duration) -> io::Result<bool> {
        Ok(self.reports_within(limit))
    }

    /// Whether the report's pipe has something to read, or closes, within `limit`.
    fn reports_within(&self, limit: Duration) -> bool {
        let started = Instant::now();
        let mut pipe =
            libc::pollfd { fd: self.report.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        loop {
            let left = limit.saturating_sub(started.elapsed()).as_millis();
            // SAFETY: `pipe` is one valid `pollfd`.
            let ready = unsafe { libc::poll(&mut pipe, 1, left.try_into().unwrap_or(i32::MAX)) };
            if ready >= 0 || left == 0 {
                return ready > 0;
            }
        }
    }

    pub(crate) fn descendants(&self) -> io::Result<Vec<Process>> {
        let pids = fs_err::read_dir("/proc")?
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let all: Vec<Stat> = pids.filter_map(Stat::read).collect();
        let mut found = Vec::new();
        let mut parents = vec![self.subreaper.id()];
        while let Some(parent) = parents.pop() {
            for stat in all.iter().filter(|stat| stat.parent == parent) {
                parents.push(stat.pid);
                if !stat.is_zombie {
                    found.push(Process { pid: stat.pid, parent, command: stat.command() });
                }
            }
        }
        Ok(found)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // What is still alive may stay, and goes to the next reaper up.
        let _ = self.subreaper.kill();
        let _ = self.subreaper.wait();
    }
}

fn forward(subreaper: i32, signal: i32, _from_terminal: bool) {
    send(subreaper, subreaper::forward_request(signal));
}

/// The start of `/proc/<pid>/stat`.
struct Stat {
    pid: u32,
    parent: u32,
    name: String,
    is_zombie: bool,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut fields = rest.split_whitespace();
        let is_zombie = matches!(fields.next()?, "Z" | "X");
        Some(Self { pid, parent: fields.next()?.parse().ok()?, name: name.to_owned(), is_zombie })
    }

    fn command(&self) -> String {
        let line = std::fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        match String::from_utf8_lossy(&line).trim_end_matches('\0') {
            "" => self.name.clone(),
            line => line.replace('\0', " "),
        }
    }
}

pub(crate) fn is_alive(pid: u32) -> bool {
    exists(pid) && !Stat::read(pid).is_some_and(|stat| stat.is_zombie)
}

/// Opens what another process has as its stderr.
pub(crate) fn stderr_of(pid: u32) -> Option<std::fs::File> {
    // Opening a pipe that has lost its reader would block.
    let mut options = std::fs::File::options();
    options
        .append(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(format!("/proc/{pid}/fd/2"))
        .ok()
}

pub(crate) fn test_runner_pid() -> u32 {
    let parent = std::os::unix::process::parent_id();
    std::iter::successors(Stat::read(parent), |stat| Stat::read(stat.parent))
        .find(|stat| stat.name == "cargo-nextest")
        .map_or(parent, |stat| stat.pid)
}

/// This process's arguments, also before `main`, where musl has not yet given them to std.
pub(crate) fn args() -> io::Result<Vec<OsString>> {
    let args: Vec<_> = std::env::args_os().collect();
    if !args.is_empty() {
        return Ok(args);
    }
    let line = fs_err::read("/proc/self/cmdline")?;
    let args = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    Ok(args.map(|arg| OsStr::from_bytes(arg).to_owned()).collect())
}

pub(crate) fn is_under_debugger() -> bool {
    let tracer = || {
        let mut status = [0; 512];
        let length = std::fs::File::open("/proc/self/status").ok()?.read(&mut status).ok()?;
        let status = String::from_utf8_lossy(&status[..length]);
        let pid = status.split_once("\nTracerPid:")?.1.split_whitespace().next()?;
        Stat::read(pid.parse().ok().filter(|&pid| pid != 0)?)
    };
    tracer().is_some_and(|tracer| {
        // The tracer may be a thread with a name of its own.
        let program =
            std::fs::read_link(format!("/proc/{}/exe", tracer.pid)).unwrap_or(tracer.name.into());
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        DEBUGGERS.iter().any(|debugger| name.starts_with(debugger))
    })
}
