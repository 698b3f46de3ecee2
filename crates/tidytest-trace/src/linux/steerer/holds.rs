//! The threads that are held, and when each goes on.

use std::time::{Duration, Instant};

use super::super::sys::{Resume, Tid};

/// How often the other threads of a held one's test are looked at.
const LOOK: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Holds(Vec<Held>);

struct Held {
    tid: Tid,
    resume: Resume,
    until: Instant,
    /// When to look next whether the hold can end early, if it may.
    next_look: Option<Instant>,
    was_awaited: bool,
}

impl Holds {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, tid: Tid, resume: Resume, length: Duration, may_end_early: bool) {
        let now = Instant::now();
        let next_look = if may_end_early { Some(now + LOOK) } else { None };
        self.0.push(Held { tid, resume, until: now + length, next_look, was_awaited: false });
    }

    pub(super) fn forget(&mut self, tid: Tid) {
        self.0.retain(|held| held.tid != tid);
    }

    /// Lets each thread go on whose time is over, or for which all else `is_waiting`.
    pub(super) fn release_those_due(&mut self, is_waiting: impl Fn(Tid) -> bool) {
        self.0.retain_mut(|held| {
            let now = Instant::now();
            let mut is_due = now >= held.until;
            if held.next_look.is_some_and(|time| now >= time) {
                // Twice, since a thread that has just stopped for the tracer looks the same.
                let is_awaited = is_waiting(held.tid);
                is_due |= std::mem::replace(&mut held.was_awaited, is_awaited) && is_awaited;
                held.next_look = Some(now + LOOK);
            }
            if is_due {
                held.tid.resume(held.resume);
            }
            !is_due
        });
    }
}
