//! Waits end as they do untraced.

use std::io::{ErrorKind, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tidytest_trace::Tracing;

use crate::rig::{Case, Traced};

const TIMEOUT: Duration = Duration::from_millis(100);

/// Calls `wait` while an ignored signal keeps arriving. It would never return if each one began its
/// timeout again.
fn under_signals(wait: impl FnOnce()) {
    // SAFETY: it only names this thread.
    let (thread, is_over) = (unsafe { libc::pthread_self() } as usize, AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..1000 {
                if is_over.load(Ordering::Relaxed) {
                    return;
                }
                // SAFETY: the thread outlives this scope.
                unsafe { libc::pthread_kill(thread as _, libc::SIGWINCH) };
                std::thread::sleep(TIMEOUT / 10);
            }
            panic!("the timeout never fired");
        });
        let start = std::time::Instant::now();
        wait();
        is_over.store(true, Ordering::Relaxed);
        assert!(start.elapsed() >= TIMEOUT * 9 / 10, "the timeout fired early");
    });
}

fn was_denied_nothing(traced: &mut Traced) {
    assert_eq!(traced.outcome, Tracing::Traced { denied: Vec::new() });
}

pub(crate) const CASES: &[Case] = &[
    (
        "a_timeout_fires_while_ignored_signals_arrive",
        || {
            let (mut socket, _peer) = UnixStream::pair().unwrap();
            socket.set_read_timeout(Some(TIMEOUT)).unwrap();
            under_signals(|| {
                assert_eq!(socket.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock)
            });
            // SAFETY: the buffer holds one event.
            under_signals(|| unsafe {
                let mut event = std::mem::zeroed();
                assert_eq!(
                    libc::epoll_wait(
                        libc::epoll_create1(0),
                        &mut event,
                        1,
                        TIMEOUT.as_millis() as i32
                    ),
                    0
                );
            });
        },
        was_denied_nothing,
    ),
    (
        "a_child_can_be_reaped_as_soon_as_its_pidfd_is_readable",
        || {
            for round in 0..300 {
                // SAFETY: this process has one thread, and each pointer is to a local.
                unsafe {
                    let child = libc::fork();
                    if child == 0 {
                        libc::sleep(round % 2 * 600);
                        libc::_exit(0);
                    }
                    let pidfd = OwnedFd::from_raw_fd(libc::syscall(
                        libc::SYS_pidfd_open,
                        child,
                        libc::O_NONBLOCK,
                    ) as i32);
                    if round % 2 == 1 {
                        libc::kill(child, libc::SIGKILL);
                    }
                    let mut ready =
                        libc::pollfd { fd: pidfd.as_raw_fd(), events: libc::POLLIN, revents: 0 };
                    assert_eq!(libc::poll(&mut ready, 1, -1), 1);
                    if round % 3 == 0 {
                        let (id, mut info) = (pidfd.as_raw_fd() as u32, std::mem::zeroed());
                        assert_eq!(libc::waitid(libc::P_PIDFD, id, &mut info, libc::WEXITED), 0);
                    } else {
                        assert_eq!(libc::waitpid(child, &mut 0, libc::WNOHANG), child);
                    }
                }
            }
        },
        was_denied_nothing,
    ),
];
