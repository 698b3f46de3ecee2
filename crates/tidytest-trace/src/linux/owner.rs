//! Which test a thread or a process works for.
//!
//! libtest starts one thread for each test from its main thread, and rustdoc one for each doctest.
//! Whatever such a thread starts belongs to the same test, through any depth.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::elf::Elf;
use super::names::NameReader;
use super::sys::Tid;
use super::unwind::Stack;
use crate::{Launch, Lock};

/// A process that runs tests: a test binary, or rustdoc.
pub(super) struct Harness {
    /// Its place in the log's list.
    pub(super) index: u32,
    pub(super) launch: u64,
    pub(super) pid: Tid,
    pub(super) program: PathBuf,
    pub(super) elf: Arc<Elf>,
    pub(super) package: Option<String>,
    /// How many threads its main thread has started.
    pub(super) threads: AtomicUsize,
    pub(super) names: NameReader,
    /// The tests whose names were read.
    pub(super) tests: Mutex<Vec<String>>,
    pub(super) times: Mutex<BTreeMap<String, Duration>>,
    pub(super) summary: Mutex<String>,
}

/// A thread that a harness's main thread started. It runs one test, if it has a name.
pub(super) struct TestThread {
    pub(super) id: u64,
    pub(super) name: OnceLock<Option<String>>,
    pub(super) started: Instant,
    pub(super) ended: OnceLock<Instant>,
}

/// A thread or a process that a test started, directly or through others.
pub(super) struct Worker {
    pub(super) parent: Option<Arc<Worker>>,
    /// The stack that started it, if it is a thread.
    pub(super) start: Option<Stack>,
    /// Whether it may have served other tests too, as a static pool or a shared server does.
    pub(super) is_shared: AtomicBool,
}

/// On whose behalf a thread acts.
#[derive(Clone, Default)]
pub(super) struct Owner {
    pub(super) harness: Option<Arc<Harness>>,
    pub(super) test: Option<Arc<TestThread>>,
    pub(super) worker: Option<Arc<Worker>>,
}

/// Where a call came from, before any symbol is looked up.
#[derive(Clone)]
pub(super) struct RawCaller {
    pub(super) launch: Arc<Launch>,
    pub(super) owner: Owner,
    pub(super) stack: Option<Stack>,
    /// The command line of the child process that made it.
    pub(super) command: Option<Arc<str>>,
    pub(super) locks: Vec<Lock>,
}

impl Harness {
    pub(super) fn start_test(&self) -> Arc<TestThread> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        self.threads.fetch_add(1, Relaxed);
        Arc::new(TestThread {
            id: NEXT_ID.fetch_add(1, Relaxed),
            name: OnceLock::new(),
            started: Instant::now(),
            ended: OnceLock::new(),
        })
    }

    /// Gives `test` the name that `read` finds, unless it has one or this is no libtest.
    pub(super) fn name(&self, test: &TestThread, read: impl FnOnce(&NameReader) -> Option<String>) {
        test.name.get_or_init(|| {
            // A thread with no name of its own, such as a constructor's, has the process's.
            let own = self.program.file_name().unwrap_or_default().to_string_lossy();
            if !self.elf.is_libtest() {
                return None;
            }
            let name = read(&self.names)?;
            if name != own {
                self.tests.lock().unwrap().push(name.clone());
                Some(name)
            } else {
                None
            }
        });
    }

    pub(super) fn describe(&self) -> crate::Harness {
        crate::Harness {
            launch: self.launch,
            program: self.program.clone().into(),
            package: self.package.clone(),
            tests: self.tests.lock().unwrap().clone(),
            times: self.times.lock().unwrap().clone(),
            is_libtest: self.elf.is_libtest(),
            summary: self.summary.lock().unwrap().clone(),
        }
    }
}

impl Owner {
    /// A number that all the threads and processes of one test share.
    pub(super) fn key(&self, launch: &Launch) -> u64 {
        // The high bit keeps a launch's number apart from a thread's.
        self.test.as_ref().map_or(launch.id | 1 << 63, |test| test.id)
    }

    /// The workers from this one up to the test.
    pub(super) fn workers(&self) -> impl Iterator<Item = &Worker> {
        std::iter::successors(self.worker.as_deref(), |worker| worker.parent.as_deref())
    }

    /// The test's name, unless a worker on the way to it may have served other tests.
    fn certain_test(&self) -> Option<String> {
        let is_only_test =
            self.harness.as_ref().is_some_and(|harness| harness.threads.load(Relaxed) == 1);
        let is_certain =
            is_only_test || !self.workers().any(|worker| worker.is_shared.load(Relaxed));
        if is_certain { self.test.as_ref()?.name.get()?.clone() } else { None }
    }
}

impl RawCaller {
    pub(super) fn describe(&self) -> crate::Caller {
        crate::Caller {
            launch: self.launch.id,
            harness: self.owner.harness.as_ref().map(|harness| harness.index),
            test: self.launch.test.clone().or_else(|| self.owner.certain_test()),
            locks: self.locks.clone(),
        }
    }
}
