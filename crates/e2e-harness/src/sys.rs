//! All that differs between operating systems.

use tokio::process::Command;

/// Makes the kernel kill the child when the thread that starts it ends.
#[cfg(target_os = "linux")]
pub(crate) fn die_with_spawning_thread(command: &mut Command) {
    // SAFETY: `prctl` is async-signal-safe, and touches no memory.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        })
    };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn die_with_spawning_thread(_command: &mut Command) {}
