//! Hides from a call with a timeout the signals that its thread ignores.
//!
//! The kernel drops an ignored signal at once, except for a traced thread. That one wakes, and some
//! calls then fail with `EINTR`. Such a call is started again, which also starts its timeout again.
//! So the tracer ends the call itself, at the time that the first one would have timed out.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use procfs::process::FDTarget;
use rustix::net::sockopt::{Timeout, socket_timeout};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::proc;
use super::sys::{Interrupted, Resume, Tid, legacy};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// How many times as long as a sample took must pass before the next sample.
const PAUSE_PER_SAMPLE: u32 = 50;

/// Since when each traced thread is known to have slept. The start of such a call is not traced.
#[derive(Default)]
pub(super) struct Sleepers(Mutex<HashMap<Tid, Option<Sample>>>);

#[derive(Clone, Copy)]
struct Sample {
    /// How often the thread had gone to sleep by then.
    sleeps: u64,
    time: Instant,
    /// The first argument of its call, where a signal would overwrite that.
    first_argument: Option<u64>,
}

/// The restarted calls of one launch.
#[derive(Default)]
pub(super) struct Timeouts(HashMap<Tid, Restarted>);

struct Restarted {
    call: i64,
    first_argument: u64,
    deadline: Instant,
    /// Whether it is in the call, and has yet to be interrupted. An interrupt that came sooner would
    /// stop it on its way there, again and again.
    is_waiting: bool,
    /// What the call returns when it times out.
    result: i64,
}

impl Sleepers {
    pub(super) fn add(&self, tid: Tid) {
        self.0.lock().unwrap().insert(tid, None);
    }

    pub(super) fn remove(&self, tid: Tid) {
        self.0.lock().unwrap().remove(&tid);
    }

    pub(super) fn sample_and_pause(&self) {
        let started = Instant::now();
        let tids: Vec<_> = self.0.lock().unwrap().keys().copied().collect();
        for tid in tids {
            let sleeps = proc::status(tid)
                .filter(|status| status.state.starts_with('S'))
                .and_then(|status| status.voluntary_ctxt_switches);
            if let (Some(sleeps), Some(known)) = (sleeps, self.0.lock().unwrap().get_mut(&tid))
                && known.is_none_or(|known| known.sleeps != sleeps)
            {
                let call =
                    if Interrupted::HAS_FIRST_ARGUMENT { None } else { proc::current_call(tid) };
                *known = Some(Sample {
                    sleeps,
                    time: Instant::now(),
                    first_argument: call.map(|(_, args)| args[0]),
                });
            }
        }
        std::thread::sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_SAMPLE));
    }

    /// A sample of the sleep of `tid` that has just ended. Its stop counts as one more.
    fn last_sleep(&self, tid: Tid, sleeps: Option<u64>) -> Option<Sample> {
        let sample = self.0.lock().unwrap().get(&tid).copied().flatten();
        sample.filter(|sample| Some(sample.sleeps + 1) == sleeps)
    }
}

impl Timeouts {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, tid: Tid) -> bool {
        !self.0.is_empty() && self.0.contains_key(&tid)
    }

    pub(super) fn forget(&mut self, tid: Tid) {
        self.0.remove(&tid);
    }

    /// Restarts the call that `signal` interrupted, unless a handler runs.
    pub(super) fn at_signal(
        &mut self,
        tid: Tid,
        pid: Tid,
        signal: i32,
        sleepers: &Sleepers,
    ) -> Resume {
        // `close` has let go of its descriptor by then.
        let interrupted =
            Interrupted::at(tid).filter(|interrupted| interrupted.call != libc::SYS_close);
        let status = if interrupted.is_some() || self.has(tid) { proc::status(tid) } else { None };
        let Some(status) = status.filter(|status| status.sigcgt >> (signal - 1) & 1 == 0) else {
            self.forget(tid);
            return Resume::WithSignal(signal);
        };
        if let Some(mut interrupted) = interrupted {
            let sample = sleepers.last_sleep(tid, status.voluntary_ctxt_switches);
            if !Interrupted::HAS_FIRST_ARGUMENT {
                let known = self.0.get(&tid).map(|restarted| restarted.first_argument);
                let known = known.or(sample.and_then(|sample| sample.first_argument));
                let Some(first) = known.or_else(|| only_descriptor(tid, pid, &mut interrupted))
                else {
                    return Resume::WithSignal(signal);
                };
                interrupted.args[0] = first;
            }
            if !self.has(tid)
                && let Some((timeout, result)) = timeout(tid, pid, &interrupted)
                && let Some(deadline) =
                    sample.map_or_else(Instant::now, |sample| sample.time).checked_add(timeout)
            {
                self.0.insert(
                    tid,
                    Restarted {
                        call: interrupted.call,
                        first_argument: interrupted.args[0],
                        deadline,
                        is_waiting: false,
                        result,
                    },
                );
            }
            interrupted.restart(tid);
        }
        if self.has(tid) { Resume::WithSignalUntilCall(signal) } else { Resume::WithSignal(signal) }
    }

    /// Called as `tid` enters or leaves a call. One that is interrupted past its deadline times out.
    pub(super) fn at_call(&mut self, tid: Tid) -> Resume {
        let Some(restarted) = self.0.get_mut(&tid) else { return Resume::Continue };
        let entered = tid.entered_call();
        restarted.is_waiting = entered.is_some();
        let goes_on = match (entered, tid.registers()) {
            (Some((call, _)), _) => call == restarted.call,
            (None, Some(registers)) if registers.result() == -i64::from(libc::EINTR) => {
                let is_due = Instant::now() >= restarted.deadline;
                if is_due {
                    tid.set_result(registers, restarted.result);
                }
                !is_due
            }
            _ => false,
        };
        if goes_on {
            return Resume::UntilCallExit;
        }
        self.forget(tid);
        Resume::Continue
    }

    pub(super) fn interrupt_those_due(&mut self) {
        for (tid, restarted) in &mut self.0 {
            if restarted.is_waiting && Instant::now() >= restarted.deadline {
                restarted.is_waiting = false;
                tid.interrupt();
            }
        }
    }
}

/// The one descriptor on which a signal can have made this call fail, if there is only one.
fn only_descriptor(tid: Tid, pid: Tid, interrupted: &mut Interrupted) -> Option<u64> {
    let polls = matches!(interrupted.call, libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2);
    let takes_none = matches!(
        interrupted.call,
        libc::SYS_io_getevents | libc::SYS_rt_sigtimedwait | libc::SYS_semtimedop
    );
    let mut fitting = proc::descriptors(pid).filter(|(number, target)| {
        interrupted.args[0] = *number as u64;
        match target {
            FDTarget::AnonInode(kind) => polls && kind.contains("eventpoll"),
            FDTarget::Socket(_) => {
                !polls && !takes_none && timeout(tid, pid, interrupted).is_some()
            }
            _ => false,
        }
    });
    let (first, _) = fitting.next()?;
    if fitting.next().is_none() { Some(first as u64) } else { None }
}

/// The call's timeout, if it has one, and what it returns when that passes.
fn timeout(
    tid: Tid,
    pid: Tid,
    Interrupted { call, args, .. }: &Interrupted,
) -> Option<(Duration, i64)> {
    let again = -i64::from(libc::EAGAIN);
    let timespec = |address| tid.read_timespec(address);
    let of_socket = |direction| {
        let process = pidfd_open(Pid::from_raw(pid.0 as i32)?, PidfdFlags::empty()).ok()?;
        let socket = pidfd_getfd(process, args[0] as i32, PidfdGetfdFlags::empty()).ok()?;
        socket_timeout(socket, direction).ok()?
    };
    Some(match *call {
        legacy::EPOLL_WAIT | libc::SYS_epoll_pwait => {
            (Duration::from_millis(u64::try_from(args[3] as i32).ok()?), 0)
        }
        libc::SYS_epoll_pwait2 => (timespec(args[3])?, 0),
        libc::SYS_io_getevents => (timespec(args[4])?, 0),
        libc::SYS_rt_sigtimedwait => (timespec(args[2])?, again),
        libc::SYS_semtimedop => (timespec(args[3])?, again),
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_recvmmsg
        | libc::SYS_accept
        | libc::SYS_accept4 => (of_socket(Timeout::Recv)?, again),
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_sendmmsg => (of_socket(Timeout::Send)?, again),
        libc::SYS_connect => (of_socket(Timeout::Send)?, -i64::from(libc::EINPROGRESS)),
        _ => return None,
    })
}
