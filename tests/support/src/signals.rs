//! Signals, for the processes that a test started.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub use libc::{SIGABRT, SIGHUP, SIGINT, SIGKILL, SIGSEGV, SIGTERM};

use crate::{Ran, wait_until};

/// A command that leads a process group, as one started by a shell does.
pub struct Job(Child);

impl Job {
    /// Starts `command`, and waits until the file `ready` is there.
    pub fn start(command: &mut Command, ready: &Path) -> Self {
        use std::os::unix::process::CommandExt;
        // A shell's background jobs ignore SIGINT, and their children inherit that.
        let heed_interrupts = || {
            for signal in [SIGINT, SIGHUP] {
                // SAFETY: the default action is always a valid one.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` is async-signal-safe.
        unsafe { command.pre_exec(heed_interrupts) };
        let mut child =
            command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until(|| ready.exists() || child.try_wait().unwrap().is_some());
        assert!(ready.exists(), "it ended early\n{}", Self(child).wait());
        Self(child)
    }

    /// Signals the leader alone, as `kill` does.
    pub fn signal(&self, signal: i32) {
        assert!(send(self.0.id() as i32, signal));
    }

    /// Signals the whole group, as a terminal does.
    pub fn signal_group(&self, signal: i32) {
        assert!(send(-(self.0.id() as i32), signal));
    }

    /// Waits for its end.
    pub fn wait(self) -> Ran {
        self.0.wait_with_output().unwrap().into()
    }
}

impl Ran {
    /// Checks the signal that ended it.
    #[track_caller]
    pub fn dies_of(self, signal: i32) -> Self {
        assert!(self.status.signal() == Some(signal), "expected signal {signal}\n{self}");
        self
    }
}

/// Whether a process runs. A zombie does not.
pub fn is_running(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    send(pid as i32, 0) && !stat.contains(") Z ")
}

/// Sends a signal, and tells whether the process was there.
pub fn send(pid: i32, signal: i32) -> bool {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid, signal) == 0 }
}
