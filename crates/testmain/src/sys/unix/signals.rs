//! Lets a supervisor outlive an interrupt, pass it on, and die of it afterwards.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

pub(super) const INTERRUPTS: [i32; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

static CATCHING: AtomicBool = AtomicBool::new(false);
static RECEIVED: AtomicI32 = AtomicI32::new(0);
/// An interrupt that came while no child ran.
static UNFORWARDED: AtomicI32 = AtomicI32::new(0);
static TARGET: AtomicI32 = AtomicI32::new(0);
static FORWARD: OnceLock<Forward> = OnceLock::new();

/// Passes a signal on, given the target, the signal, and whether a terminal sent it.
type Forward = fn(i32, i32, bool);

/// From now on, interrupts go to the running child and do not end this process.
pub(crate) fn catch_interrupts() {
    CATCHING.store(true, SeqCst);
    set_disposition(libc::SIGPIPE, libc::SIG_IGN);
    handle_interrupts_with(on_interrupt as *const () as libc::sighandler_t);
}

/// The last interrupt that this process received.
pub(crate) fn interrupted() -> Option<i32> {
    Some(RECEIVED.load(SeqCst)).filter(|&signal| signal != 0)
}

pub(crate) fn unforwarded_interrupt() -> Option<i32> {
    Some(UNFORWARDED.load(SeqCst)).filter(|&signal| signal != 0)
}

pub(crate) fn kill(pid: u32) {
    send(pid as i32, libc::SIGKILL);
}

/// Whether the process is there, even as a zombie.
pub(super) fn exists(pid: u32) -> bool {
    send(pid as i32, 0) || std::io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
}

/// Sends a signal, and tells whether it arrived. It is async-signal-safe.
pub(super) fn send(pid: i32, signal: i32) -> bool {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid, signal) == 0 }
}

/// While this lives, interrupts are forwarded to one process.
pub(super) struct Forwarding(());

impl Forwarding {
    pub(super) fn to(target: i32, forward: Forward) -> Option<Self> {
        FORWARD.get_or_init(|| forward);
        if !CATCHING.load(SeqCst) || TARGET.compare_exchange(0, target, SeqCst, SeqCst).is_err() {
            return None;
        }
        match UNFORWARDED.swap(0, SeqCst) {
            0 => {}
            during_spawn => forward(target, during_spawn, false),
        }
        Some(Self(()))
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        TARGET.store(0, SeqCst);
    }
}

/// A signal that is ignored, as under `nohup`, stays ignored.
pub(super) fn handle_interrupts_with(handler: libc::sighandler_t) {
    for signal in INTERRUPTS {
        // SAFETY: all zeroes is a valid `sigaction`, and both pointers outlive the call.
        let current = unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut current);
            current
        };
        if current.sa_sigaction != libc::SIG_IGN {
            set_disposition(signal, handler);
        }
    }
}

pub(super) fn set_disposition(signal: i32, handler: libc::sighandler_t) {
    // SAFETY: all zeroes is a valid `sigaction`. The only function ever installed is
    // `on_interrupt`, which has the SA_SIGINFO signature and makes async-signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler;
        if handler != libc::SIG_DFL && handler != libc::SIG_IGN {
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        }
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_interrupt(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // The interrupted code may be about to read `errno`.
    let errno = errno::errno();
    RECEIVED.store(signal, SeqCst);
    match TARGET.load(SeqCst) {
        // The way out of a set-up or a teardown that hangs.
        0 if UNFORWARDED.swap(signal, SeqCst) != 0 => die_of(signal),
        0 => {}
        target => {
            // SAFETY: the kernel passes a valid `siginfo_t` to an SA_SIGINFO handler.
            let sender = Sender::of(unsafe { (*info).si_pid() });
            let from_terminal = is_from_terminal(signal, sender, is_in_foreground);
            if let Some(forward) = FORWARD.get() {
                forward(target, signal, from_terminal);
            }
        }
    }
    errno::set_errno(errno);
}

/// Who sent a signal.
#[derive(Clone, Copy, Debug)]
enum Sender {
    Kernel,
    OwnSession,
    OtherSession,
    /// It has exited, as `kill` does.
    Gone,
}

impl Sender {
    fn of(pid: i32) -> Self {
        // SAFETY: `getsid` touches no memory.
        match unsafe { (libc::getsid(pid), libc::getsid(0)) } {
            _ if pid == 0 => Self::Kernel,
            (theirs, ours) if theirs == ours => Self::OwnSession,
            (-1, _) if errno::errno().0 == libc::ESRCH => Self::Gone,
            _ => Self::OtherSession,
        }
    }
}

/// Whether a terminal sent `signal`, and so sent it to this process's whole group.
///
/// macOS gives as the sender of a Ctrl-C whichever process fed that key to the terminal, such as
/// Terminal, tmux or sshd. That one is never in the terminal's own session.
fn is_from_terminal(signal: i32, sender: Sender, is_in_foreground: fn() -> bool) -> bool {
    match sender {
        Sender::Kernel => true,
        Sender::OtherSession => signal == libc::SIGINT && is_in_foreground(),
        Sender::OwnSession | Sender::Gone => false,
    }
}

/// Whether this process has a terminal, and is in the group that gets its keys. It is async-signal-safe.
fn is_in_foreground() -> bool {
    // SAFETY: the path ends in NUL, and the descriptor is used only here.
    unsafe {
        let terminal =
            libc::open(c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK | libc::O_CLOEXEC);
        let group = libc::tcgetpgrp(terminal);
        libc::close(terminal);
        group == libc::getpgrp()
    }
}

pub(crate) fn die_of(signal: i32) -> ! {
    set_disposition(signal, libc::SIG_DFL);
    // SAFETY: each pointer is to a local that outlives its call, and all zeroes is a valid set.
    unsafe {
        // A core dump of the supervisor would replace the useful one.
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::pthread_sigmask(libc::SIG_SETMASK, &set, std::ptr::null_mut());
        libc::raise(signal);
        libc::_exit(128 + signal)
    }
}

#[cfg(test)]
mod tests {
    use libc::{SIGINT, SIGTERM};

    use super::*;

    #[test]
    fn only_a_key_of_the_terminal_has_reached_the_whole_group() {
        type Answer = fn() -> bool;
        let (foreground, background): (Answer, Answer) = (|| true, || false);
        for (signal, sender, place, expected) in [
            (SIGINT, Sender::Kernel, foreground, true),
            (SIGINT, Sender::OtherSession, foreground, true),
            (SIGINT, Sender::OtherSession, background, false),
            (SIGTERM, Sender::OtherSession, foreground, false),
            (SIGINT, Sender::OwnSession, foreground, false),
            (SIGINT, Sender::Gone, foreground, false),
        ] {
            assert_eq!(
                is_from_terminal(signal, sender, place),
                expected,
                "{signal} from {sender:?}"
            );
        }
    }
}
