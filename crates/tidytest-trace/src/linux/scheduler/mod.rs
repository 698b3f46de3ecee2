//! Carries out a [`Schedule`]: it holds each test at its pauses, and lets one go on at a time.
//!
//! Nothing runs until every test has reached its start. From then on one test is *running*, and the
//! others are *paused* or *asleep*. The paused test with the lowest turn goes on when the running one:
//!
//! - reaches its next pause, or ends;
//! - is found asleep behind a lock or a long wait. It is then watched, and takes the lead again when it
//!   wakes, so that the order stays the same from one run to the next;
//! - stays awake for its whole slice of time, since it may be polling for a paused test.
//!
//! A serial schedule has only the first of these.

mod children;
mod readings;
mod workers;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use self::children::Children;
use self::readings::Readings;
use self::workers::Waiting;
use super::breakpoints::Breakpoints;
use super::hang::DeadlockWatch;
use super::log::Shared;
use super::proc;
use super::sleep::{self, Sleep};
use super::sys::{Resume, Tid};
use super::tasks::Task;
use crate::{Changed, Pause, Schedule, ShortPauses, Site, Step};

/// A test pauses at no more calls and variables than this, since a loop may make millions.
const MOST_REPEATED_PAUSES: usize = 200;
/// The same for readings of the clock and of files, of which only the first few tell anything.
const MOST_READING_PAUSES: usize = 4;
/// How long a test that stays awake keeps the others waiting. It may be polling for one of them, so
/// the time is halved whenever it runs out.
const FIRST_SLICE: Duration = Duration::from_secs(1);
const SHORTEST_SLICE: Duration = Duration::from_millis(20);
/// How long to wait for a test that has not started, and may not exist.
const MISSING_TEST: Duration = Duration::from_secs(2);
/// How long a test that waits for any child keeps its turn. It may be about to get another test's.
const CHILD_END: Duration = Duration::from_millis(200);
/// A lock wakes those who have waited longest, so only this many sleepers are looked at.
const WATCHED_SLEEPERS: usize = 4;

pub(super) struct Scheduler<'s> {
    shared: &'s Shared,
    schedule: &'s Schedule,
    tests: Vec<Test>,
    unstarted: HashMap<&'s str, usize>,
    /// The index of each test that has started, by the id of its `TestThread`.
    started: HashMap<u64, usize>,
    process: Option<Tid>,
    breakpoints: Option<Breakpoints<'s>>,
    /// The paused tests, with the turn of each one's next step.
    paused: BinaryHeap<Reverse<(u32, usize)>>,
    running: Option<(usize, Instant)>,
    asleep: VecDeque<usize>,
    slice: Duration,
    last_progress: Instant,
    /// Whether the running test was asleep at the last look, with no event since.
    seems_asleep: bool,
    deadlock: DeadlockWatch,
    statics: u64,
    workers: Vec<Waiting>,
    children: Children,
    pub(super) readings: Readings,
}

#[derive(Default)]
struct Test {
    thread: Option<Tid>,
    /// Its steps, as indexes into the trace's.
    steps: Vec<usize>,
    seen_lines: HashSet<u64>,
    repeated_pauses: usize,
    reading_pauses: usize,
    paused_at: Option<Instant>,
    /// Whether it pauses no more, and whether its workers do not.
    is_free: bool,
    has_free_workers: bool,
    first_step: Option<Instant>,
    pause: Option<Stop>,
    next_site: Option<Site>,
    /// Its stopped thread, and any stopped child.
    held: Vec<(Tid, Resume)>,
    /// The step that began with each file open, by the file's inode.
    opened: HashMap<u64, usize>,
}

/// A stop at which a test may pause.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub(super) pause: Pause,
    pub(super) breakpoint: Option<u64>,
}

impl<'s> Scheduler<'s> {
    pub(super) fn new(shared: &'s Shared, schedule: &'s Schedule) -> Self {
        Self {
            shared,
            schedule,
            tests: schedule.tests.iter().map(|_| Test::default()).collect(),
            unstarted: schedule.tests.iter().map(|turns| turns.test.as_str()).zip(0..).collect(),
            started: HashMap::default(),
            process: None,
            breakpoints: None,
            paused: BinaryHeap::new(),
            running: None,
            asleep: VecDeque::new(),
            slice: FIRST_SLICE,
            last_progress: Instant::now(),
            seems_asleep: false,
            deadlock: DeadlockWatch::default(),
            statics: 0,
            workers: Vec::new(),
            children: Children::default(),
            readings: Readings::default(),
        }
    }

    /// The stop, if the trap of `task` is at a breakpoint.
    pub(super) fn breakpoint(&self, task: &Task) -> Option<Stop> {
        let (address, pause) = self.breakpoints.as_ref()?.hit(task.tid)?;
        Some(Stop { pause, breakpoint: Some(address) })
    }

    /// Whether `task` is a thread that can pause.
    pub(super) fn may_pause(&self, task: &Task) -> bool {
        task.runs_test() || self.schedule.pauses_workers && task.is_worker()
    }

    /// Holds the stopped `task` if its test is to pause here, and otherwise lets it go on.
    pub(super) fn stop(
        &mut self,
        task: &mut Task,
        stop: Stop,
        resume: Resume,
        site: impl FnOnce(&mut Task) -> Option<Site>,
    ) {
        if stop.pause == Pause::Start {
            self.start(task);
        } else if stop.pause == Pause::Spawn
            && let Some(index) = self.test_of(task)
        {
            self.children.new.insert(task.tid, index);
        }
        let is_worker = task.is_worker() && self.schedule.pauses_workers;
        let pauses = |&index: &usize| {
            let test = &self.tests[index];
            let is_its_thread = |own| own == task.tid || stop.pause == Pause::Spawn;
            let waits = is_worker && !test.has_free_workers && stop.pause != Pause::Panic;
            test.thread.is_some_and(|own| is_its_thread(own) || waits) && test.pauses_at(stop)
        };
        let Some(index) = self.test_of(task).filter(pauses) else {
            if let (Some(breakpoints), Some(address)) = (&mut self.breakpoints, stop.breakpoint) {
                breakpoints.lift(task.pid, address);
            }
            return task.tid.resume(resume);
        };
        let site =
            if self.schedule.has_sites && stop.pause != Pause::Start { site(task) } else { None };
        if is_worker {
            let (tid, since) = (task.tid, Instant::now());
            self.workers.push(Waiting {
                test: index,
                tid,
                stop,
                resume,
                site,
                since,
                seems_alone: false,
            });
        } else {
            self.tests[index].count_pause(stop);
            self.pause(index, task.tid, stop, resume, site);
        }
    }

    /// Pauses the test with this `index`, whose thread `tid` is at `stop`.
    fn pause(&mut self, index: usize, tid: Tid, stop: Stop, resume: Resume, site: Option<Site>) {
        self.tests[index].held.push((tid, resume));
        if self.tests[index].pause.is_some() {
            return;
        } else if stop.pause == Pause::Clock {
            self.readings.pause(tid);
        }
        self.end_step(index, Some((stop.pause, site)));
        let (test, turns) = (&mut self.tests[index], &self.schedule.tests[index].turns);
        if stop.pause == Pause::Open
            && let Some(Ok(file)) = tid
                .registers()
                .map(|now| proc::entry(tid, &format!("fd/{}", now.result())).metadata())
        {
            test.opened.insert(file.ino(), test.steps.len());
        }
        (test.pause, test.paused_at) = (Some(stop), Some(Instant::now()));
        test.next_site = site;
        self.paused.push(Reverse((
            turns.get(test.steps.len()).or(turns.last()).copied().unwrap_or(0),
            index,
        )));
    }

    /// Notes which step had open the program or the script that `task` has just started.
    pub(super) fn exec(&mut self, task: &Task) {
        let Some(test) = self.test_of(task).map(|index| &self.tests[index]) else { return };
        let scripts = proc::words(task.tid, "cmdline").into_iter().skip(1).take(2);
        let files = scripts.map(|word| Path::new("cwd").join(word)).chain(["exe".into()]);
        for file in files.filter_map(|file| proc::entry(task.tid, "").join(file).metadata().ok()) {
            if let Some(&step) = test.opened.get(&file.ino()).and_then(|&nth| test.steps.get(nth)) {
                self.edit(step, |step| step.holds_program = true);
            }
        }
    }

    /// Whether `task`, which has just started a program, is held there for now.
    pub(super) fn holds_at_exec(&mut self, task: &Task) -> bool {
        self.test_of(task).is_some_and(|index| self.hold_child(task.tid, index))
    }

    pub(super) fn ended(&mut self, task: &Task, failed: bool) {
        self.children.leading.retain(|(tid, _)| *tid != task.tid);
        if let Some(index) =
            self.test_of(task).filter(|&index| self.tests[index].thread == Some(task.tid))
        {
            self.tests[index].thread = None;
            self.end_step(index, None);
            // The whole process is dying, and the last step must stay the one that caused it.
            if failed {
                self.paused.clear();
            }
        }
    }

    /// How long no test has taken a step.
    pub(super) fn quiet_time(&self) -> Duration {
        self.last_progress.elapsed()
    }

    /// The thread of the test that has the turn.
    pub(super) fn running_thread(&self) -> Option<Tid> {
        self.tests[self.running?.0].thread
    }

    /// Called after each event.
    pub(super) fn advance(&mut self) {
        self.seems_asleep = false;
        self.deadlock.reset();
        self.release_children();
        self.release_next();
    }

    /// Called when there is no event. It tells whether one is likely to come at once.
    pub(super) fn idle(&mut self, tasks: &HashMap<Tid, Task>) -> bool {
        if !self.started.is_empty() && self.last_progress.elapsed() > MISSING_TEST {
            self.unstarted.clear();
        }
        self.look_at_workers(tasks);
        self.release_children();
        self.free_those_paused_too_long();
        if let Some((index, since)) = self.running
            && !self.schedule.is_serial
            && !self.paused.is_empty()
        {
            let mut own = tasks.values().filter(|task| self.test_of(task) == Some(index));
            let is_asleep = self.sleep(index) >= Sleep::Long
                && !(since.elapsed() < CHILD_END && self.waits_for_any_child(index))
                && self.workers.iter().all(|worker| worker.test != index)
                && own.all(|task| sleep::of(task.tid) >= Sleep::Long);
            // Twice, since a thread that has just stopped for the tracer looks the same.
            if is_asleep && self.seems_asleep {
                log::debug!("{} is asleep, so the next test goes on", self.name(index));
                self.asleep.push_back(index);
                self.running = None;
            } else if since.elapsed() > self.slice {
                log::debug!("{} has used its slice, so the next test goes on", self.name(index));
                self.slice = SHORTEST_SLICE.max(self.slice / 2);
                self.running = None;
            }
            self.seems_asleep = is_asleep && self.running.is_some();
        } else if self.running.is_some() || self.paused.is_empty() {
            self.kill_if_deadlocked(tasks);
        }
        self.release_next();
        self.last_progress.elapsed() < Duration::from_millis(2)
    }

    fn free_those_paused_too_long(&mut self) {
        let Some(ShortPauses { spared, at_spawn, elsewhere }) = self.schedule.short_pauses else {
            return;
        };
        for (index, test) in self.tests.iter_mut().enumerate() {
            let is_at_spawn = test.pause.is_some_and(|stop| stop.pause == Pause::Spawn);
            let longest = if is_at_spawn { at_spawn } else { elsewhere };
            let is_late = test.paused_at.is_some_and(|since| since.elapsed() > longest);
            if index != spared && is_late && !test.steps.is_empty() && test.pause.take().is_some() {
                test.is_free = true;
                self.paused.retain(|Reverse((_, paused))| *paused != index);
                test.held.drain(..).for_each(|(tid, resume)| tid.resume(resume));
            }
        }
    }

    fn start(&mut self, task: &Task) {
        let (Some(test), Some(harness)) = (&task.owner.test, &task.owner.harness) else { return };
        let Some(index) = test.name.get().and_then(|name| self.unstarted.remove(name.as_deref()?))
        else {
            return;
        };
        self.started.insert(test.id, index);
        self.tests[index].thread = Some(task.tid);
        if self.process.replace(task.pid).is_none() {
            self.breakpoints = Breakpoints::set(task.pid, &harness.elf, &self.schedule.points);
            let is_whole = self.breakpoints.as_ref().is_some_and(Breakpoints::are_all_set);
            self.shared.log().trace.forced.lacks_breakpoints = !is_whole;
            self.statics = self.breakpoints.as_ref().map_or(0, Breakpoints::statics);
        }
    }

    fn release_next(&mut self) {
        if self.running.is_some() || !self.unstarted.is_empty() {
            return;
        }
        // One that a lock has just let in must reach its next pause first.
        let mut sleepers = self.asleep.iter().take(WATCHED_SLEEPERS);
        if let Some(woken) = sleepers.position(|&index| self.sleep(index) == Sleep::Awake) {
            self.running = self.asleep.remove(woken).map(|index| (index, Instant::now()));
            return;
        }
        let Some(&Reverse((_, index))) = self.paused.peek() else { return };
        if self.children_lead(index) {
            return;
        }
        let test = &mut self.tests[index];
        let delay = self.schedule.tests[index].delays.get(test.steps.len());
        let began = test.first_step.get_or_insert_with(Instant::now).elapsed();
        if delay.is_some_and(|&delay| began < delay) {
            return;
        }
        let Some(stop) = test.pause.take() else { return };
        self.paused.pop();
        let changed = if stop.pause == Pause::WriteVariable {
            Changed::ProcessState
        } else {
            Changed::Nothing
        };
        let step = Step {
            test: index,
            from: stop.pause,
            point: stop
                .breakpoint
                .zip(self.breakpoints.as_ref())
                .map(|(address, all)| address - all.bias),
            began,
            changed,
            holds_program: false,
            site: test.next_site,
        };
        if let (Some(breakpoints), Some(process)) = (&mut self.breakpoints, self.process) {
            // A test pauses at each line once, so it needs no trap at one that it has passed. But a
            // test that wakes by itself must find every trap in place.
            let is_alone = self.asleep.is_empty() && self.slice == FIRST_SLICE;
            breakpoints.put_back(|address| is_alone && test.seen_lines.contains(&address));
            if let Some(address) = stop.breakpoint {
                breakpoints.lift(process, address);
            }
        }
        // A test that the end of its process has killed takes no step, and must not get the blame.
        let goes_on =
            |&(tid, resume): &(Tid, Resume)| tid.try_resume(self.readings.go_on(tid, resume));
        if test.held.drain(..).filter(goes_on).count() == 0 {
            return;
        }
        log::debug!("{} goes on from {:?}", self.schedule.tests[index].test, stop.pause);
        let steps = &mut self.shared.log().trace.forced.steps;
        test.steps.push(steps.len());
        steps.push(step);
        self.last_progress = Instant::now();
        self.running = test.thread.map(|_| (index, self.last_progress));
    }

    /// Closes the current step of a test that has reached `next`, or has ended.
    fn end_step(&mut self, index: usize, next: Option<(Pause, Option<Site>)>) {
        self.running.take_if(|(running, _)| *running == index);
        self.asleep.retain(|&asleep| asleep != index);
        self.last_progress = Instant::now();
        let Some(&step) = self.tests[index].steps.last() else { return };
        let statics = self.breakpoints.as_ref().map(Breakpoints::statics);
        if statics.is_some_and(|now| std::mem::replace(&mut self.statics, now) != now) {
            self.edit(step, |step| step.changed = Changed::ProcessState);
        }
        if let Some((
            pause @ (Pause::ChangeDir | Pause::Open | Pause::Call | Pause::Spawn | Pause::Clock),
            site,
        )) = next
        {
            let changed =
                if pause == Pause::ChangeDir { Changed::ProcessState } else { Changed::Path };
            self.edit(step, |step| (step.changed, step.site) = (step.changed.max(changed), site));
        }
    }

    fn kill_if_deadlocked(&mut self, tasks: &HashMap<Tid, Task>) {
        let Some(process) = self.process else { return };
        let is_under_way = |test: &Test| test.thread.is_some() && test.pause.is_none();
        let is_paused = |task: &Task| {
            let index = task.owner.test.as_ref().and_then(|test| self.started.get(&test.id));
            index.is_some_and(|&index| self.tests[index].pause.is_some())
        };
        // The main thread only waits for the tests.
        let mut others = tasks
            .values()
            .filter(|task| task.pid == process && task.tid != process && !is_paused(task));
        let is_locked = || {
            self.tests.iter().any(is_under_way)
                && others.all(|task| sleep::of(task.tid) == Sleep::Locked)
        };
        if self.deadlock.is_deadlocked(Instant::now(), self.last_progress, is_locked) {
            log::debug!("the tests are deadlocked, so their process is killed");
            self.shared.log().trace.forced.deadlocked =
                (0..self.tests.len()).filter(|&index| is_under_way(&self.tests[index])).collect();
            self.process = None;
            // It is still traced, so its id is still its own.
            if tasks.contains_key(&process) {
                process.kill();
            }
        }
    }

    fn test_of(&self, task: &Task) -> Option<usize> {
        self.started.get(&task.owner.test.as_ref()?.id).copied()
    }

    fn name(&self, index: usize) -> &str {
        &self.schedule.tests[index].test
    }

    fn waits_for_any_child(&self, index: usize) -> bool {
        let call = self.tests[index].thread.and_then(proc::current_call);
        call.is_some_and(|(call, args)| call == libc::SYS_wait4 && args[0] as i32 <= 0)
    }

    fn sleep(&self, index: usize) -> Sleep {
        self.tests[index].thread.map_or(Sleep::Long, sleep::of)
    }

    fn edit(&self, step: usize, edit: impl FnOnce(&mut Step)) {
        self.shared.log().trace.forced.steps.get_mut(step).map_or((), edit)
    }
}

impl Test {
    fn pauses_at(&self, stop: Stop) -> bool {
        match (stop.pause, stop.breakpoint) {
            _ if self.is_free => false,
            (Pause::Line, Some(address)) => !self.seen_lines.contains(&address),
            (Pause::Panic, _) => true,
            (Pause::Clock | Pause::Read, _) => self.reading_pauses < MOST_READING_PAUSES,
            _ => self.repeated_pauses < MOST_REPEATED_PAUSES,
        }
    }

    fn count_pause(&mut self, stop: Stop) {
        match (stop.pause, stop.breakpoint) {
            (Pause::Line, Some(address)) => drop(self.seen_lines.insert(address)),
            (Pause::Clock | Pause::Read, _) => self.reading_pauses += 1,
            _ => self.repeated_pauses += 1,
        }
    }
}
