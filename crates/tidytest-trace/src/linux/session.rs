//! The loop over the stops of one launch. Each launch has a thread of its own in the tracer.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::calls::{self, Call};
use super::changes::{self, Change};
use super::files::{self, Decision, PendingChanges, Who};
use super::history::Step;
use super::locks::Held;
use super::log::Shared;
use super::owner::Owner;
use super::refusal::Need;
use super::resolve::{Unresolved, View};
use super::sockets::{self, PendingSocket};
use super::sys::{self, Event, Resume, Tid};
use super::tasks::{Context, Task};
use super::timeouts::Timeouts;
use super::{failures, proc};
use crate::{Action, BlindSpot, Effect, Launch, Outcome, Touch};

/// How long to poll for the next stop before sleeping. Waking costs more than a call does, and a
/// test that makes one call is often about to make another.
const SPIN: Duration = Duration::from_micros(100);
/// How long a new task waits for its parent's report, which never comes if the parent is killed.
const ADOPTION_DELAY: Duration = Duration::from_millis(200);
const SHORT_POLL: Duration = Duration::from_micros(20);
const LONG_POLL: Duration = Duration::from_micros(200);

enum Pending {
    Files(PendingChanges),
    Socket(PendingSocket),
    Lock(Held, Who),
    /// The thread is printing libtest's list of failures, so each of its calls stops.
    Failures,
}

struct Session<'s> {
    context: Context<'s>,
    /// The process that runs the launch's first program.
    main: Option<Tid>,
    main_has_ended: bool,
    tasks: HashMap<Tid, Task>,
    /// The tasks that have been announced, and have yet to make their first stop.
    unstarted: HashMap<Tid, ExitReport>,
    /// The tasks that stopped before their parent announced them.
    unannounced: HashMap<Tid, (Event, Instant)>,
    pending: HashMap<Tid, Pending>,
    /// The directory and the caller of each process that has had a signal which may dump its core.
    crashes: HashMap<Tid, (PathBuf, Who)>,
    timeouts: Timeouts,
    view_may_differ: bool,
}

/// Whether a new task must be told to report its exit, or not to, unlike its parent.
type ExitReport = Option<bool>;

/// Follows the seized process `root` and all that it starts, until none is left.
pub(super) fn run(shared: &Shared, launch: Launch, root: Tid, owner: Owner) {
    let mut session = Session {
        context: Context {
            shared,
            launch: Arc::new(launch),
            buffers: None,
            locks: Default::default(),
        },
        main: None,
        main_has_ended: false,
        tasks: [(root, Task::root(root, owner))].into_iter().collect(),
        unstarted: HashMap::default(),
        unannounced: HashMap::default(),
        pending: HashMap::default(),
        crashes: HashMap::default(),
        timeouts: Timeouts::default(),
        view_may_differ: false,
    };
    let mut spins = false;
    while let Ok(next) = session.next_event(spins) {
        if let Some((tid, event)) = next {
            spins = matches!(event, Event::CallEntry | Event::CallExit);
            session.handle(tid, event);
        }
    }
}

/// Lets the seized process go at its first stop, and any child that it has started by then.
pub(super) fn release() {
    while let Ok(next) = sys::wait(true) {
        match next {
            Some((tid, Event::Signal(signal))) => tid.resume(Resume::WithSignal(signal)),
            Some((tid, _)) => tid.resume(Resume::Detach),
            None => {}
        }
    }
}

impl<'s> Session<'s> {
    fn next_event(&mut self, spins: bool) -> std::io::Result<Option<(Tid, Event)>> {
        static HAS_SPARE_CORE: LazyLock<bool> = LazyLock::new(|| {
            std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1)
        });
        if spins && *HAS_SPARE_CORE {
            let started = Instant::now();
            while started.elapsed() < SPIN {
                if let Some(next) = sys::wait(false)? {
                    return Ok(Some(next));
                }
                std::thread::yield_now();
            }
        }
        // Nothing wakes a wait at a given time, so it polls while anything is due.
        let next = sys::wait(self.unannounced.is_empty() && self.timeouts.is_empty())?;
        if next.is_none() {
            std::thread::sleep(if self.unannounced.is_empty() { LONG_POLL } else { SHORT_POLL });
            self.adopt_orphans();
        }
        self.timeouts.interrupt_those_due();
        Ok(next)
    }

    fn handle(&mut self, tid: Tid, event: Event) {
        if let Event::Dead { dumped_core } = event {
            self.core_dump(tid, dumped_core);
            return self.dead(tid);
        }
        if !self.tasks.contains_key(&tid) && event != Event::Exec {
            self.unannounced.insert(tid, (event, Instant::now()));
            return;
        }
        if let Some(Some(wanted)) = self.unstarted.remove(&tid) {
            tid.report_exit(wanted);
        }
        let resume = match event {
            Event::CallEntry => self.call_entry(tid),
            Event::CallExit => self.call_exit(tid),
            Event::Spawned => self.spawned(tid),
            Event::Exec => self.exec(tid),
            Event::Exiting => {
                self.tasks[&tid].exiting();
                Resume::Continue
            }
            Event::Signal(signal) => {
                self.signal(tid, signal);
                self.timeouts.at_signal(
                    tid,
                    self.tasks[&tid].pid,
                    signal,
                    &self.context.shared.sleepers,
                )
            }
            Event::GroupStop => Resume::Listen,
            Event::Started if self.timeouts.has(tid) => Resume::UntilCallExit,
            Event::Started | Event::Dead { .. } => Resume::Continue,
        };
        if let Resume::Detach = resume {
            self.dead(tid);
        }
        tid.resume(resume);
    }

    fn view<'v>(&self, tid: Tid, served_mounts: &'v [PathBuf]) -> Option<View<'v>>
    where
        's: 'v,
    {
        let plain_dir = self
            .context
            .shared
            .plain_dir()
            .filter(|_| !self.view_may_differ && served_mounts.is_empty());
        Some(View {
            tid,
            pid: self.tasks.get(&tid)?.pid,
            may_differ: self.view_may_differ,
            plain_dir,
            served_mounts,
        })
    }

    fn call_entry(&mut self, tid: Tid) -> Resume {
        let shared = self.context.shared;
        let served_mounts = shared.fuse.served_mounts(tid);
        let (Some(view), Some(registers), Some(task)) =
            (self.view(tid, &served_mounts), tid.registers(), self.tasks.get_mut(&tid))
        else {
            return Resume::Continue;
        };
        let call = calls::decode(&self.context.launch, registers.call(), registers.args());
        if shared.is_finished() && !matches!(call, Some(Call::TryWait(_))) {
            return Resume::Continue;
        }
        // The call may be how a test tells someone that it has finished with a file.
        if served_mounts.is_empty() {
            shared.settle();
        }
        let who = || task.who(&mut self.context, &registers);
        let decision = match call {
            Some(Call::File(call)) => changes::of(shared, view, call)
                .map(|changes| files::decide(shared, view, changes, who).map(Pending::Files)),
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
            Some(Call::ChangeView) => {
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
            Some(Call::Heading(_)) => Ok(Decision::Proceed),
            // A filter of the test's own has asked for a tracer, and untraced it would find none.
            None => Ok(Decision::Fail(libc::ENOSYS)),
        };
        match decision {
            Ok(Decision::Proceed) | Err(Unresolved::NoPath) => {}
            Ok(Decision::Fail(errno)) => tid.fail_call(registers, errno),
            Ok(Decision::AwaitResult(pending)) => drop(self.pending.insert(tid, pending)),
            Err(Unresolved::Unseen(spot)) => shared.add_blind_spot(spot),
        }
        if self.pending.contains_key(&tid) || self.timeouts.has(tid) {
            Resume::UntilCallExit
        } else {
            Resume::Continue
        }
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

    fn call_exit(&mut self, tid: Tid) -> Resume {
        if let Some(Pending::Failures) = self.pending.get(&tid) {
            if self.read_failure(tid) {
                return Resume::UntilCallExit;
            }
            self.pending.remove(&tid);
        } else if self.pending.contains_key(&tid)
            && let Some(registers) = tid.registers()
        {
            self.record_pending(tid, (registers.result() < 0).then(|| -registers.result() as i32));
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
            && failures::read_write(&text, &mut harness.failed.lock().unwrap())
    }

    fn record_pending(&mut self, tid: Tid, errno: Option<i32>) {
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

    /// Records what happened to `path` through no call that names it.
    fn record_without_call(&self, view: View<'_>, path: PathBuf, action: Action, who: Who) {
        let change = Change::new(self.context.shared, view, path, action, Need::Presence);
        if change.is_recorded() {
            let touch = Touch { site: who.site, action, effect: Effect::Done };
            let histories = &mut self.context.shared.log().histories;
            let (began, existed) = (Some(histories.tick()), action == Action::Lock);
            histories.record(Step {
                path: &change.path,
                touch,
                owner: who.owner,
                began,
                existed,
                is_dir: false,
                found: None,
            });
        }
    }

    /// Notes where a core file would go, since that cannot be asked of a dead process.
    fn signal(&mut self, tid: Tid, signal: i32) {
        use libc::{
            SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ,
        };
        if matches!(
            signal,
            SIGABRT
                | SIGBUS
                | SIGFPE
                | SIGILL
                | SIGQUIT
                | SIGSEGV
                | SIGSYS
                | SIGTRAP
                | SIGXCPU
                | SIGXFSZ
        ) && let (Some(task), Some(registers)) = (self.tasks.get_mut(&tid), tid.registers())
            && let Ok(dir) = proc::entry(tid, "cwd").read_link()
        {
            self.crashes.insert(task.pid, (dir, task.who(&mut self.context, &registers)));
        }
    }

    /// The kernel writes a core file with no call. One with a usual name is put down to its test.
    fn core_dump(&mut self, pid: Tid, dumped_core: bool) {
        let crash = self.crashes.remove(&pid);
        if !dumped_core {
            return;
        }
        self.context.shared.add_blind_spot(BlindSpot::CoreDump);
        if let (Some((dir, who)), Some(view)) = (crash, self.view(pid, &[]))
            && let Some(name) = proc::core_file_name(pid)
        {
            self.record_without_call(view, dir.join(name), Action::Create, who);
        }
    }

    fn spawned(&mut self, tid: Tid) -> Resume {
        if let (Some(child), Some(parent)) = (tid.other_of_event(), self.tasks.get_mut(&tid)) {
            let task = parent.spawn(&mut self.context, child);
            self.unstarted.insert(
                child,
                (task.reports_exit() != parent.reports_exit()).then_some(task.reports_exit()),
            );
            self.add(task);
        }
        Resume::Continue
    }

    fn add(&mut self, task: Task) {
        let tid = task.tid;
        if task.pid == tid {
            self.context.shared.log().processes.insert(tid, task.starter(&self.context));
        }
        self.context.shared.sleepers.add(tid);
        self.context.shared.unsettled.note_new_task();
        self.tasks.insert(tid, task);
        if let Some((event, _)) = self.unannounced.remove(&tid) {
            self.handle(tid, event);
        }
    }

    fn adopt_orphans(&mut self) {
        let late =
            self.unannounced.iter().filter(|(_, (_, since))| since.elapsed() > ADOPTION_DELAY);
        for tid in late.map(|(tid, _)| *tid).collect::<Vec<_>>() {
            self.add(Task::root(tid, Owner::default()));
        }
    }

    fn exec(&mut self, pid: Tid) -> Resume {
        // A thread that starts a program takes over the id of its process.
        let former = pid.other_of_event().unwrap_or(pid);
        let mut task =
            self.tasks.remove(&former).unwrap_or_else(|| Task::root(pid, Owner::default()));
        task.tid = pid;
        self.context.shared.sleepers.remove(former);
        let shared = self.context.shared;
        if *self.main.get_or_insert(pid) != pid && self.context.launch.only_names_doctests {
            shared.log().started_by_rustdoc.insert(pid, task.owner);
            return Resume::Detach;
        }
        task.exec(&self.context);
        if let Some(privilege) =
            shared.fuse.served_mounts(pid).is_empty().then(|| task.denied_privilege()).flatten()
        {
            self.deny(privilege);
        }
        if pid.registers().is_none() && proc::entry(pid, "exe").exists() {
            shared.add_blind_spot(BlindSpot::ForeignProgram);
        }
        self.add(task);
        Resume::Continue
    }

    fn dead(&mut self, tid: Tid) {
        // A call that was cut short may have done its work.
        self.record_pending(tid, None);
        self.timeouts.forget(tid);
        self.context.shared.sleepers.remove(tid);
        self.unannounced.remove(&tid);
        self.unstarted.remove(&tid);
        if let Some(task) = self.tasks.remove(&tid) {
            task.ended(self.tasks.values());
        }
        let mut log = self.context.shared.log();
        self.main_has_ended |= self.main == Some(tid);
        // It may have been reported as left behind, and killed for that.
        if let Some(caller) = log.processes.remove(&tid).filter(|_| self.main_has_ended) {
            log.add_leftover(tid, caller);
        }
    }

    fn deny(&self, what: String) {
        if let Some(Outcome::Traced { denied }) =
            self.context.shared.log().outcomes.get_mut(&self.context.launch.id)
            && !denied.contains(&what)
        {
            denied.push(what);
        }
    }
}
