use std::process::ExitStatus;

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
}

impl From<ExitStatus> for Status {
    fn from(status: ExitStatus) -> Self {
        crate::imp::status_of(status)
    }
}
