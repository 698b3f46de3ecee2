use std::fmt::Display;
use std::io::Write;
use std::process::ExitStatus;

use crate::sys;

/// How a suite ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a layer must return the status, or failed tests pass"]
pub enum Status {
    /// It exited with this code.
    Exited(i32),
    /// This signal killed it.
    Signalled(i32),
}

impl Status {
    /// The tests passed.
    pub const PASSED: Self = Self::Exited(0);
    /// The tests passed, and a layer found something wrong.
    pub const FAILED: Self = Self::Exited(1);
    /// The tests could not be run.
    pub const NOT_RUN: Self = Self::Exited(2);

    /// Whether it exited with 0.
    pub fn passed(self) -> bool {
        self == Self::PASSED
    }

    /// Turns a pass into [`FAILED`](Self::FAILED), and keeps any other status.
    pub fn and_fail(self) -> Self {
        if self.passed() { Self::FAILED } else { self }
    }

    /// Prints why the tests cannot run, and gives [`NOT_RUN`](Self::NOT_RUN).
    ///
    /// It writes to stderr and ignores errors: a closed pipe must not stop the clean-up.
    pub fn not_run(cause: impl Display) -> Self {
        let _ = std::io::stderr().write_all(format!("error: {cause}\n").as_bytes());
        Self::NOT_RUN
    }

    /// Exits this process with this status, or dies of an interrupt that no child has answered.
    pub fn exit(self) -> ! {
        match (self, sys::unforwarded_interrupt()) {
            (Self::Signalled(signal), _) | (_, Some(signal)) => sys::die_of(signal),
            (Self::Exited(code), None) => std::process::exit(code),
        }
    }
}

impl From<ExitStatus> for Status {
    fn from(status: ExitStatus) -> Self {
        sys::fatal_signal(status).map_or(Self::Exited(status.code().unwrap_or(1)), Self::Signalled)
    }
}
