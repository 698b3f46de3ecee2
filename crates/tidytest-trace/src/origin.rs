use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// Who made a call. What is not known is left out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The [`Launch::id`](crate::Launch::id).
    pub launch: u64,
    /// The test binary, or rustdoc for a doctest.
    pub program: Option<OsString>,
    /// The package, by the `CARGO_PKG_NAME` of that program.
    pub package: Option<String>,
    /// The test, as its harness prints it.
    pub test: Option<String>,
    /// The command line of the child process that made the call.
    pub command: Option<String>,
    /// The stack, innermost first. For a child process, it is the stack that started it.
    pub stack: Vec<Frame>,
    /// The stack that started the thread, if that is not the test's own.
    pub thread_start: Vec<Frame>,
}

/// One function on a stack. An inlined function has a frame too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// Its demangled name.
    pub function: Option<String>,
    /// Its source file, as the debug information has it.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}

/// The tests that one libtest binary, or one rustdoc, was asked to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TestList {
    /// The [`Launch::id`](crate::Launch::id).
    pub launch: u64,
    /// The test binary, or rustdoc.
    pub program: OsString,
    /// The package, by the `CARGO_PKG_NAME` of that program.
    pub package: Option<String>,
    /// The tests that its filters select and that are not ignored.
    pub run: Vec<String>,
    /// The tests that its filters select but that are ignored.
    pub ignored: Vec<String>,
}
