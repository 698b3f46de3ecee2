//! Which calls are points once they have returned.

use super::super::sys::legacy;
use crate::Moment;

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
