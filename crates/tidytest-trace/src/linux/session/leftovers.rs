//! Ends the processes that outlive a launch, where no runner stays to do that.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use procfs::process::Process;

use super::super::log::Shared;
use super::super::proc;
use super::super::sys::Tid;
use crate::{Ending, Tracing};

/// How long to go on killing leftovers that fork, or are slow to die.
const KILL_LIMIT: Duration = Duration::from_secs(2);

/// One launch that was [entered](crate::enter). It reports its [`Ending`] once, at the latest when dropped.
pub(super) struct Leftovers<'s> {
    shared: &'s Shared,
    launch: u64,
    /// `None` once it is reported.
    ending: Option<Ending>,
    /// When the grace ends. It is set when the first program ends.
    deadline: Option<Instant>,
    has_judged: bool,
    /// The processes that may stay.
    allowed: BTreeSet<Tid>,
    /// The processes that left the tracer for their own parent. A handle outlasts the reuse of an id.
    detached: Vec<Process>,
}

impl<'s> Leftovers<'s> {
    pub(super) fn new(shared: &'s Shared, launch: u64) -> Self {
        shared.log().open_launches += 1;
        Self {
            shared,
            launch,
            ending: Some(Ending {
                passed: true,
                time: SystemTime::now(),
                denied: Vec::new(),
                killed: Vec::new(),
                survivors: Vec::new(),
            }),
            deadline: None,
            has_judged: false,
            allowed: BTreeSet::new(),
            detached: Vec::new(),
        }
    }

    /// Called when the first program has ended, by `signal` if one killed it.
    pub(super) fn main_ended(&mut self, failed: bool, signal: Option<i32>) {
        let was_interrupted = matches!(signal, Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP));
        self.deadline = Some(Instant::now() + self.shared.policy.grace(was_interrupted));
        if let Some(ending) = &mut self.ending {
            (ending.passed, ending.time) = (!failed, SystemTime::now());
        }
    }

    pub(super) fn detach(&mut self, pid: Tid) {
        self.detached.extend(Process::new(pid.0 as i32));
    }

    /// Whether [`check`](Self::check) must be called again soon.
    pub(super) fn is_due(&self) -> bool {
        self.deadline.is_some() && self.ending.is_some()
    }

    /// Kills what is left once the grace is over, and reports when nothing is.
    pub(super) fn check(&mut self, traced: impl Iterator<Item = Tid>) {
        let (Some(deadline), Some(ending)) = (self.deadline, &mut self.ending) else { return };
        let is_alive = |process: &&Process| process.stat().is_ok_and(|stat| stat.state != 'Z');
        let detached = self.detached.iter().filter(is_alive).map(|process| Tid(process.pid as u32));
        let mut left: BTreeSet<_> = traced.chain(detached).collect();
        if !left.is_empty() && Instant::now() < deadline {
            return;
        }
        let is_first = !std::mem::replace(&mut self.has_judged, true);
        for &pid in left.iter().filter(|_| is_first) {
            let command = proc::command(pid);
            if self.shared.policy.allows_process(self.launch, &command) {
                self.allowed.insert(pid);
                ending.survivors.push((command, pid.0));
            }
        }
        left.retain(|&pid| !proc::lineage(pid).any(|ancestor| self.allowed.contains(&ancestor)));
        if is_first {
            ending.killed = left.iter().map(|&pid| (proc::command(pid), pid.0)).collect();
        }
        left.iter().for_each(|pid| pid.kill());
        if left.is_empty() || deadline.elapsed() > KILL_LIMIT {
            self.report();
        }
    }

    fn report(&mut self) {
        let Some(mut ending) = self.ending.take() else { return };
        let mut log = self.shared.log();
        if let Some(Tracing::Traced { denied }) = log.outcomes.remove(&self.launch) {
            ending.denied = denied;
        }
        log.trace.endings.insert(self.launch, ending);
        log.open_launches -= 1;
    }
}

impl Drop for Leftovers<'_> {
    fn drop(&mut self) {
        self.report();
    }
}
