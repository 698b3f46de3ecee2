//! A forked process that stands between a supervisor and its child.
//!
//! As a subreaper it adopts and reaps whatever the child orphans, so its descendants are exactly
//! the child's. The supervisor could not do that without reaping a layer's own fixtures too. It
//! also shares the child's process group, so it knows which signals the child already has.
//!
//! All of this runs between `fork` and `exec`: it must not allocate, lock or panic.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;

use super::signals::{INTERRUPTS, handle_interrupts_with, send, set_disposition};

/// Asks the subreaper to kill every descendant.
fn kill_request() -> i32 {
    libc::SIGRTMIN()
}

/// Asks the subreaper to pass on `signal`. Real-time signals queue, so a request is never merged
/// with the interrupt itself, and is always read after it.
pub(super) fn forward_request(signal: i32) -> i32 {
    kill_request() + 1 + INTERRUPTS.iter().position(|&known| known == signal).unwrap_or(0) as i32
}

/// Makes `command` start under a subreaper, which writes the child's wait status to `report` and
/// exits when no descendant is left.
pub(super) fn interpose(command: &mut Command, report: RawFd) {
    let supervisor = std::process::id() as i32;
    // SAFETY: `fork_child` makes only async-signal-safe calls.
    unsafe { command.pre_exec(move || fork_child(supervisor, report)) };
}

/// Returns in the child, and never in the subreaper.
fn fork_child(supervisor: i32, report: RawFd) -> io::Result<()> {
    // SAFETY: this process has one thread, and each pointer is to a local that outlives its call.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        handle_interrupts_with(libc::SIG_DFL);
        set_disposition(libc::SIGCHLD, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
        on_death_of(supervisor, kill_request());
        let subreaper = libc::getpid();
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                on_death_of(subreaper, libc::SIGKILL);
                libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
                Ok(())
            }
            child => {
                close_all_but(report);
                reap(child, &all);
                libc::_exit(0)
            }
        }
    }
}

fn on_death_of(parent: i32, signal: i32) {
    // SAFETY: none of these calls touches memory.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, signal as libc::c_ulong);
        if libc::getppid() != parent {
            libc::_exit(1);
        }
    }
}

/// Moves `report` to descriptor 0 and closes the rest, so that no pipe or lock waits for us.
fn close_all_but(report: RawFd) {
    // SAFETY: the subreaper never returns to code that owns these descriptors.
    unsafe {
        libc::dup2(report, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            for descriptor in 1..libc::sysconf(libc::_SC_OPEN_MAX).min(1 << 16) {
                libc::close(descriptor as i32);
            }
        }
    }
}

fn reap(child: i32, blocked: &libc::sigset_t) {
    let mut child = Some(child);
    let mut group_has = [false; INTERRUPTS.len()];
    let mut forwarded = None;
    let mut killing = false;
    loop {
        // SAFETY: the set is initialised, and the info pointer may be null.
        let signal = unsafe { libc::sigwaitinfo(blocked, null_mut()) };
        for (interrupt, group_has) in INTERRUPTS.into_iter().zip(&mut group_has) {
            if signal == interrupt {
                *group_has = true;
            } else if signal == forward_request(interrupt) && !std::mem::take(group_has) {
                forwarded = Some(interrupt);
                if let Some(child) = child {
                    send(child, interrupt);
                }
            }
        }
        loop {
            let mut status = 0;
            // SAFETY: `status` outlives the call.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) } {
                -1 => return,
                0 => break,
                pid if Some(pid) == child => {
                    child = None;
                    // cargo dies of a signal without passing it on to the test that it started.
                    if let Some(signal) = forwarded {
                        signal_children(signal);
                    }
                    // SAFETY: the buffer is `status`, with its own size.
                    unsafe { libc::write(0, (&raw const status).cast(), size_of_val(&status)) };
                }
                _ => {}
            }
        }
        killing |= signal == kill_request();
        if killing {
            if let Some(child) = child {
                send(child, libc::SIGKILL);
            }
            // Each death brings a SIGCHLD, and with it the next generation's turn.
            if !signal_children(libc::SIGKILL) && child.is_none() {
                return;
            }
        }
    }
}

/// Whether any child took the signal.
fn signal_children(signal: i32) -> bool {
    let mut list = [0u8; 4096];
    // SAFETY: the path ends in NUL, and `read` is given the buffer's own length.
    let length = unsafe {
        let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
        let length = libc::read(file, list.as_mut_ptr().cast(), list.len());
        libc::close(file);
        length
    };
    let list = list.get(..length as usize).unwrap_or_default();
    // A pid that the buffer cut short has no space after it.
    let whole = list.split_inclusive(|&byte| byte == b' ').filter_map(|pid| pid.strip_suffix(b" "));
    let pids = whole.filter_map(|pid| str::from_utf8(pid).ok()?.parse().ok());
    pids.fold(false, |any, pid| send(pid, signal) | any)
}
