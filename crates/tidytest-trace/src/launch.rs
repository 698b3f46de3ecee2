use serde::{Deserialize, Serialize};

/// One start of a command under the tracer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The runner's own number for it, which each [`Origin`](crate::Origin) repeats.
    pub id: u64,
    /// The one test that it runs, as under nextest. Otherwise tests are told apart by thread.
    pub test: Option<String>,
    /// Whether the command is a rustdoc that starts each doctest through a runner.
    ///
    /// Its own calls are then not watched. It is followed only to learn which doctest is which.
    pub only_names_doctests: bool,
}

impl Launch {
    /// A launch whose calls are all watched.
    pub fn new(id: u64) -> Self {
        Self { id, test: None, only_names_doctests: false }
    }
}

/// How tracing went for one [`Launch`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It was traced.
    Traced,
    /// It was traced, and asked for something that tracing denies, such as `ptrace`.
    ///
    /// A launch with a refused call is never given this, since running it untraced would do harm.
    Denied(String),
    /// It ran untraced, for this reason.
    Untraced(String),
}
