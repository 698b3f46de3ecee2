//! The pauses of the threads that tests start.
//!
//! A test has one step at a time. So a worker that comes to a pause first waits, and that becomes
//! its test's pause once all the test's other threads sleep behind a lock. If they do anything
//! else, the steps would differ from run to run, so that test's workers pause no more.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::super::sleep::{self, Sleep};
use super::super::sys::{Resume, Tid};
use super::super::tasks::Task;
use super::{Scheduler, Stop};
use crate::Site;

/// How long a worker waits for the other threads of a test that is not paused.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

pub(super) struct Waiting {
    pub(super) test: usize,
    pub(super) tid: Tid,
    pub(super) stop: Stop,
    pub(super) resume: Resume,
    pub(super) site: Option<Site>,
    pub(super) since: Instant,
    /// Whether the other threads were behind a lock at the last look.
    pub(super) seems_alone: bool,
}

impl Scheduler<'_> {
    /// Pauses the test of each waiting worker that runs alone, and frees those that cannot.
    pub(super) fn look_at_workers(&mut self, tasks: &HashMap<Tid, Task>) {
        self.workers.sort_by_key(|worker| (worker.test, worker.tid));
        let mut tests: Vec<_> = self.workers.iter().map(|worker| worker.test).collect();
        tests.dedup();
        for index in tests {
            let is_other = |task: &&Task| {
                self.test_of(task) == Some(index)
                    && Some(task.pid) == self.process
                    && self.workers.iter().all(|worker| worker.tid != task.tid)
            };
            let others: Vec<_> =
                tasks.values().filter(is_other).map(|task| sleep::of(task.tid)).collect();
            let Some(first) = self.workers.iter().position(|worker| worker.test == index) else {
                continue;
            };
            let (worker, test) = (&mut self.workers[first], &mut self.tests[index]);
            let is_alone = test.thread.is_some() && others.iter().all(|&one| one == Sleep::Locked);
            if test.pause.is_some() {
                worker.since = Instant::now();
            } else if is_alone && worker.seems_alone {
                let Waiting { tid, stop, resume, site, .. } = self.workers.remove(first);
                test.count_pause(stop);
                self.pause(index, tid, stop, resume, site);
            } else if !is_alone && (worker.since.elapsed() > LONGEST_WAIT || test.thread.is_none())
                || others.contains(&Sleep::Brief)
            {
                test.has_free_workers = true;
                for worker in self.workers.extract_if(.., |worker| worker.test == index) {
                    worker.tid.resume(worker.resume);
                }
            } else {
                // Twice, since a thread that has just stopped for the tracer looks the same.
                worker.seems_alone = is_alone;
            }
        }
    }
}
