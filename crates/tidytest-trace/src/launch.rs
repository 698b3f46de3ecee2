use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// One start of a command under the tracer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The runner's own number for it, which each [`Caller`](crate::Caller) repeats.
    pub id: u64,
    /// The one test that it runs, as under nextest. Otherwise tests are told apart by thread.
    pub test: Option<String>,
    /// Whether the command is a rustdoc that starts each doctest through a runner.
    ///
    /// Its own calls are then not watched. It is followed only to learn which doctest is which.
    pub only_names_doctests: bool,
    /// Whether [`Harness::tests`](crate::Harness::tests) lists the tests that made no call too.
    ///
    /// That costs one stop for each test.
    pub lists_tests: bool,
    /// Whether every call that only looks for a path is offered to
    /// [`FilePolicy::records_lookup`](crate::FilePolicy::records_lookup). That costs one stop for each.
    pub watches_lookups: bool,
    /// The order that is forced on its tests. It needs `lists_tests`.
    pub schedule: Option<crate::Schedule>,
    /// How its tests are steered. It does not go with a `schedule`.
    pub steering: Option<crate::Steering>,
}

impl Launch {
    /// A launch whose changes are all watched.
    pub fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }
}

/// How a launch that was [entered](crate::enter) ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// Whether its first program exited with 0.
    pub passed: bool,
    /// When that program ended.
    pub time: SystemTime,
    /// What it asked for that tracing denies, such as `ptrace`.
    pub denied: Vec<String>,
    /// What became of the processes that it left running.
    pub leftovers: crate::Leftovers,
}

/// How tracing went for one [`Launch`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tracing {
    /// The command was traced.
    Traced {
        /// What it asked for that tracing denies, such as `ptrace`.
        denied: Vec<String>,
    },
    /// The command ran with no tracer, for this reason.
    Untraced(String),
}
