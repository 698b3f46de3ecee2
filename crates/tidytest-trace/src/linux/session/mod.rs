//! The loop over the stops of one launch. Each launch has a thread of its own in the tracer.

mod calls;
mod leftovers;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use self::leftovers::{Entered, Exit};
use super::changes::Change;
use super::files::{PendingChanges, Who};
use super::history::PathCall;
use super::locks::Held;
use super::log::Shared;
use super::owner::Owner;
use super::refusal::Need;
use super::resolve::View;
use super::scheduler::{Scheduler, Stop};
use super::sockets::PendingSocket;
use super::steerer::Steerer;
use super::sys::{self, Event, Resume, Tid};
use super::tasks::{Context, Task};
use super::timeouts::Timeouts;
use super::{proc, vdso};
use crate::{Action, BlindSpot, Effect, Launch, Pause, Touch, Tracing};

/// How long to poll for the next stop before sleeping. Waking costs more than a call does, and a
/// test that makes one call is often about to make another.
const SPIN: Duration = Duration::from_micros(100);
/// How long a new task waits for its parent's report, which never comes if the parent is killed.
const ADOPTION_DELAY: Duration = Duration::from_millis(200);
/// With fewer tasks, a wait for any of them costs no more than a wait for one.
const MANY_TASKS: usize = 32;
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
    scheduler: Option<Scheduler<'s>>,
    steerer: Option<Steerer<'s>>,
    /// The tasks that the scheduler may hold at their next stop.
    pauses: HashMap<Tid, Pause>,
    /// The threads of tests that have yet to reach their start, and the thread that starts them.
    starting: BTreeSet<Tid>,
    harness_thread: Option<Tid>,
    /// Set if the launch was entered.
    entered: Option<&'s Entered<'s>>,
    /// How the launch's first program ended, once it has.
    exit: Option<Exit>,
}

/// Whether a new task must be told to report its exit, or not to, unlike its parent.
type ExitReport = Option<bool>;

/// Follows the seized process `root` and all that it starts, until none is left.
pub(super) fn run(shared: &Shared, launch: Launch, root: Tid, owner: Owner, is_entered: bool) {
    let launch = Arc::new(launch);
    let entered = if is_entered { Some(Entered::new(shared, launch.id)) } else { None };
    let mut session = Session {
        context: Context {
            shared,
            launch: launch.clone(),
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
        scheduler: launch.schedule.as_ref().map(|schedule| Scheduler::new(shared, schedule)),
        steerer: launch.steering.as_ref().map(|steering| Steerer::new(shared, steering)),
        pauses: HashMap::default(),
        starting: BTreeSet::new(),
        harness_thread: None,
        entered: entered.as_ref(),
        exit: None,
    };
    let Some(entered) = &entered else { return session.follow(|_| true) };
    session.follow(|session| session.exit.is_none());
    let exit = session.exit.unwrap_or_default();
    entered.set_traced(session.processes());
    std::thread::scope(|scope| {
        if entered.has_leftovers() {
            scope.spawn(|| entered.report(exit));
        } else {
            entered.report(exit);
        }
        session.follow(|session| {
            entered.set_traced(session.processes());
            true
        });
        entered.set_traced(std::iter::empty());
    });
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
    /// Handles each stop, and calls `after_each`, until that gives `false` or no task is left.
    fn follow(&mut self, mut after_each: impl FnMut(&Self) -> bool) {
        let mut spins = false;
        while let Ok(next) = self.next_event(spins) {
            if let Some((tid, event)) = next {
                spins = matches!(event, Event::CallEntry | Event::CallExit)
                    || self.scheduler.is_some()
                    || self.steerer.is_some();
                self.handle(tid, event);
            }
            if let Some(steerer) = &mut self.steerer {
                spins &= next.is_some();
                steerer.release_those_due();
            }
            match (&mut self.scheduler, next) {
                (Some(scheduler), Some(_)) => scheduler.advance(),
                (Some(scheduler), None) => spins = scheduler.idle(&self.tasks),
                (None, _) => {}
            }
            if !after_each(self) {
                return;
            }
        }
    }

    fn processes(&self) -> impl Iterator<Item = Tid> {
        self.tasks.values().map(|task| task.pid).chain(self.unannounced.keys().copied())
    }

    fn next_event(&mut self, spins: bool) -> std::io::Result<Option<(Tid, Event)>> {
        static HAS_SPARE_CORE: LazyLock<bool> = LazyLock::new(|| {
            std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1)
        });
        // Under a schedule the tests take turns, so giving way lets the only one that runs go on.
        let spins = spins && (*HAS_SPARE_CORE || self.scheduler.is_some());
        if spins {
            let (started, likely) = (Instant::now(), self.likely_tasks());
            while started.elapsed() < SPIN {
                let next = match &likely {
                    Some(tids) => tids.iter().find_map(|&tid| Some((tid, tid.poll()?))),
                    None => sys::wait(false)?,
                };
                if let Some(next) = next {
                    return Ok(Some(next));
                }
                std::thread::yield_now();
            }
        }
        // Nothing wakes a wait at a given time, so it polls while anything is due.
        let next = sys::wait(
            self.unannounced.is_empty()
                && self.timeouts.is_empty()
                && self.scheduler.is_none()
                && !self.steerer.as_ref().is_some_and(Steerer::is_holding),
        )?;
        if next.is_none() && !(spins && self.scheduler.is_some()) {
            std::thread::sleep(self.poll_interval());
        }
        if next.is_none() {
            self.adopt_orphans();
            self.timeouts.interrupt_those_due();
        }
        Ok(next)
    }

    /// The tasks from which the next event is likely to come under a schedule. A wait for any task
    /// looks at each, and thousands may be held.
    fn likely_tasks(&self) -> Option<Vec<Tid>> {
        match self.scheduler.as_ref()?.running_thread() {
            Some(running) => Some(vec![running]),
            None if self.tasks.len() < MANY_TASKS => None,
            None => {
                Some(self.starting.iter().take(2).chain(&self.harness_thread).copied().collect())
            }
        }
    }

    /// Tests that have slept for a while are looked at less often, so that other runs can use the time.
    fn poll_interval(&self) -> Duration {
        let of_steerer = || self.steerer.as_ref().map(Steerer::quiet_time);
        match self.scheduler.as_ref().map(Scheduler::quiet_time).or_else(of_steerer) {
            _ if !self.unannounced.is_empty() => SHORT_POLL,
            Some(quiet_time) => (quiet_time / 20).clamp(LONG_POLL, 5 * LONG_POLL),
            None => LONG_POLL,
        }
    }

    fn handle(&mut self, tid: Tid, event: Event) {
        if let Event::Dead { failed, signal, dumped_core } = event {
            if self.main.is_none_or(|main| main == tid) {
                self.exit = Some(Exit { failed, signal });
            }
            if let (Some(scheduler), Some(task)) = (&mut self.scheduler, self.tasks.get(&tid)) {
                scheduler.ended(task, failed);
            }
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
        if let (Event::Signal(libc::SIGTRAP), Some(scheduler)) = (event, &self.scheduler)
            && let Some(stop) = scheduler.breakpoint(&self.tasks[&tid])
        {
            return self.resume(tid, Resume::Continue, Some(stop));
        }
        if let (Event::Signal(libc::SIGTRAP), Some(steerer), Some(task)) =
            (event, &mut self.steerer, self.tasks.get_mut(&tid))
            && steerer.trap(task, &mut self.context)
        {
            return;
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
            if let Some(entered) = self.entered
                && self.tasks[&tid].pid == tid
            {
                entered.detach(tid);
            }
            self.dead(tid);
        }
        if let (Some(steerer), Some(task)) = (&mut self.steerer, self.tasks.get_mut(&tid)) {
            return steerer.stop(task, &mut self.context, event, resume);
        }
        if let (Event::Exec, Some(scheduler), Some(task)) =
            (event, &mut self.scheduler, self.tasks.get(&tid))
            && scheduler.holds_at_exec(task)
        {
            return;
        }
        let is_due = |pause: &&Pause| event != Event::CallEntry || **pause == Pause::Start;
        let pause =
            self.pauses.get(&tid).filter(is_due).copied().inspect(|_| _ = self.pauses.remove(&tid));
        self.resume(tid, resume, pause.map(|pause| Stop { pause, breakpoint: None }));
    }

    /// Lets the task go on, unless the scheduler holds it at `stop`.
    fn resume(&mut self, tid: Tid, resume: Resume, stop: Option<Stop>) {
        match (&mut self.scheduler, self.tasks.get_mut(&tid), stop) {
            (Some(scheduler), Some(task), Some(stop)) => {
                self.starting.remove(&tid);
                scheduler.stop(task, stop, resume, |task| {
                    Some(task.who(&mut self.context, &tid.registers()?).site)
                })
            }
            _ => tid.resume(resume),
        }
    }

    /// Records what happened to `path` through no call that names it.
    fn record_without_call(&self, view: View<'_>, path: PathBuf, action: Action, who: Who) {
        let change = Change::new(self.context.shared, view, path, action, Need::Presence);
        if change.is_recorded() {
            let touch = Touch { site: who.site, action, effect: Effect::Done };
            let histories = &mut self.context.shared.log().histories;
            let (began, existed) = (Some(histories.tick()), action == Action::Lock);
            histories.record(PathCall {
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
        // The new task has no descriptor yet that its parent lacks, and may tell someone to go on.
        if self.unstarted.is_empty() && self.context.shared.fuse.served_mounts(tid).is_empty() {
            self.context.shared.settle();
        }
        if let (Some(child), Some(parent)) = (tid.other_of_event(), self.tasks.get_mut(&tid)) {
            let task = parent.spawn(&mut self.context, child);
            self.steerer.iter_mut().for_each(|steerer| steerer.spawned(parent, &task));
            if self.scheduler.is_some() && parent.runs_test() && task.pid == child {
                self.pauses.insert(child, Pause::Spawn);
            }
            if self.scheduler.is_some() && task.runs_test() {
                self.starting.insert(child);
                self.harness_thread = Some(tid);
            }
            self.unstarted.insert(
                child,
                if task.reports_exit() != parent.reports_exit() {
                    Some(task.reports_exit())
                } else {
                    None
                },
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
        self.scheduler.iter_mut().for_each(|scheduler| scheduler.exec(&task));
        if self.steerer.is_some() || self.scheduler.is_some() && task.runs_own_code() {
            vdso::hide(pid);
        }
        if shared.fuse.served_mounts(pid).is_empty()
            && let Some(privilege) = task.denied_privilege()
        {
            self.deny(privilege);
        }
        self.add(task);
        if pid.registers().is_none() && proc::entry(pid, "exe").exists() {
            if shared.policy.is_strict {
                self.refuse_unseen(pid, BlindSpot::ForeignProgram);
                pid.kill();
            } else {
                shared.add_blind_spot(BlindSpot::ForeignProgram);
            }
        }
        Resume::Continue
    }

    fn dead(&mut self, tid: Tid) {
        // A call that was cut short may have done its work.
        self.record_pending(tid, None);
        self.timeouts.forget(tid);
        self.context.shared.sleepers.remove(tid);
        self.unannounced.remove(&tid);
        self.unstarted.remove(&tid);
        self.starting.remove(&tid);
        self.steerer.iter_mut().for_each(|steerer| steerer.ended(tid));
        if let Some(task) = self.tasks.remove(&tid) {
            task.ended(self.tasks.values());
            self.pauses.remove(&tid);
        }
        let mut log = self.context.shared.log();
        self.main_has_ended |= self.main == Some(tid);
        // It may have been reported as left behind, and killed for that.
        if let Some(caller) = log.processes.remove(&tid)
            && self.main_has_ended
        {
            log.add_leftover(tid, caller);
        }
    }

    fn deny(&self, what: String) {
        if let Some(Tracing::Traced { denied }) =
            self.context.shared.log().outcomes.get_mut(&self.context.launch.id)
            && !denied.contains(&what)
        {
            denied.push(what);
        }
    }
}
