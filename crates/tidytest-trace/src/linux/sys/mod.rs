//! The system calls that need `unsafe`, and all that differs between processors.
//!
//! `nix` does not fit: its wait status cannot hold a real-time signal. Nor does `seccompiler`: its
//! filters kill a 32-bit program.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod ptrace;
mod seccomp;

pub(crate) use arch::{Registers, UnwindCache, Unwinder, legacy};
pub(crate) use ptrace::{Event, Resume, Tid, wait};
pub(crate) use seccomp::{Condition, Filter, TRACED, filter_error, handshake_before_exec};

/// Closes every descriptor above stderr, so that this process holds no pipe of its parent's.
///
/// Call it first in the process, while nothing owns such a descriptor.
pub(crate) fn close_inherited_descriptors() {
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns the descriptor.
        unsafe { libc::close(descriptor) };
    }
}
