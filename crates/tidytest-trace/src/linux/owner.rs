//! Which test a thread or a process works for.
//!
//! libtest starts one thread for each test from its main thread, and rustdoc one for each doctest.
//! Whatever such a thread starts belongs to the same test, through any depth.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::unwind::Stack;
use crate::Launch;

/// A process that runs tests: a test binary, or rustdoc.
pub(super) struct Harness {
    pub(super) kind: HarnessKind,
    pub(super) launch: u64,
    pub(super) program: PathBuf,
    pub(super) args: Vec<OsString>,
    pub(super) vars: Vec<OsString>,
    pub(super) dir: PathBuf,
    /// How many threads its main thread has started.
    pub(super) threads: AtomicUsize,
}

pub(super) enum HarnessKind {
    Libtest,
    Rustdoc,
    /// Edition 2024's binary of many doctests, and the rustdoc that built it. Its arguments are
    /// compiled in, so it would run its tests if it were asked to list them.
    MergedDoctests(Option<Arc<Harness>>),
    /// Any other, whose threads mean nothing to the tracer.
    Custom,
}

/// The thread that a harness started for one test.
pub(super) struct TestThread {
    pub(super) id: u64,
    /// Its place among the threads that the harness's main thread started.
    pub(super) position: usize,
    /// The first 15 bytes of its name.
    pub(super) short_name: OnceLock<Vec<u8>>,
    pub(super) ended: OnceLock<Instant>,
}

/// A thread that a test started, directly or through others.
pub(super) struct Worker {
    pub(super) parent: Option<Arc<Worker>>,
    pub(super) start: Option<Stack>,
    /// Whether it ended with its test. If not, as in a static pool, it served other tests too.
    pub(super) ended_with_test: AtomicBool,
}

/// On whose behalf a thread acts.
#[derive(Clone, Default)]
pub(super) struct Owner {
    pub(super) harness: Option<Arc<Harness>>,
    pub(super) test: Option<Arc<TestThread>>,
    pub(super) worker: Option<Arc<Worker>>,
}

/// Where a call came from.
pub(super) struct Caller {
    pub(super) launch: Arc<Launch>,
    pub(super) owner: Owner,
    pub(super) stack: Option<Stack>,
    /// The command line of the child process that made it.
    pub(super) command: Option<Arc<str>>,
}

impl Harness {
    pub(super) fn start_test(&self) -> Arc<TestThread> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(TestThread {
            id: NEXT_ID.fetch_add(1, Relaxed),
            position: self.threads.fetch_add(1, Relaxed),
            short_name: OnceLock::new(),
            ended: OnceLock::new(),
        })
    }

    pub(super) fn var(&self, name: &str) -> Option<String> {
        let mut vars = self.vars.iter().filter_map(|var| var.to_str()?.split_once('='));
        vars.find(|(known, _)| *known == name).map(|(_, value)| value.to_owned())
    }
}

impl Owner {
    /// The test, unless a thread on the way to it outlived it while there were other tests to serve.
    pub(super) fn certain_test(&self) -> Option<&Arc<TestThread>> {
        let mut workers =
            std::iter::successors(self.worker.as_deref(), |worker| worker.parent.as_deref());
        let is_only_test =
            self.harness.as_ref().is_some_and(|harness| harness.threads.load(Relaxed) == 1);
        self.test
            .as_ref()
            .filter(|_| is_only_test || workers.all(|worker| worker.ended_with_test.load(Relaxed)))
    }
}

impl Caller {
    /// Whether both are the same test at the same place.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        let test = |caller: &Self| caller.owner.test.as_ref().map(|test| test.id);
        let stack = |caller: &Self| caller.stack.as_ref().map(|stack| Arc::as_ptr(stack).addr());
        self.launch.id == other.launch.id
            && test(self) == test(other)
            && stack(self) == stack(other)
    }
}
