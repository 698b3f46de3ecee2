//! Whether a thread that is not stopped will soon go on by itself.

use std::time::Duration;

use procfs::process::FDTarget;
use rustix::time::{ClockId, clock_gettime};

use super::proc;
use super::sys::{Tid, legacy};

/// A wait with a longer timeout is taken for one that another thread is to end.
const BRIEF: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sleep {
    Awake,
    /// It waits for a time to pass.
    Brief,
    /// It waits for input, a child or a file lock, or has a long timeout.
    Long,
    /// Only another thread of its process can wake it.
    Locked,
}

/// Whether it waits for another thread or for a child, with no timeout.
pub(super) fn is_endless(tid: Tid) -> bool {
    // Some runtimes keep their timeouts in a descriptor.
    let is_timer =
        |(_, target)| matches!(target, FDTarget::AnonInode(kind) if kind.contains("timerfd"));
    let has_no_timer = || !proc::descriptors(tid).any(is_timer);
    match proc::current_call(tid) {
        Some((libc::SYS_futex, _)) => of(tid) == Sleep::Locked,
        Some((libc::SYS_wait4 | libc::SYS_waitid, _)) => true,
        Some((legacy::EPOLL_WAIT | libc::SYS_epoll_pwait, args)) => {
            (args[3] as i32) < 0 && has_no_timer()
        }
        Some((legacy::POLL, args)) => (args[2] as i32) < 0 && has_no_timer(),
        Some((libc::SYS_ppoll, args)) => args[2] == 0 && has_no_timer(),
        _ => false,
    }
}

/// Whether a thread of the traced process `pid` waits for a time that is not brief, and at most `longest`.
pub fn has_long_timeout(pid: u32, longest: Duration) -> bool {
    let process = Tid(pid);
    let waits = |tid| match proc::current_call(tid) {
        // libtest's own thread waits like this, to warn of a slow test.
        Some((libc::SYS_futex, _)) if tid == process => false,
        Some((call, args)) => {
            timeout(tid, call, args).is_some_and(|time| BRIEF < time && time <= longest)
        }
        None => false,
    };
    proc::status(process).is_some_and(|status| status.tracerpid != 0)
        && proc::threads(process).any(waits)
}

pub(super) fn of(tid: Tid) -> Sleep {
    let Some((call, args)) = proc::current_call(tid) else { return Sleep::Awake };
    match call {
        libc::SYS_futex => match args[1] as i32 & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if args[3] == 0 => return Sleep::Locked,
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {}
            _ => return Sleep::Awake,
        },
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => return Sleep::Brief,
        legacy::EPOLL_WAIT
        | libc::SYS_epoll_pwait
        | legacy::POLL
        | libc::SYS_ppoll
        | libc::SYS_read
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_accept4
        | libc::SYS_wait4
        | libc::SYS_waitid
        | libc::SYS_flock
        | libc::SYS_fcntl
        | libc::SYS_pselect6
        | libc::SYS_rt_sigsuspend => {}
        _ => return Sleep::Awake,
    }
    let is_brief = timeout(tid, call, args).is_some_and(|timeout| timeout <= BRIEF);
    if is_brief { Sleep::Brief } else { Sleep::Long }
}

/// The time after which `call` returns by itself.
fn timeout(tid: Tid, call: i64, args: [u64; 4]) -> Option<Duration> {
    let milliseconds = |count: u64| u64::try_from(count as i32).ok().map(Duration::from_millis);
    let time = |address| tid.read_timespec(address);
    let until = |address| {
        let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
        time(address).map(|end| end.saturating_sub(now))
    };
    match call {
        libc::SYS_futex => match args[1] as i32 & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAIT => time(args[3]),
            libc::FUTEX_WAIT_BITSET => until(args[3]),
            _ => None,
        },
        libc::SYS_nanosleep => time(args[0]),
        libc::SYS_clock_nanosleep if args[1] as i32 == libc::TIMER_ABSTIME => until(args[2]),
        libc::SYS_clock_nanosleep | libc::SYS_ppoll => time(args[2]),
        legacy::EPOLL_WAIT | libc::SYS_epoll_pwait => milliseconds(args[3]),
        legacy::POLL => milliseconds(args[2]),
        _ => None,
    }
}
