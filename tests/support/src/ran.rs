use std::fmt;
use std::process::{Command, ExitStatus, Output};

/// A command that has ended. A failed check shows all that it printed.
pub struct Ran {
    /// How it ended.
    pub status: ExitStatus,
    /// What it printed there.
    pub stdout: String,
    /// What it printed there.
    pub stderr: String,
}

/// Adds `run` to commands.
pub trait Run {
    /// Runs to the end.
    fn run_to_end(&mut self) -> Ran;
}

impl Run for Command {
    fn run_to_end(&mut self) -> Ran {
        self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}")).into()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    /// Checks the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit code {code}\n{self}");
        self
    }

    /// Checks that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        self
    }

    /// Checks that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        self
    }

    /// Checks that neither stream holds `text`.
    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(
            !self.stderr.contains(text) && !self.stdout.contains(text),
            "did not expect {text:?}\n{self}"
        );
        self
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
