//! The steerer's breakpoints. One that is still wanted is stepped over, and any other is lifted.

use std::time::Instant;

use super::super::breakpoints::Breakpoints;
use super::super::sys::Resume;
use super::super::tasks::{Context, Task};
use super::Steerer;
use crate::{Moment, Pause, Point};

/// How often a survey steps over one line in one test, and how often any other run does. A loop may
/// come to it millions of times.
const MOST_SURVEYED_STEPS: u32 = 4;
const MOST_STEPS: u32 = 2_000;

impl Steerer<'_> {
    /// Sets the breakpoints in the process of the first test.
    pub(super) fn set_breakpoints(&mut self, task: &Task) {
        let points = &self.steering.points;
        if let (None, false, Some(harness)) =
            (&self.breakpoints, points.code.is_empty(), &task.owner.harness)
        {
            self.breakpoints = Breakpoints::set(task.pid, &harness.elf, points);
            let is_whole = self.breakpoints.as_ref().is_some_and(Breakpoints::are_all_set);
            self.shared.log().trace.steered.lacks_breakpoints |= !is_whole;
        }
    }

    /// Sets again the breakpoints that earlier tests have passed.
    pub(super) fn reset_breakpoints(&mut self) {
        self.put_back(|_| true);
        self.steps_over.clear();
    }

    /// Sets again the breakpoint that `task` has stepped over, and tells whether there was one.
    pub(super) fn end_step(&mut self, task: &Task) -> bool {
        let stepped = self.stepping.remove(&task.tid);
        stepped.inspect(|&stepped| self.put_back(|address| address == stepped)).is_some()
    }

    /// Sets the lifted breakpoints that are `wanted`. A thread that is stepping over one would take its
    /// trap for the end of the step, so that one waits.
    fn put_back(&mut self, is_wanted: impl Fn(u64) -> bool) {
        let is_in_use = |address| self.stepping.values().any(|&other| other == address);
        if let Some(all) = &mut self.breakpoints {
            all.put_back(|address| !is_wanted(address) || is_in_use(address));
        }
    }

    /// Handles the trap of `task`, and tells whether it was the steerer's own.
    pub(in super::super) fn trap(&mut self, task: &mut Task, context: &mut Context<'_>) -> bool {
        self.last_event = Instant::now();
        if self.end_step(task) {
            task.tid.resume(self.watched(task, Resume::Continue));
            return true;
        }
        let Some(all) = &self.breakpoints else { return false };
        let Some((address, pause)) = all.hit(task.tid) else { return false };
        let (place, is_own) = (address - all.bias, all.are_in(task.pid));
        let place = self.steering.points.same_line.get(&place).copied().unwrap_or(place);
        let thread = self.threads.get(&task.tid);
        let is_worker = thread.is_some_and(|thread| !thread.path.is_empty());
        // A survey waits for a worker to come here too.
        let has_company = is_worker || thread.is_some_and(|thread| thread.children > 0);
        let is_awaited = self.steering.records && !is_worker && has_company;
        let moment = if is_worker { Moment::Line } else { Moment::TestLine };
        let line = Point { thread: Vec::new(), moment, place };
        if pause == Pause::Panic {
            self.visit_by_stack(task, context, Moment::Panic);
        } else if (is_worker || self.steering.test_lines.contains(&place))
            && let Some(length) = self.visit(task, context, line)
        {
            // It comes to the breakpoint again when it goes on.
            self.holds.add(task.tid, Resume::Continue, length, has_company);
            return true;
        }
        let most_steps = match self.unreached_lines.get(&place) {
            Some(1..) => MOST_STEPS,
            _ if pause == Pause::Panic => MOST_STEPS,
            _ if is_awaited => MOST_SURVEYED_STEPS,
            _ => 0,
        };
        let steps = self.steps_over.entry(place).or_default();
        let steps_over = is_own && *steps < most_steps;
        self.breakpoints.iter_mut().for_each(|all| all.lift(task.pid, address));
        if steps_over {
            *steps += 1;
            self.stepping.insert(task.tid, address);
            task.tid.resume(Resume::Step);
        } else {
            task.tid.resume(self.watched(task, Resume::Continue));
        }
        true
    }
}
