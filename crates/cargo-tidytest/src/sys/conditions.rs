//! Brings about a packager's conditions on a process: its privileges, its CPUs and its terminal.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::Command;
use std::sync::LazyLock;

/// A directory that does not exist, and that not even root can make.
pub(crate) const IMPOSSIBLE_HOME: &str =
    if cfg!(target_os = "linux") { "/proc/no-home" } else { "/dev/no-home" };

/// Whether a process can be kept to one CPU, and has more now.
pub(crate) fn can_use_one_cpu() -> bool {
    cfg!(target_os = "linux") && std::thread::available_parallelism().is_ok_and(|all| all.get() > 1)
}

/// Keeps this thread, and all that it starts, to the CPU that it is on.
pub(crate) fn use_one_cpu() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let mut cpus = rustix::thread::CpuSet::new();
        cpus.set(rustix::thread::sched_getcpu());
        rustix::thread::sched_setaffinity(None, &cpus)?;
    }
    Ok(())
}

/// Whether this process has any of root's capabilities.
pub(crate) fn has_privileges() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::thread::capabilities(None).is_ok_and(|sets| !sets.effective.is_empty());
    #[cfg(not(target_os = "linux"))]
    false
}

/// The hidden subcommand that only calls [`become_nobody`].
pub(crate) const NOBODY_SUBCOMMAND: &str = "__nobody";

/// Whether [`become_nobody`] works here. Many containers forbid it.
pub(crate) fn can_become_nobody() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        let probe = |own| Command::new(own).arg(NOBODY_SUBCOMMAND).output();
        std::env::current_exe().and_then(probe).is_ok_and(|output| output.status.success())
    });
    *CAN
}

/// Makes this process, which must have one thread, the user `nobody` of a new user namespace. Its files stay its own.
pub(crate) fn become_nobody() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let (user, group) =
            (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        #[allow(deprecated, reason = "it is unsound only for descriptors, which stay shared")]
        rustix::thread::unshare(rustix::thread::UnshareFlags::NEWUSER)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("65534 {user} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("65534 {group} 1"))?;
    }
    Ok(())
}

/// Takes every capability from this thread, and from all that it starts.
pub(crate) fn drop_privileges() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};
        // Root would otherwise get them back with its next program.
        set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
    }
    Ok(())
}

/// Whether stdin, stdout and stderr are terminals, where [`open_terminal`] can stand in for one.
pub(crate) fn terminals() -> [bool; 3] {
    [io::stdin().is_terminal(), io::stdout().is_terminal(), io::stderr().is_terminal()]
        .map(|is_terminal| is_terminal && cfg!(unix))
}

/// A new terminal of 80 by 24: the end that reads what it shows, and the end for a program.
#[cfg(unix)]
pub(crate) fn open_terminal() -> io::Result<(File, File)> {
    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    use rustix::termios::{Winsize, tcsetwinsize};

    let own = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&own, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&own)?;
    unlockpt(&own)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(ptsname(&own, Vec::new())?, flags, Mode::empty())?;
    tcsetwinsize(&theirs, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((own.into(), theirs.into()))
}

#[cfg(not(unix))]
pub(crate) fn open_terminal() -> io::Result<(File, File)> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Makes `/dev/tty` lead to the terminal of this process's own streams, or with none to nothing.
///
/// It does what it can, since a process that leads a group cannot start a session.
pub(crate) fn leave_terminal() {
    #[cfg(unix)]
    {
        use rustix::process::{ioctl_tiocsctty, setsid};
        let _ = setsid();
        let _ = ioctl_tiocsctty(io::stdin())
            .or_else(|_| ioctl_tiocsctty(io::stdout()))
            .or_else(|_| ioctl_tiocsctty(io::stderr()));
    }
}
