//! Which calls are points.

use super::super::proc;
use super::super::sys::{Tid, legacy};
use crate::Moment;

/// The moment before a thread that a test has started makes `call`, whose first argument is `first`.
///
/// A pool's thread may not sleep between two jobs, so it has no other point that is sure to come before a write.
pub(super) fn before(tid: Tid, call: i64, first: u64) -> Option<Moment> {
    let file = || proc::entry(tid, &format!("fd/{}", first as i32)).metadata();
    let writes = matches!(call, libc::SYS_write | libc::SYS_writev | libc::SYS_pwrite64);
    (writes && file().is_ok_and(|file| file.is_file())).then_some(Moment::Write)
}

/// The moment after `call` has returned `result`. `first` and `second` are its first arguments.
pub(super) fn after(call: i64, [first, second]: [u64; 2], result: i64) -> Option<Moment> {
    Some(match call {
        libc::SYS_clock_gettime => match first as i32 {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Moment::WallClock,
            libc::CLOCK_MONOTONIC
            | libc::CLOCK_MONOTONIC_COARSE
            | libc::CLOCK_MONOTONIC_RAW
            | libc::CLOCK_BOOTTIME => Moment::Clock,
            _ => return None,
        },
        libc::SYS_gettimeofday | legacy::TIME => Moment::WallClock,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Moment::Sleep,
        libc::SYS_futex => match second as i32 & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => Moment::Notify,
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if result == -i64::from(libc::ETIMEDOUT) => {
                Moment::Sleep
            }
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => Moment::WakeUp,
            _ => return None,
        },
        legacy::EPOLL_WAIT | libc::SYS_epoll_pwait | legacy::POLL | libc::SYS_ppoll => {
            if result == 0 { Moment::Sleep } else { Moment::WakeUp }
        }
        libc::SYS_accept4 | libc::SYS_recvfrom if result >= 0 => Moment::WakeUp,
        libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_kill => Moment::Notify,
        _ => return None,
    })
}
