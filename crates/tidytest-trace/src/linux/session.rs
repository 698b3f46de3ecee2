//! The loop over the stops of one launch. Each launch has a thread of its own in the tracer.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::calls::{self, Call};
use super::files::{self, Decision, PendingChanges};
use super::log::Shared;
use super::owner::Owner;
use super::proc;
use super::resolve::{Unresolved, View};
use super::sockets::{self, PendingSocket};
use super::sys::{self, Event, Resume, Tid};
use super::tasks::{Context, Task};
use crate::{Launch, Outcome};

/// How long to poll for the next stop before sleeping. Waking costs more than a call does, and a
/// test that makes one call is often about to make another.
const SPIN: Duration = Duration::from_micros(100);
/// How long a new task waits for its parent's report, which never comes if the parent is killed.
const ADOPTION_DELAY: Duration = Duration::from_millis(200);

enum Pending {
    Files(PendingChanges),
    Socket(PendingSocket),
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
    view_may_differ: bool,
}

/// Whether a new task must be told to report its exit, or not to, unlike its parent.
type ExitReport = Option<bool>;

/// Follows the seized process `root` and all that it starts, until none is left.
pub(super) fn run(shared: &Shared, launch: Launch, root: Tid, owner: Owner) {
    let mut session = Session {
        context: Context { shared, launch: Arc::new(launch), buffers: None },
        main: None,
        main_has_ended: false,
        tasks: [(root, Task::root(root, owner))].into_iter().collect(),
        unstarted: HashMap::default(),
        unannounced: HashMap::default(),
        pending: HashMap::default(),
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

impl Session<'_> {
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
        let next = sys::wait(self.unannounced.is_empty())?;
        if next.is_none() {
            self.adopt_orphans();
        }
        Ok(next)
    }

    fn handle(&mut self, tid: Tid, event: Event) {
        if event == Event::Dead {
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
            // A traced process's pidfd says that it has ended before its parent can wait for it,
            // and some versions of tokio panic at that. So it ends untraced.
            Event::Exiting if self.tasks[&tid].pid == tid => Resume::Detach,
            Event::Exiting => {
                self.tasks[&tid].exiting();
                Resume::Continue
            }
            Event::Signal(signal) => {
                tid.restart_interrupted_call();
                Resume::WithSignal(signal)
            }
            Event::GroupStop => Resume::Listen,
            Event::Started | Event::Dead => Resume::Continue,
        };
        if let Resume::Detach = resume {
            self.dead(tid);
        }
        tid.resume(resume);
    }

    fn call_entry(&mut self, tid: Tid) -> Resume {
        let shared = self.context.shared;
        let (Some(registers), Some(task)) = (tid.registers(), self.tasks.get_mut(&tid)) else {
            return Resume::Continue;
        };
        if shared.log().is_finished {
            return Resume::Continue;
        }
        let view = View { tid, pid: task.pid, may_differ: self.view_may_differ };
        let caller = || task.caller(&mut self.context, Some(&registers));
        let decision = match calls::decode(registers.call(), registers.args()) {
            Some(Call::File(call)) => files::changes(shared, view, call)
                .map(|changes| files::decide(shared, view, changes, caller).map(Pending::Files)),
            Some(Call::Socket(call)) => sockets::decide(shared, view, call, caller)
                .map(|decision| decision.map(Pending::Socket)),
            Some(Call::Ptrace { trace_me }) => {
                self.deny("ptrace".to_owned());
                // Its parent would wait for ever for a stop that only the tracer gets.
                return if trace_me { Resume::Detach } else { Resume::Continue };
            }
            Some(Call::ChangeView) => {
                self.view_may_differ = true;
                Ok(Decision::Proceed)
            }
            Some(Call::Unseen(reason)) => Err(Unresolved::Unseen(reason)),
            None => Ok(Decision::Proceed),
        };
        match decision {
            Ok(Decision::Proceed) | Err(Unresolved::NoPath) => {}
            Ok(Decision::Fail(errno)) => tid.fail_call(registers, errno),
            Ok(Decision::AwaitResult(pending)) => {
                self.pending.insert(tid, pending);
                return Resume::UntilCallExit;
            }
            Err(Unresolved::Unseen(reason)) => {
                shared.log().trace.blind_spots.insert(reason.to_owned());
            }
        }
        Resume::Continue
    }

    fn call_exit(&mut self, tid: Tid) -> Resume {
        if let Some(registers) = tid.registers() {
            self.record_pending(tid, (registers.result() < 0).then(|| -registers.result() as i32));
        }
        Resume::Continue
    }

    fn record_pending(&mut self, tid: Tid, errno: Option<i32>) {
        let (Some(pending), Some(task)) = (self.pending.remove(&tid), self.tasks.get(&tid)) else {
            return;
        };
        let view = View { tid, pid: task.pid, may_differ: self.view_may_differ };
        let mut log = self.context.shared.log();
        match pending {
            Pending::Files(changes) => changes.record(&mut log, errno),
            Pending::Socket(call) => call.record(&mut log, view, errno),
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

    fn add(&mut self, mut task: Task) {
        let tid = task.tid;
        if task.pid == tid {
            let caller = task.caller(&mut self.context, None);
            self.context.shared.log().processes.insert(tid, caller);
        }
        self.tasks.insert(tid, task);
        if let Some((event, _)) = self.unannounced.remove(&tid) {
            self.handle(tid, event);
        }
    }

    fn adopt_orphans(&mut self) {
        std::thread::sleep(Duration::from_micros(20));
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
        if former != pid {
            pid.report_exit(true);
        }
        let shared = self.context.shared;
        if *self.main.get_or_insert(pid) != pid && self.context.launch.only_names_doctests {
            shared.log().started_by_rustdoc.insert(pid, task.owner);
            return Resume::Detach;
        }
        task.exec(&self.context);
        if let Some(privilege) = task.denied_privilege() {
            self.deny(privilege);
        }
        if pid.registers().is_none() && proc::entry(pid, "exe").exists() {
            shared.log().trace.blind_spots.insert("a test ran a 32-bit program".to_owned());
        }
        self.add(task);
        Resume::Continue
    }

    fn dead(&mut self, tid: Tid) {
        // A call that was cut short may have done its work.
        self.record_pending(tid, None);
        self.unannounced.remove(&tid);
        self.unstarted.remove(&tid);
        if let Some(task) = self.tasks.remove(&tid) {
            task.ended();
        }
        let mut log = self.context.shared.log();
        self.main_has_ended |= self.main == Some(tid);
        // It may have been reported as left behind, and killed for that.
        if let Some(caller) = log.processes.remove(&tid).filter(|_| self.main_has_ended) {
            log.trace.processes.insert(tid.0, caller);
        }
    }

    fn deny(&self, what: String) {
        self.context.shared.log().outcomes.insert(self.context.launch.id, Outcome::Denied(what));
    }
}
