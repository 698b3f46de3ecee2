//! The test context, `T`.

mod outcome;
mod running;

use std::fmt::{self, Debug, Display};
use std::io::Write;
use std::panic::{Location, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use outcome::{Outcome, TestResult, Verdict};
pub use running::{run, run_async, set_test_name};

use crate::exit;
use crate::locate::{Stack, place_of, place_of_earlier};
use running::{Cleanup, Stop};

/// A running test or subtest. Its clones stand for the same one, on any thread.
///
/// A failure that it records is never lost. If the test's own result cannot show it, because it
/// came after the test's end or the [`Outcome`] was dropped, the process fails when it exits.
#[derive(Clone)]
pub struct T(Arc<Test>);

struct Test {
    id: u64,
    name: String,
    parent: Option<T>,
    is_async: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    has_failed: bool,
    is_cleaning_up: bool,
    skip_reason: Option<String>,
    cleanups: Vec<(Stack, Cleanup)>,
    observers: Vec<Observer>,
    verdict: Option<Verdict>,
}

type Observer = Box<dyn FnOnce(&Verdict) + Send>;

impl T {
    /// The test's name, and for a subtest `test/subtest`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The test that this one is a subtest of.
    pub fn parent(&self) -> Option<&T> {
        self.0.parent.as_ref()
    }

    /// Whether it, or a subtest, has failed so far.
    pub fn failed(&self) -> bool {
        self.state().has_failed
    }

    /// Whether it has skipped itself.
    pub fn skipped(&self) -> bool {
        self.state().skip_reason.is_some()
    }

    /// Whether its body is over, so that what runs now is a clean-up.
    pub fn is_cleaning_up(&self) -> bool {
        self.state().is_cleaning_up
    }

    /// How it ended, once it has.
    pub fn verdict(&self) -> Option<Verdict> {
        self.state().verdict.clone()
    }

    /// Prints `message` with its location, as `println!` would.
    #[track_caller]
    pub fn log(&self, message: impl Display) {
        println!("{}: {}{message}", place_of(Location::caller()), self.prefix());
    }

    /// Fails the test, which goes on.
    #[track_caller]
    pub fn error(&self, message: impl Display) {
        self.fail_at(place_of(Location::caller()), message);
    }

    /// Fails the test and ends it, by unwinding. On another thread it ends only that thread.
    #[track_caller]
    pub fn fatal(&self, message: impl Display) -> ! {
        self.error(message);
        resume_unwind(Box::new(Stop(self.0.id)))
    }

    /// Like [`fatal`](Self::fatal), for a future that noted `Location::caller()` when it was made.
    pub fn fatal_at(&self, origin: &Location<'_>, message: impl Display) -> ! {
        self.fail_at(place_of_earlier(origin), message);
        resume_unwind(Box::new(Stop(self.0.id)))
    }

    /// Ends the test as skipped, unless it has failed. libtest shows that as `ok`, so it is printed.
    #[track_caller]
    pub fn skip(&self, reason: impl Display) -> ! {
        let reason = reason.to_string();
        // Past libtest's capture, which would hide it.
        let _ =
            std::io::stderr().write_all(format!("skipped {}: {reason}\n", self.name()).as_bytes());
        self.state().skip_reason.get_or_insert(reason);
        resume_unwind(Box::new(Stop(self.0.id)))
    }

    /// Gives the value of an `Ok`. An `Err` fails the test, which goes on.
    #[track_caller]
    pub fn check<V, E: Debug>(&self, result: Result<V, E>) -> Option<V> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.error(format_args!("{error:?}"));
                None
            }
        }
    }

    /// Runs `cleanup` when the test ends, also after a panic. The last one added runs first.
    #[track_caller]
    pub fn cleanup(&self, cleanup: impl FnOnce() + Send + 'static) {
        self.add_cleanup(Cleanup::Sync(Box::new(cleanup)));
    }

    /// Like [`cleanup`](Self::cleanup), for a future. It is dropped if the test is cancelled.
    ///
    /// Only an async test can await it, so a sync subtest leaves it to the nearest one above.
    #[track_caller]
    pub fn cleanup_async(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        match self.ancestors().find(|test| test.0.is_async) {
            Some(test) => test.add_cleanup(Cleanup::Async(Box::pin(cleanup))),
            None => self.error("an async clean-up needs a test that `run_async` runs"),
        }
    }

    /// Tells `observer` how the test ended, after all its clean-ups; at once if it is over.
    pub fn on_end(&self, observer: impl FnOnce(&Verdict) + Send + 'static) {
        let mut state = self.state();
        let Some(verdict) = state.verdict.clone() else {
            return state.observers.push(Box::new(observer));
        };
        drop(state);
        observer(&verdict);
    }

    fn new(name: String, parent: Option<T>, is_async: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Test {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name,
            parent,
            is_async,
            state: Mutex::default(),
        }))
    }

    #[track_caller]
    fn add_cleanup(&self, cleanup: Cleanup) {
        let stack = Stack::capture();
        let mut state = self.state();
        if state.verdict.is_none() {
            return state.cleanups.push((stack, cleanup));
        }
        drop(state);
        self.error("a clean-up was added after the test ended, and will not run");
    }

    fn fail_at(&self, place: impl Display, message: impl Display) {
        let message = format!("{}{message}", self.prefix());
        println!("{place}: error: {message}");
        self.record(format!("{place}: {message}"));
    }

    fn record(&self, failure: String) {
        self.ancestors().for_each(|test| test.state().has_failed = true);
        let top = self.ancestors().last().unwrap_or(self);
        exit::record_failure(top.0.id, top.name(), failure);
    }

    /// This test, and then each test around it up to the top-level one.
    pub fn ancestors(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(Some(self), |test| test.parent())
    }

    /// The harness shows the top-level test's name, and knows of no subtest.
    fn prefix(&self) -> String {
        self.parent().map(|_| format!("[{}] ", self.name())).unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Debug for T {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("T").field(&self.name()).finish()
    }
}
