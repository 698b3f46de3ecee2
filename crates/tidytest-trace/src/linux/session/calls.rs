//! What a session does as a task enters a call, and as the call returns.

use std::path::PathBuf;

use super::super::calls::{self, Call, FileCall};
use super::super::files::{self, Decision};
use super::super::log::add_site;
use super::super::resolve::{Unresolved, View};
use super::super::sys::{Resume, Tid};
use super::super::{changes, failures, programs, sockets};
use super::{Pending, Session};
use crate::{Action, BlindSpot, Pause};

impl<'s> Session<'s> {
    pub(super) fn view<'v>(&self, tid: Tid, served_mounts: &'v [PathBuf]) -> Option<View<'v>>
    where
        's: 'v,
    {
        let plain_dir = if !self.view_may_differ && served_mounts.is_empty() {
            self.context.shared.plain_dir()
        } else {
            None
        };
        Some(View {
            tid,
            pid: self.tasks.get(&tid)?.pid,
            may_differ: self.view_may_differ,
            plain_dir,
            served_mounts,
        })
    }

    pub(super) fn call_entry(&mut self, tid: Tid) -> Resume {
        let shared = self.context.shared;
        let served_mounts = shared.fuse.served_mounts(tid);
        let (Some(view), Some(registers), Some(task)) =
            (self.view(tid, &served_mounts), tid.registers(), self.tasks.get_mut(&tid))
        else {
            return Resume::Continue;
        };
        let call = calls::decode(&self.context.launch, registers.call(), registers.args());
        if shared.is_finished() && !matches!(call, Some(Call::TryWait(_))) {
            if shared.policy.is_strict {
                tid.fail_call(registers, libc::EPERM);
            }
            return Resume::Continue;
        }
        // The call may be how a test tells someone that it has finished with a file.
        if served_mounts.is_empty() {
            shared.settle();
        }
        if self.scheduler.as_ref().is_some_and(|scheduler| scheduler.may_pause(task)) {
            let is_start = task.runs_test() && matches!(call, Some(Call::NameThread(_)));
            let pause = if is_start {
                Some(Pause::Start)
            } else {
                call.and_then(|call| call.pause_after(tid))
            };
            self.pauses.extend(pause.map(|pause| (tid, pause)));
        }
        let who = || task.who(&mut self.context, &registers);
        let decision = match call {
            Some(Call::File(call)) => changes::of(shared, view, call)
                .map(|changes| files::decide(shared, view, changes, who).map(Pending::Files)),
            Some(Call::ChangeDir(Some(path))) => changes::of(shared, view, FileCall::LookUp(path))
                .map(|changes| files::decide(shared, view, changes, who).map(Pending::Files)),
            Some(Call::Exec(path, arguments)) => {
                let found = programs::find(view, path, arguments);
                if found.is_empty() {
                    changes::of(shared, view, FileCall::LookUp(path)).map(|changes| {
                        files::decide(shared, view, changes, who).map(Pending::Files)
                    })
                } else {
                    programs::record(shared, found, { who }().site);
                    Ok(Decision::Proceed)
                }
            }
            Some(Call::Socket(call)) => sockets::decide(shared, view, call, who)
                .map(|decision| decision.map(Pending::Socket)),
            Some(Call::Lock(call)) => {
                let request =
                    self.context.locks.request(view, call, task.owner.key(&self.context.launch));
                request.map(|held| match held {
                    Some(held) => Decision::AwaitResult(Pending::Lock(
                        held,
                        task.who(&mut self.context, &registers),
                    )),
                    None => Decision::Proceed,
                })
            }
            Some(Call::Heading(text))
                if task.scheduled_harness().is_some()
                    && tid.read_array(text).is_ok_and(|text| text == *failures::HEADING) =>
            {
                Ok(Decision::AwaitResult(Pending::Failures))
            }
            Some(Call::NameThread(name)) => {
                task.naming(name);
                Ok(Decision::Proceed)
            }
            Some(Call::Ptrace { trace_me }) => {
                self.deny("ptrace".to_owned());
                // Its parent would wait for ever for a stop that only the tracer gets.
                return if trace_me { Resume::Detach } else { Resume::Continue };
            }
            // A bind mount would give a refused path a name that is not refused.
            Some(Call::Mount) if shared.policy.is_strict => {
                Err(Unresolved::Unseen(BlindSpot::OwnMount))
            }
            Some(Call::ChangeView | Call::Mount) => {
                self.view_may_differ = true;
                shared.distrust_private_dir();
                Ok(Decision::Proceed)
            }
            Some(Call::Unseen(spot)) => Err(Unresolved::Unseen(spot)),
            Some(Call::Watch(path)) => view
                .path(path)
                .map(|path| files::before_watch(shared, &path))
                .map(|()| Decision::Proceed),
            Some(Call::TryWait(pid)) => {
                self.release_dead(pid.map(Tid), tid);
                Ok(Decision::Proceed)
            }
            Some(Call::Denied(what)) => {
                self.deny(what.to_owned());
                Ok(Decision::Proceed)
            }
            Some(
                Call::Heading(_) | Call::ChangeDir(None) | Call::OpenToRead(_) | Call::Steered,
            ) => Ok(Decision::Proceed),
            // A filter of the test's own has asked for a tracer, and untraced it would find none.
            None => Ok(Decision::Fail(libc::ENOSYS)),
        };
        match decision {
            Ok(Decision::Proceed) | Err(Unresolved::NoPath) => {}
            Ok(Decision::Fail(errno)) => tid.fail_call(registers, errno),
            Ok(Decision::AwaitResult(pending)) => drop(self.pending.insert(tid, pending)),
            Err(Unresolved::Unseen(spot))
                if shared.policy.is_strict && call.is_some_and(Call::may_change) =>
            {
                self.refuse_unseen(tid, spot);
                // Programs fall back to plain calls where io_uring is missing.
                let errno = if spot == BlindSpot::IoUring { libc::ENOSYS } else { libc::EACCES };
                tid.fail_call(registers, errno);
            }
            Err(Unresolved::Unseen(spot)) => shared.add_blind_spot(spot),
        }
        let pauses_after = self.pauses.get(&tid).is_some_and(|&pause| pause != Pause::Start);
        if self.pending.contains_key(&tid) || self.timeouts.has(tid) || pauses_after {
            Resume::UntilCallExit
        } else {
            Resume::Continue
        }
    }

    /// Records that the task was kept from something that the tracer could not have followed.
    pub(super) fn refuse_unseen(&mut self, tid: Tid, spot: BlindSpot) {
        log::debug!("refused what cannot be followed: {spot}");
        let (shared, Some(task)) = (self.context.shared, self.tasks.get_mut(&tid)) else { return };
        let site = match tid.registers() {
            Some(registers) => task.who(&mut self.context, &registers).site,
            None => shared.log().add_caller(task.starter(&self.context)),
        };
        add_site(shared.log().trace.refused_unseen.entry(spot).or_default(), site);
    }

    /// Hands each process that has ended over to its parent, before `waiter` asks for one.
    ///
    /// A traced process's pidfd says that it has ended before its tracer has let go of it. A wait
    /// that does not block would then find nothing, and some versions of tokio panic at that.
    fn release_dead(&mut self, wanted: Option<Tid>, waiter: Tid) {
        let all = || {
            self.tasks.values().filter(|task| task.tid == task.pid).map(|task| task.tid).collect()
        };
        for pid in wanted.map_or_else(all, |pid| vec![pid]) {
            if pid != waiter
                && let Some(event) = pid.poll()
            {
                self.handle(pid, event);
            }
        }
    }

    pub(super) fn call_exit(&mut self, tid: Tid) -> Resume {
        if let Some(resume) = self.scheduler.as_mut().and_then(|all| all.readings.at_call(tid)) {
            return resume;
        } else if let Some(Pending::Failures) = self.pending.get(&tid) {
            if self.read_failure(tid) {
                return Resume::UntilCallExit;
            }
            self.pending.remove(&tid);
        } else if self.pending.contains_key(&tid)
            && let Some(registers) = tid.registers()
        {
            self.record_pending(
                tid,
                if registers.result() < 0 { Some(-registers.result() as i32) } else { None },
            );
        }
        self.timeouts.at_call(tid)
    }

    /// Reads what the thread is about to print, and tells whether its list of failures goes on.
    fn read_failure(&self, tid: Tid) -> bool {
        let Some(harness) = self.tasks[&tid].scheduled_harness() else { return false };
        let Some((libc::SYS_write, [1, address, length, ..])) = tid.entered_call() else {
            return true;
        };
        let mut text = vec![0; failures::LONGEST_LINE.min(length as usize)];
        tid.read(address, &mut text).is_ok()
            && failures::add_write(&text, &mut harness.summary.lock().unwrap())
    }

    pub(super) fn record_pending(&mut self, tid: Tid, errno: Option<i32>) {
        let (Some(pending), Some(view)) = (self.pending.remove(&tid), self.view(tid, &[])) else {
            return;
        };
        let shared = self.context.shared;
        match pending {
            Pending::Files(changes) => changes.record(shared, errno),
            Pending::Socket(call) => call.record(shared, view, errno),
            Pending::Lock(held, who) if errno.is_none() => {
                self.record_without_call(view, held.lock.path.clone().into(), Action::Lock, who);
                self.context.locks.grant(who.owner, held);
            }
            Pending::Lock(..) | Pending::Failures => {}
        }
    }
}
