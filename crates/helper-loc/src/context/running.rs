//! A test from its start to its verdict, on any executor or none.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};

use std::task::{Context, Poll, Waker};

use super::{Outcome, T, TestResult, Verdict};
use crate::hook;
use crate::locate::{Stack, place_of};

/// What `fatal` and `skip` unwind with: the id of the test to end.
pub(super) struct Stop(pub(super) u64);

pub(super) enum Cleanup {
    Sync(Box<dyn FnOnce() + Send>),
    Async(Pin<Box<dyn Future<Output = ()> + Send>>),
}

thread_local! {
    static TEST_NAME: Cell<Option<String>> = const { Cell::new(None) };
}

/// Names the next test that [`run`] or [`run_async`] starts on this thread.
///
/// A test otherwise gets its thread's name. libtest names each thread after its test, but
/// libtest-mimic does not, so there call this first in each trial.
pub fn set_test_name(name: impl Into<String>) {
    TEST_NAME.set(Some(name.into()));
}

/// Runs the body of a test. Return the result from the `#[test]`, or from a benchmark's `main`.
#[track_caller]
pub fn run<R: TestResult>(body: impl FnOnce(&T) -> R) -> Outcome {
    let test = T::top_level(false);
    finish_now(test.execute(Location::caller(), async |t| body(t)));
    Outcome(test)
}

/// Runs the body of an async test, on whichever executor awaits it.
///
/// ```
/// # /*
/// #[tokio::test]
/// # */
/// # #[tokio::main]
/// async fn main() -> helper_loc::Outcome {
///     helper_loc::run_async(async |t| {
///         tokio::task::yield_now().await;
///         t.log("still here");
///     })
///     .await
/// }
/// ```
#[track_caller]
pub fn run_async<R: TestResult>(body: impl AsyncFnOnce(&T) -> R) -> impl Future<Output = Outcome> {
    let (test, origin) = (T::top_level(true), Location::caller());
    async move {
        test.execute(origin, body).await;
        Outcome(test)
    }
}

impl T {
    /// Runs a subtest, and tells whether it did not fail. Its failure fails this test, which goes on.
    #[track_caller]
    pub fn run<R: TestResult>(&self, name: impl Display, body: impl FnOnce(&T) -> R) -> bool {
        let subtest = self.subtest(name, false);
        finish_now(subtest.execute(Location::caller(), async |t| body(t)));
        !subtest.failed()
    }

    /// Like [`run`](Self::run), for an async body.
    #[track_caller]
    pub fn run_async<R: TestResult>(
        &self,
        name: impl Display,
        body: impl AsyncFnOnce(&T) -> R,
    ) -> impl Future<Output = bool> {
        let (subtest, origin) = (self.subtest(name, true), Location::caller());
        async move {
            subtest.execute(origin, body).await;
            !subtest.failed()
        }
    }

    fn top_level(is_async: bool) -> Self {
        let thread = || std::thread::current().name().unwrap_or("<unnamed>").to_owned();
        Self::new(TEST_NAME.take().unwrap_or_else(thread), None, is_async)
    }

    fn subtest(&self, name: impl Display, is_async: bool) -> Self {
        Self::new(format!("{}/{name}", self.name()), Some(self.clone()), is_async)
    }

    async fn execute<R: TestResult>(
        &self,
        origin: &'static Location<'static>,
        body: impl AsyncFnOnce(&T) -> R,
    ) {
        let mut guard = VerdictGuard { test: self, origin, is_finished: false, outer_stop: None };
        match catching(async { body(self).await }, None).await {
            Ok(result) => {
                if let Some(failure) = result.failure() {
                    self.fail_at(place_of(origin), failure);
                }
            }
            Err(payload) => guard.handle_panic(payload),
        }
        while let Some((stack, cleanup)) = self.next_cleanup() {
            let cleanup = async {
                match cleanup {
                    Cleanup::Sync(cleanup) => cleanup(),
                    Cleanup::Async(cleanup) => cleanup.await,
                }
            };
            catching(cleanup, Some(&stack))
                .await
                .unwrap_or_else(|payload| guard.handle_panic(payload));
        }
        guard.is_finished = true;
        if let Some(stop) = guard.outer_stop.take() {
            // The subtest was cut short by the end of a test above it.
            guard.is_finished = false;
            drop(guard);
            resume_unwind(stop);
        }
    }

    fn next_cleanup(&self) -> Option<(Stack, Cleanup)> {
        let mut state = self.state();
        state.is_cleaning_up = true;
        state.cleanups.pop()
    }
}

/// Gives the verdict when dropped, so that a cancelled test has one too.
struct VerdictGuard<'t> {
    test: &'t T,
    origin: &'static Location<'static>,
    is_finished: bool,
    outer_stop: Option<Box<dyn Any + Send>>,
}

impl VerdictGuard<'_> {
    fn handle_panic(&mut self, payload: Box<dyn Any + Send>) {
        let mut above = self.test.ancestors().skip(1);
        match payload.downcast_ref() {
            Some(&Stop(id)) if id == self.test.0.id => {}
            Some(&Stop(id)) if above.any(|test| test.0.id == id) => self.outer_stop = Some(payload),
            Some(Stop(_)) => {
                self.test.fail_at(self.origin, "it was ended through the `T` of another test")
            }
            // The panic hook has printed it, with its place.
            None => self.test.record(format!(
                "{}: the test panicked: {}",
                self.test.name(),
                hook::message(&*payload)
            )),
        }
    }
}

impl Drop for VerdictGuard<'_> {
    fn drop(&mut self) {
        while let Some((stack, cleanup)) = self.test.next_cleanup() {
            if let Cleanup::Sync(cleanup) = cleanup {
                stack
                    .with_as_caller(|| catch_unwind(AssertUnwindSafe(cleanup)))
                    .unwrap_or_else(|payload| self.handle_panic(payload));
            }
        }
        let mut state = self.test.state();
        let verdict = match &state.skip_reason {
            _ if state.has_failed || !self.is_finished => Verdict::Failed,
            Some(reason) => Verdict::Skipped(reason.clone()),
            None => Verdict::Passed,
        };
        state.verdict = Some(verdict.clone());
        let observers = std::mem::take(&mut state.observers);
        drop(state);
        observers.into_iter().for_each(|observer| observer(&verdict));
    }
}

/// Catches a panic in `future`. With a `caller`, its failures are traced through that stack.
async fn catching<F: Future>(future: F, caller: Option<&Stack>) -> std::thread::Result<F::Output> {
    let mut future = pin!(future);
    std::future::poll_fn(|context| {
        let mut poll = || catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context)));
        let polled = match caller {
            Some(stack) => stack.with_as_caller(poll),
            None => poll(),
        };
        polled.map_or_else(|payload| Poll::Ready(Err(payload)), |poll| poll.map(Ok))
    })
    .await
}

/// A sync test has nothing to wait for.
fn finish_now(test: impl Future<Output = ()>) {
    assert!(pin!(test).poll(&mut Context::from_waker(Waker::noop())).is_ready());
}
