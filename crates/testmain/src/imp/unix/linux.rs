//! The supervisor's side of the keeper, and what `/proc` tells.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use super::signals::Forwarding;
use super::{keeper, send};
use crate::Status;
use crate::internal::Leftover;

pub(crate) struct Child {
    keeper: std::process::Child,
    report: PipeReader,
}

impl Child {
    pub(crate) fn spawn(mut command: Command, _watched: bool) -> io::Result<Self> {
        let (report, writer) = io::pipe()?;
        keeper::interpose(&mut command, writer.as_raw_fd());
        Ok(Self { keeper: command.spawn()?, report })
    }

    pub(crate) fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Status> {
        let keeper = self.keeper.id() as i32;
        let _forwarding = Forwarding::to(keeper);
        if deadline.is_some_and(|deadline| !self.has_news_by(deadline)) {
            send(keeper, keeper::end_request());
        }
        let mut status = [0; 4];
        Ok(match self.report.read_exact(&mut status) {
            Ok(()) => ExitStatus::from_raw(i32::from_ne_bytes(status)).into(),
            // The keeper was killed, and took the child with it.
            Err(_) => Status::Signalled(libc::SIGKILL),
        })
    }

    /// After the status, the only news is the keeper's exit.
    pub(crate) fn descendants_end_within(&mut self, limit: Duration) -> io::Result<bool> {
        Ok(self.has_news_by(Instant::now() + limit))
    }

    pub(crate) fn descendants(&self) -> io::Result<Vec<Leftover>> {
        let pids = fs_err::read_dir("/proc")?
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let all: Vec<Process> = pids.filter_map(Process::read).collect();
        let mut found = Vec::new();
        let mut parents = vec![self.keeper.id()];
        while let Some(parent) = parents.pop() {
            for process in all.iter().filter(|process| process.parent == parent) {
                parents.push(process.pid);
                if !process.is_zombie {
                    found.push(Leftover {
                        pid: process.pid,
                        parent: Some(parent),
                        command: process.command(),
                    });
                }
            }
        }
        Ok(found)
    }

    fn has_news_by(&self, deadline: Instant) -> bool {
        let mut pipe =
            libc::pollfd { fd: self.report.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        loop {
            let left = deadline.saturating_duration_since(Instant::now()).as_millis();
            // SAFETY: `pipe` is one valid `pollfd`.
            let ready = unsafe { libc::poll(&mut pipe, 1, left.try_into().unwrap_or(i32::MAX)) };
            if ready >= 0 || left == 0 {
                return ready > 0;
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // What is still alive may stay, and goes to the next reaper up.
        let _ = self.keeper.kill();
        let _ = self.keeper.wait();
    }
}

pub(super) fn forward(keeper: i32, signal: i32, _from_terminal: bool) {
    send(keeper, keeper::forward_request(signal));
}

struct Process {
    pid: u32,
    parent: u32,
    name: String,
    is_zombie: bool,
}

impl Process {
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

/// The pid of the nextest above this process, through any wrappers, or else of its parent.
pub fn runner_pid() -> u32 {
    let parent = std::os::unix::process::parent_id();
    std::iter::successors(Process::read(parent), |process| Process::read(process.parent))
        .find(|process| process.name == "cargo-nextest")
        .map_or(parent, |process| process.pid)
}

/// This process's arguments, also before `main`, where musl has not yet given them to std.
pub fn args() -> io::Result<Vec<OsString>> {
    let args: Vec<_> = std::env::args_os().collect();
    if !args.is_empty() {
        return Ok(args);
    }
    let line = fs_err::read("/proc/self/cmdline")?;
    let args = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    Ok(args.map(|arg| OsStr::from_bytes(arg).to_owned()).collect())
}

pub(crate) fn is_traced() -> bool {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| line.strip_prefix("TracerPid:"))
        .is_some_and(|pid| pid.trim() != "0")
}
