//! Reports how an entered launch ended, and has the policy end what it left running.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use super::super::log::Shared;
use super::super::proc;
use super::super::sys::Tid;
use crate::{Ending, Leftovers, Process, Tracing};

const POLL: Duration = Duration::from_micros(500);

/// One launch that was [entered](crate::enter). It has no runner to wait for it.
pub(super) struct Entered<'s> {
    shared: &'s Shared,
    launch: u64,
    /// The traced processes. The session keeps this current once the first program has ended.
    traced: Mutex<BTreeSet<Tid>>,
    /// The processes that left the tracer for their own parent. A handle outlasts the reuse of an id.
    detached: Mutex<Vec<procfs::process::Process>>,
}

/// How the first program of a launch ended.
#[derive(Clone, Copy, Default)]
pub(super) struct Exit {
    pub(super) failed: bool,
    pub(super) signal: Option<i32>,
}

impl<'s> Entered<'s> {
    /// Counts the launch as open, until [`report`](Self::report) is called.
    pub(super) fn new(shared: &'s Shared, launch: u64) -> Self {
        shared.log().open_launches += 1;
        Self { shared, launch, traced: Mutex::default(), detached: Mutex::default() }
    }

    pub(super) fn detach(&self, pid: Tid) {
        self.detached.lock().unwrap().extend(procfs::process::Process::new(pid.0 as i32));
    }

    pub(super) fn set_traced(&self, pids: impl Iterator<Item = Tid>) {
        *self.traced.lock().unwrap() = pids.collect();
    }

    pub(super) fn has_leftovers(&self) -> bool {
        !self.alive().is_empty()
    }

    /// Has the leftovers ended, and adds the launch's ending to the trace. A traced process cannot
    /// go on or die unless its session runs, so with leftovers this needs another thread.
    pub(super) fn report(&self, exit: Exit) {
        let time = SystemTime::now();
        let mut leftovers = Leftovers::default();
        if self.has_leftovers() {
            let was_interrupted =
                matches!(exit.signal, Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP));
            let policy = &self.shared.policy.processes;
            leftovers =
                policy.end_leftovers(self.launch, was_interrupted, &mut |at| self.alive_after(at));
        }
        let mut log = self.shared.log();
        let denied = match log.outcomes.remove(&self.launch) {
            Some(Tracing::Traced { denied }) => denied,
            _ => Vec::new(),
        };
        let ending = Ending { passed: !exit.failed, time, denied, leftovers };
        log.trace.endings.insert(self.launch, ending);
        log.open_launches -= 1;
    }

    fn alive_after(&self, limit: Duration) -> Vec<Process> {
        let started = Instant::now();
        while self.has_leftovers() && started.elapsed() < limit {
            std::thread::sleep(POLL);
        }
        let describe = |pid: Tid| {
            Some(Process { pid: pid.0, parent: proc::parent(pid)?.0, command: proc::command(pid) })
        };
        self.alive().into_iter().filter_map(describe).collect()
    }

    fn alive(&self) -> Vec<Tid> {
        let mut alive = Vec::from_iter(self.traced.lock().unwrap().iter().copied());
        for process in self.detached.lock().unwrap().iter() {
            if process.stat().is_ok_and(|stat| stat.state != 'Z') {
                alive.push(Tid(process.pid as u32));
            }
        }
        alive
    }
}
