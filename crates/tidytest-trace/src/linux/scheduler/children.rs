//! Decides when a child that a test has just started runs.
//!
//! Otherwise the machine's load decides whether a brief child has ended by the test's next step, and
//! a schedule would not repeat. So the child starts only when its test waits or gives up its turn,
//! and the next test lets it run first.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::super::proc;
use super::super::sleep::{self, Sleep};
use super::super::sys::{Resume, Tid};
use super::Scheduler;
use crate::Pause;

/// How long a child waits for a test that stays awake, and the next test for such a child.
const USUAL_WAIT: Duration = Duration::from_millis(10);
/// The same where that thread gets no CPU, as on a busy machine.
const LONGEST_WAIT: Duration = Duration::from_millis(200);
/// A thread has had its chance after this many ticks of CPU time. The first may come at once.
const TICKS: u64 = 2;

/// A wait for a thread that is awake.
pub(super) struct Wait {
    since: Instant,
    thread: Option<Tid>,
    ticks_before: u64,
}

impl Wait {
    fn new(thread: Option<Tid>) -> Self {
        let stat = thread.and_then(proc::thread_stat);
        let ticks_before = stat.map_or(0, |stat| stat.utime + stat.stime);
        Self { since: Instant::now(), thread, ticks_before }
    }

    fn is_over(&self) -> bool {
        let lacks_cpu = || {
            self.thread.and_then(proc::thread_stat).is_some_and(|stat| {
                stat.state != 'S' && stat.utime + stat.stime < self.ticks_before + TICKS
            })
        };
        let waited = self.since.elapsed();
        waited > LONGEST_WAIT || (waited > USUAL_WAIT && !lacks_cpu())
    }
}

#[derive(Default)]
pub(super) struct Children {
    /// Those that a test has made, and that have yet to start their program, each with that test.
    pub(super) new: HashMap<Tid, usize>,
    /// Those that are held at the start of their program, each with its test and its wait for that.
    held: Vec<(Tid, usize, Wait)>,
    /// Those that the next test waits for.
    pub(super) leading: Vec<(Tid, Wait)>,
}

impl Scheduler<'_> {
    /// Holds the process `tid` of the test with this `index`, if the test has just made it. It tells whether it does.
    pub(super) fn hold_child(&mut self, tid: Tid, index: usize) -> bool {
        let is_held = self.children.new.remove(&tid).is_some() && !self.schedule.is_serial;
        if is_held {
            self.children.held.push((tid, index, Wait::new(self.tests[index].thread)));
        }
        is_held
    }

    /// Lets each child go that has waited long enough, or whose test waits or has ended.
    pub(super) fn release_children(&mut self) {
        for (tid, test, wait) in std::mem::take(&mut self.children.held) {
            let is_ahead = match (self.tests[test].pause, self.tests[test].paused_at) {
                // A test that the schedule delays lacks no CPU.
                (Some(_), Some(since)) => since.elapsed() < USUAL_WAIT,
                _ => self.sleep(test) == Sleep::Awake,
            };
            if is_ahead && !wait.is_over() {
                self.children.held.push((tid, test, wait));
            } else {
                tid.resume(Resume::Continue);
            }
        }
        self.children
            .leading
            .retain(|(tid, wait)| sleep::of(*tid) == Sleep::Awake && !wait.is_over());
    }

    /// Lets the children of the other tests go. It tells whether the `next` test must wait for some.
    pub(super) fn children_lead(&mut self, next: usize) -> bool {
        let Children { new, held, leading } = &mut self.children;
        // A parent goes on a moment before the tracer hears that its child has started the program.
        let has_gone_on = |test: usize| {
            self.tests[test].pause.as_ref().is_some_and(|stop| stop.pause != Pause::Spawn)
        };
        let starting = new
            .extract_if(|_, test| *test != next && !self.schedule.is_serial && has_gone_on(*test));
        leading.extend(starting.map(|(tid, _)| (tid, Wait::new(Some(tid)))));
        for (tid, ..) in held.extract_if(.., |(_, test, _)| *test != next) {
            tid.resume(Resume::Continue);
            leading.push((tid, Wait::new(Some(tid))));
        }
        !leading.is_empty()
    }
}
