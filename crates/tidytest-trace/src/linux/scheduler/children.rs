//! Decides when a child that a test has just started runs.
//!
//! Otherwise the machine's load decides whether a brief child has ended by the test's next step, and
//! a schedule would not repeat. So the child starts only when its test waits or gives up its turn,
//! and the next test lets it run first.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::super::sleep::{self, Sleep};
use super::super::sys::{Resume, Tid};
use super::Scheduler;
use crate::Pause;

/// How long a child waits for a test that stays awake, and the next test for such a child.
const LONGEST_WAIT: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Children {
    /// Those that a test has made, and that have yet to start their program, each with that test.
    pub(super) new: HashMap<Tid, usize>,
    /// Those that are held at the start of their program, each with its test and the time when it came there.
    held: Vec<(Tid, usize, Instant)>,
    /// Those that the next test waits for, each with the time when it went on.
    pub(super) leading: Vec<(Tid, Instant)>,
}

impl Scheduler<'_> {
    /// Holds the process `tid` of the test with this `index`, if the test has just made it. It tells whether it does.
    pub(super) fn hold_child(&mut self, tid: Tid, index: usize) -> bool {
        let is_held = self.children.new.remove(&tid).is_some() && !self.schedule.is_serial;
        if is_held {
            self.children.held.push((tid, index, Instant::now()));
        }
        is_held
    }

    /// Lets each child go that has waited long enough, or whose test waits or has ended.
    pub(super) fn release_children(&mut self) {
        for (tid, test, since) in std::mem::take(&mut self.children.held) {
            let is_ahead = self.tests[test].pause.is_some() || self.sleep(test) == Sleep::Awake;
            if is_ahead && since.elapsed() < LONGEST_WAIT {
                self.children.held.push((tid, test, since));
            } else {
                tid.resume(Resume::Continue);
            }
        }
        let is_busy = |tid| sleep::of(tid) == Sleep::Awake;
        self.children
            .leading
            .retain(|&(tid, since)| since.elapsed() < LONGEST_WAIT && is_busy(tid));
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
        leading.extend(starting.map(|(tid, _)| (tid, Instant::now())));
        for (tid, ..) in held.extract_if(.., |(_, test, _)| *test != next) {
            tid.resume(Resume::Continue);
            leading.push((tid, Instant::now()));
        }
        !leading.is_empty()
    }
}
