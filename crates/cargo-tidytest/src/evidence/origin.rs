//! Who caused a finding.

use std::fmt;
use std::rc::Rc;

/// A test, and the place in it, that caused a finding. What is not known is left out.
///
/// It prints as `by export::writes_csv (app::io), at src/export.rs:41, from tests/io.rs:17`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    /// The id of the launch that it was in.
    pub(crate) launch: u64,
    /// The test, as its harness prints it.
    pub(crate) test: Option<String>,
    /// The id of its binary, as nextest prints it.
    pub(crate) binary: Option<String>,
    /// What kind of binary that is.
    pub(crate) kind: TestKind,
    /// The innermost line of the workspace on the stack.
    pub(crate) location: Option<Location>,
    /// The outermost one, if it is another.
    pub(crate) called_from: Option<Location>,
    /// The line that started the thread, where no line of the workspace is on its own stack.
    pub(crate) thread_start: Option<Location>,
    /// The command line of the child process that did it.
    pub(crate) command: Option<String>,
    /// The whole stack, innermost first.
    pub(crate) stack: Vec<Rc<Frame>>,
    /// The function that a `Once` or a lazy static was running. Any test may be the first to get there.
    ///
    /// It is empty if the function was optimised away.
    pub(crate) setup: Option<String>,
}

/// One function on a stack.
#[derive(Debug, Default)]
pub(crate) struct Frame {
    /// Its demangled name.
    pub(crate) function: String,
    /// Its line, if that is in the workspace.
    pub(crate) location: Option<Location>,
    /// Its line, if that is anywhere else.
    pub(crate) foreign_location: Option<Location>,
    /// Whether it is the workspace's own code.
    pub(crate) is_own: bool,
}

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Location {
    /// The file, from the workspace's root and with `/`.
    pub(crate) file: String,
    /// The line, from 1.
    pub(crate) line: u32,
}

/// What kind of binary a test is in. It decides which remedies fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TestKind {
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

impl Origin {
    /// The binary and the test, if the test is known.
    pub(crate) fn test_id(&self) -> Option<(Option<&str>, &str)> {
        Some((self.binary.as_deref(), self.test.as_deref()?))
    }

    /// The shared set-up or else the workspace's innermost function, without its crate.
    pub(crate) fn function(&self) -> Option<&str> {
        self.setup.as_deref().or_else(|| Some(self.stack.iter().find(|frame| frame.is_own)?.item()))
    }

    /// The line that best shows the cause. That is the innermost one, unless it only starts a process: a
    /// library often has one such line for every command, and then the test's own line says more.
    pub(crate) fn telling_line(&self) -> Option<&Location> {
        let starts_process = self.command.is_some()
            || self.library_frames().any(|frame| frame.is_in("std::process"));
        match &self.called_from {
            Some(in_test) if starts_process => Some(in_test),
            _ => self.location.as_ref(),
        }
    }

    /// The frames of other crates that lie between the call and the workspace's own code.
    pub(crate) fn library_frames(&self) -> impl Iterator<Item = &Frame> {
        self.stack.iter().map(Rc::as_ref).take_while(|frame| !frame.is_own)
    }
}

/// Keeps one origin for each test, or for each line where the test is unknown. An origin with a
/// line is preferred.
pub(crate) fn one_for_each_test<'o>(
    origins: impl IntoIterator<Item = &'o Rc<Origin>>,
) -> Vec<Rc<Origin>> {
    fn key(origin: &Origin) -> impl Ord {
        let location = if origin.test.is_none() { origin.location.as_ref() } else { None };
        (&origin.test, &origin.binary, location)
    }
    let mut origins: Vec<_> = origins.into_iter().collect();
    origins.sort_by_key(|&origin| (key(origin), origin.location.is_none()));
    origins.dedup_by_key(|&mut origin| key(origin));
    origins.into_iter().cloned().collect()
}

impl Frame {
    /// The function's path, without the prefix of a trait's method.
    fn path(&self) -> &str {
        self.function.trim_start_matches(['<', '&'])
    }

    pub(crate) fn crate_name(&self) -> &str {
        self.path().split("::").next().unwrap_or_default()
    }

    /// The function's path inside its crate. A closure has the path of the function around it.
    pub(crate) fn item(&self) -> &str {
        let path = self.path().split_once("::").map_or("", |(_, rest)| rest);
        ["::{", "::<"].iter().fold(path, |path, start| path.split(start).next().unwrap_or(path))
    }

    /// Whether it is another crate's function in `module`, such as `std::fs`, at any depth.
    pub(crate) fn is_in(&self, module: &str) -> bool {
        let rest = self.path().strip_prefix(module);
        !self.is_own
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '<', '>']))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.function.is_empty() { "?" } else { &self.function })?;
        self.location
            .iter()
            .chain(&self.foreign_location)
            .try_for_each(|line| write!(f, " at {line}"))
    }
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
