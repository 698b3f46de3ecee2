//! The innermost suite, and the layers around it.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::env::Env;
use crate::status::Status;
use crate::suite::Suite;

/// The status that Rust gives a panic.
const PANICKED: Status = Status::Exited(101);

/// The layers of one use of `main!`.
pub(crate) type Layers = fn(Tests, Env) -> Status;

/// This binary's own tests: the innermost [`Suite`].
pub struct Tests(AssertUnwindSafe<Box<dyn FnOnce(Env) -> Status + Send + Sync>>);

impl Tests {
    pub(crate) fn new(run: impl FnOnce(Env) -> Status + Send + Sync + 'static) -> Self {
        Self(AssertUnwindSafe(Box::new(run)))
    }

    /// These tests inside `layers`, of which the first is the innermost.
    pub(crate) fn inside(self, layers: impl IntoIterator<Item = Layers>) -> Self {
        layers.into_iter().fold(self, |tests, layers| Self::new(move |env| layers(tests, env)))
    }
}

impl Suite for Tests {
    fn run(self, env: Env) -> Status {
        (self.0.0)(env)
    }
}

impl fmt::Debug for Tests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tests").finish_non_exhaustive()
    }
}

/// Runs `suite` as all the tests of this binary. Before `main`, an escaping panic would abort.
pub(crate) fn run_whole(suite: impl Suite) -> Status {
    let mut env = Env::new();
    env.is_whole_binary = true;
    catch_unwind(AssertUnwindSafe(|| suite.run(env))).unwrap_or(PANICKED)
}
