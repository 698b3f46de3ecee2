use std::fmt::Debug;
use std::process::{ExitCode, Termination};

use super::T;
use crate::exit;

/// How a test ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It ran to its end with no failure.
    Passed,
    /// It recorded a failure, panicked, returned `Err` or was cancelled.
    Failed,
    /// It skipped itself, for this reason.
    Skipped(String),
}

/// What a `#[test]` that uses a [`T`] returns.
///
/// A test with a return value cannot be `should_panic`, which would swallow its failures:
///
/// ```compile_fail,test_harness
/// #[test]
/// #[should_panic]
/// fn hides_it() -> helper_loc::Outcome {
///     helper_loc::run(|t| t.error("lost"))
/// }
/// ```
#[derive(Debug)]
#[must_use = "return it from the test, or its failures show only when the process exits"]
pub struct Outcome(pub(super) T);

impl Outcome {
    /// Takes the failures, each as `place: message`, so that they fail nothing.
    ///
    /// Use it to test a helper, or to pass the result to a harness of your own.
    ///
    /// ```
    /// let failures = helper_loc::run(|t| t.error("too small")).into_failures();
    /// assert!(failures[0].ends_with(": too small"));
    /// ```
    #[must_use = "nothing else will report these"]
    pub fn into_failures(self) -> Vec<String> {
        exit::take_failures(self.0.0.id)
    }
}

impl Termination for Outcome {
    fn report(self) -> ExitCode {
        let failures = self.into_failures();
        let Some(first) = failures.first() else { return ExitCode::SUCCESS };
        // nextest takes this form of line for its JUnit message.
        eprintln!("Error: {}", first.lines().next().unwrap_or_default());
        if failures.len() > 1 {
            eprintln!("  and {} more", failures.len() - 1);
        }
        ExitCode::FAILURE
    }
}

/// What the body of a test may return: nothing, or a `Result` whose `Err` fails it.
///
/// A body that uses `?` must name its error, as in `|t| -> std::io::Result<()> { .. }`.
pub trait TestResult {
    /// The failure's message, if it is one.
    fn failure(self) -> Option<String>;
}

impl TestResult for () {
    fn failure(self) -> Option<String> {
        None
    }
}

impl<E: Debug> TestResult for Result<(), E> {
    fn failure(self) -> Option<String> {
        self.err().map(|error| format!("the test returned Err({error:?})"))
    }
}

/// The way to name `!`, which a body that ends in `t.skip(..)` returns.
pub trait Returns {
    /// What the function returns.
    type Value;
}

impl<R> Returns for fn() -> R {
    type Value = R;
}

impl TestResult for <fn() -> ! as Returns>::Value {
    fn failure(self) -> Option<String> {
        self
    }
}
