//! Who caused a finding. The macros never know; `cargo tidytest` fills it in.

use std::fmt;
use std::sync::Arc;

/// A test, and the place in it, that caused a finding. What is not known is left out.
///
/// It prints as `by export::writes_csv (app::io), at src/export.rs:41, from tests/io.rs:17`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Origin {
    /// The test, as its harness prints it.
    pub test: Option<String>,
    /// The id of its binary, as nextest prints it.
    pub binary: Option<String>,
    /// What kind of binary that is.
    pub kind: TestKind,
    /// The innermost line of the workspace on the stack.
    pub location: Option<Location>,
    /// The outermost one, if it is another.
    pub called_from: Option<Location>,
    /// The line that started the thread, where no line of the workspace is on its own stack.
    pub thread_start: Option<Location>,
    /// The command line of the child process that did it.
    pub command: Option<String>,
    /// The whole stack, innermost first, each frame as `function at file:line`.
    pub stack: Arc<[String]>,
    /// A shell command that runs the test again.
    pub rerun: Option<String>,
}

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The file, from the workspace's root and with `/`.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
}

/// What kind of binary a test is in. It decides which remedies fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum TestKind {
    /// It is not known.
    #[default]
    Unknown,
    /// The `#[test]` functions of a library, a program or an example.
    Unit,
    /// A file under `tests/` or `benches/`.
    Integration,
    /// An example in the documentation.
    Doctest,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = match (&self.test, &self.binary) {
            (Some(test), Some(binary)) if self.kind != TestKind::Doctest => {
                Some(format!("by {test} ({binary})"))
            }
            (Some(test), _) => Some(format!("by {test}")),
            (None, Some(binary)) => Some(format!("in {binary}")),
            (None, None) => None,
        };
        let parts = [
            who,
            self.location.as_ref().map(|line| format!("at {line}")),
            self.called_from.as_ref().map(|line| format!("from {line}")),
            self.thread_start.as_ref().map(|line| format!("on a thread started at {line}")),
            self.command.as_ref().map(|command| format!("through `{command}`")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
