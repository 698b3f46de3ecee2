//! The system calls that need `unsafe`, and all that differs between processors.
//!
//! `nix` does not fit: its wait status cannot hold a real-time signal. Nor does `seccompiler`: its
//! filters kill a 32-bit program.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod ptrace;
mod seccomp;

pub(crate) use arch::{BREAKPOINT, Registers, THREAD_LOCALS, UnwindCache, Unwinder, legacy};
pub(crate) use ptrace::{Event, Resume, Tid, wait};
pub(crate) use seccomp::{Condition, Filter, Handshake, TRACED, filter_error};

/// A call that a signal has just made fail with `EINTR`.
pub(crate) struct Interrupted {
    pub(crate) call: i64,
    pub(crate) args: [u64; 6],
    registers: Registers,
}

/// Keeps `descriptors`, but for the standard three, from the program that `command` starts.
pub(crate) fn withhold_descriptors(command: &mut std::process::Command, descriptors: Vec<i32>) {
    let withhold = move || {
        for &descriptor in descriptors.iter().filter(|&&descriptor| descriptor > 2) {
            // SAFETY: the call only sets a flag, and fails on a descriptor that is closed by now.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        Ok(())
    };
    // SAFETY: `withhold` makes only plain system calls, and neither allocates nor locks.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, withhold) };
}
