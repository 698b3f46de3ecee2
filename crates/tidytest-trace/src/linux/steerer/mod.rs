//! Carries out a [`Steering`]. It names each thread of a test, records its points, and holds it at one.
//!
//! | module | job |
//! | --- | --- |
//! | `moments`, `lines` | the calls and the breakpoints that are points |
//! | `holds` | the threads that wait |
//! | `listings` | the order of a directory's entries |
//!
//! A thread that is *watched* stops at every call. That is slow, so only a survey watches all of a
//! test's threads, and none is watched for long.

mod holds;
mod lines;
mod listings;
mod moments;

use std::hash::BuildHasher;
use std::time::{Duration, Instant, UNIX_EPOCH};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use self::holds::Holds;
use super::breakpoints::Breakpoints;
use super::elf::DOCTEST_NAME;
use super::log::Shared;
use super::sys::{Event, Registers, Resume, Tid};
use super::tasks::{Context, Task};
use super::{proc, sleep};
use crate::{Hold, Moment, Point, Steering, Visit};

/// How often one thread stops while it is watched, and all the threads of a survey's test.
const MOST_THREAD_STOPS: u32 = 4_000;
const MOST_TEST_STOPS: u32 = 20_000;
/// The same for a program that is not the tests' own, and how many of its writes and sleeps are points.
const MOST_CHILD_STOPS: u32 = 600;
const MOST_CHILD_POINTS: usize = 3;
/// The most points that are recorded for one test.
const MOST_VISITS: usize = 2_000;
/// The most bytes that the kernel gives for one draw.
const LARGEST_DRAW: u64 = (1 << 25) - 1;
/// The kernel lists these in an order of its own on every machine.
const KERNEL_DIRS: [&str; 3] = ["/proc", "/sys", "/dev"];
const SECOND: Duration = Duration::from_secs(1);

pub(super) struct Steerer<'s> {
    shared: &'s Shared,
    steering: &'s Steering,
    tests: Vec<Test<'s>>,
    threads: HashMap<Tid, Thread>,
    /// The threads that libtest has started, and that have yet to take their test's name.
    unnamed: HashSet<Tid>,
    holds: Holds,
    breakpoints: Option<Breakpoints<'s>>,
    /// The threads that are stepping over a breakpoint, each with its address.
    stepping: HashMap<Tid, u64>,
    /// How often each line has been stepped over.
    steps_over: HashMap<u64, u32>,
    /// How many tests have yet to come to their hold at each line.
    unreached_lines: HashMap<u64, u32>,
    last_event: Instant,
}

struct Test<'s> {
    name: String,
    started: Instant,
    /// Its hold, until it comes there.
    hold: Option<&'s Hold>,
    /// The index of each point among its visits.
    visits: HashMap<Point, usize>,
    stops: u32,
}

#[derive(Default)]
struct Thread {
    test: usize,
    path: Vec<u32>,
    children: u32,
    draws: u64,
    stops: u32,
    has_started: bool,
    /// The call that it is in: its number, its first arguments, and since when.
    call: Option<(i64, [u64; 2], Instant)>,
    slept: Duration,
    /// The number of each place that it has come to at each moment, where places are numbered.
    places: HashMap<Moment, HashMap<u64, u64>>,
}

impl<'s> Steerer<'s> {
    pub(super) fn new(shared: &'s Shared, steering: &'s Steering) -> Self {
        let mut unreached_lines = HashMap::default();
        for hold in steering.holds.values().filter(|hold| hold.point.moment.is_at_line()) {
            *unreached_lines.entry(hold.point.place).or_default() += 1;
        }
        Self {
            shared,
            steering,
            tests: Vec::new(),
            threads: HashMap::default(),
            unnamed: HashSet::default(),
            holds: Holds::default(),
            breakpoints: None,
            stepping: HashMap::default(),
            steps_over: HashMap::default(),
            unreached_lines,
            last_event: Instant::now(),
        }
    }

    pub(super) fn is_holding(&self) -> bool {
        !self.holds.is_empty()
    }

    /// How long no thread has stopped.
    pub(super) fn quiet_time(&self) -> Duration {
        self.last_event.elapsed()
    }

    /// Gives `child` its place in the tree of `parent`.
    pub(super) fn spawned(&mut self, parent: &Task, child: &Task) {
        if let Some(own) = self.threads.get_mut(&parent.tid) {
            let path = [&own.path[..], &[own.children]].concat();
            own.children += 1;
            let thread = Thread { test: own.test, path, ..Thread::default() };
            if thread.path == [0] && child.pid == parent.pid {
                self.reset_breakpoints();
            }
            self.threads.insert(child.tid, thread);
        } else if let Some(harness) = &parent.owner.harness
            && (harness.pid, harness.pid) == (parent.tid, child.pid)
            && harness.elf.is_libtest()
            // Merged doctests each run in a process of their own.
            && !harness.program.ends_with(DOCTEST_NAME)
        {
            self.unnamed.insert(child.tid);
        }
    }

    pub(super) fn ended(&mut self, tid: Tid) {
        self.threads.remove(&tid);
        self.unnamed.remove(&tid);
        self.stepping.remove(&tid);
        self.holds.forget(tid);
    }

    /// Lets `task` go on from `event`, unless it is to be held there.
    pub(super) fn stop(
        &mut self,
        task: &mut Task,
        context: &mut Context<'_>,
        event: Event,
        resume: Resume,
    ) {
        self.last_event = Instant::now();
        self.end_step(task);
        let mut may_end_early = true;
        let length = if let Some(name) = self.starting_test(task, context, event) {
            may_end_early = false;
            self.start(task, name)
        } else if !self.threads.contains_key(&task.tid) {
            None
        } else if event == Event::CallEntry {
            self.filtered_call(task, context);
            None
        } else if event == Event::CallExit {
            self.watched_call(task).and_then(|moment| {
                may_end_early = !matches!(moment, Moment::Clock | Moment::WallClock);
                self.visit_by_stack(task, context, moment)
            })
        } else {
            self.point_of_event(task, event).and_then(|point| self.visit(task, context, point))
        };
        let resume = self.watched(task, resume);
        match length {
            Some(length) => self.holds.add(task.tid, resume, length, may_end_early),
            None => task.tid.resume(resume),
        }
    }

    pub(super) fn release_those_due(&mut self) {
        let threads = &self.threads;
        self.holds.release_those_due(|held| {
            let test = threads.get(&held).map(|thread| thread.test);
            let mut own = threads.iter().filter(|(_, thread)| Some(thread.test) == test);
            own.all(|(&tid, _)| tid == held || sleep::is_endless(tid))
        });
    }

    /// The name of the test that `task` starts to run at `event`.
    fn starting_test(
        &mut self,
        task: &Task,
        context: &Context<'_>,
        event: Event,
    ) -> Option<String> {
        let starts = match event {
            Event::Exec => task.runs_doctest() && !self.threads.contains_key(&task.tid),
            Event::CallEntry => {
                self.unnamed.contains(&task.tid)
                    && task.tid.registers()?.call() == libc::SYS_prctl
                    && self.unnamed.remove(&task.tid)
            }
            _ => false,
        };
        let by_thread = || task.owner.test.as_ref()?.name.get()?.clone();
        if starts { context.launch.test.clone().or_else(by_thread) } else { None }
    }

    /// Starts a test, and gives the time that it must first wait for its part of the second.
    fn start(&mut self, task: &Task, name: String) -> Option<Duration> {
        self.set_breakpoints(task);
        let hold = self.steering.holds.get(&name);
        let wait = hold.and_then(|hold| hold.start_within.as_ref()).and_then(|part| {
            let now = Duration::from_nanos(UNIX_EPOCH.elapsed().ok()?.subsec_nanos().into());
            let now = if now < part.start { now + SECOND } else { now };
            if now >= part.end { Some(part.start + SECOND - now) } else { None }
        });
        self.shared.log().trace.steered.tests.insert(name.clone(), Default::default());
        let thread = Thread { test: self.tests.len(), has_started: true, ..Thread::default() };
        self.threads.insert(task.tid, thread);
        let started = Instant::now() + wait.unwrap_or_default();
        self.tests.push(Test { name, started, hold, visits: HashMap::default(), stops: 0 });
        wait
    }

    fn point_of_event(&mut self, task: &Task, event: Event) -> Option<Point> {
        let thread = self.threads.get_mut(&task.tid)?;
        let is_first = !std::mem::replace(&mut thread.has_started, true);
        let (moment, place) = match event {
            Event::Exec => (Moment::ProcessStart, 0),
            _ if !task.runs_own_code() => return None,
            Event::Started if is_first && task.tid != task.pid => (Moment::ThreadStart, 0),
            Event::Spawned => (Moment::Spawn, thread.children.into()),
            _ => return None,
        };
        Some(Point { thread: thread.path.clone(), moment, place })
    }

    fn filtered_call(&mut self, task: &mut Task, context: &mut Context<'_>) -> Option<()> {
        let registers = task.tid.registers()?;
        let [first, second, ..] = registers.args();
        match registers.call() {
            libc::SYS_getrandom => self.draw(task, context, registers),
            libc::SYS_getdents64 if self.steering.records || self.steering.listing.is_some() => {
                let call = (libc::SYS_getdents64, [first, second], Instant::now());
                self.threads.get_mut(&task.tid).map(|thread| thread.call = Some(call))
            }
            _ => None,
        }
    }

    /// Gives the moment before the call that `task` enters, or after the one that it leaves.
    fn watched_call(&mut self, task: &Task) -> Option<Moment> {
        let thread = self.threads.get_mut(&task.tid)?;
        let test = &mut self.tests[thread.test];
        (thread.stops, test.stops) = (thread.stops + 1, test.stops + 1);
        if let Some((call, [first, second, ..])) = task.tid.entered_call() {
            thread.call = Some((call, [first, second], Instant::now()));
            let is_worker = !thread.path.is_empty() && task.tid != task.pid && task.runs_own_code();
            return if is_worker { moments::before(task.tid, call, first) } else { None };
        }
        let ((call, args, since), result) = (thread.call.take()?, task.tid.registers()?.result());
        if result == -i64::from(libc::ENOENT) && !task.runs_own_code() {
            // The loader looks in vain in hundreds of places before a program starts.
            thread.stops = thread.stops.saturating_sub(2);
        } else if call == libc::SYS_getdents64 {
            return self.list(task.tid, args, usize::try_from(result).ok()?);
        }
        let moment = moments::after(call, args, result)?;
        if moment == Moment::Sleep {
            thread.slept += since.elapsed();
            let mut log = self.shared.log();
            let course = log.trace.steered.tests.get_mut(&test.name)?;
            course.slept = course.slept.max(thread.slept);
        }
        Some(moment)
    }

    /// Answers a call of `getrandom` with seeded bytes.
    fn draw(
        &mut self,
        task: &mut Task,
        context: &mut Context<'_>,
        registers: Registers,
    ) -> Option<()> {
        let [buffer, length, flags, ..] = registers.args();
        // The first only asks whether the call exists. With the second, glibc's allocator guards its lists.
        if length == 0 || (length, flags as u32) == (8, libc::GRND_NONBLOCK) {
            return None;
        }
        let steering = self.steering;
        let seed = match &steering.other_seed {
            Some((other, None)) => *other,
            Some((other, only)) if *only == self.point(task, context, Moment::Draw) => *other,
            _ => self.steering.seed,
        };
        self.visit_by_stack(task, context, Moment::Draw);
        let thread = self.threads.get_mut(&task.tid)?;
        thread.draws += 1;
        // A doctest keeps its bytes when an edit moves it to another line.
        let test = self.tests[thread.test].name.split(" (line ").next().unwrap_or_default();
        let source = (seed, test, &thread.path, thread.draws);
        let mut bytes = vec![0; length.min(LARGEST_DRAW) as usize];
        fastrand::Rng::with_seed(FixedState::default().hash_one(source)).fill(&mut bytes);
        task.tid.write(buffer, &bytes).ok()?;
        task.tid.answer_call(registers, bytes.len() as i64);
        Some(())
    }

    /// Reorders the `length` bytes of entries that `tid` has just read.
    fn list(&self, tid: Tid, [descriptor, buffer]: [u64; 2], length: usize) -> Option<Moment> {
        let mut bytes = vec![0; length];
        tid.read(buffer, &mut bytes).ok()?;
        let (bytes, count) = listings::reordered(&bytes, self.steering.listing)?;
        let dir = proc::entry(tid, &format!("fd/{}", descriptor as i32)).read_link().ok()?;
        let is_kernels = KERNEL_DIRS.iter().any(|top| dir.starts_with(top));
        if count < 2 || is_kernels && !dir.starts_with("/dev/shm") {
            return None;
        }
        tid.write(buffer, &bytes).ok().map(|()| Moment::Listing)
    }

    /// The point at which `task` is, by its stack.
    fn point(&mut self, task: &Task, context: &mut Context<'_>, moment: Moment) -> Option<Point> {
        let thread = self.threads.get_mut(&task.tid)?;
        let stack = task.stack(context, &task.tid.registers()?);
        let addresses: Vec<_> = stack.iter().flat_map(|all| all.iter()).map(|one| one.1).collect();
        // Half the bits are enough for one thread, and keep a replay's token short.
        let mut place = FixedState::default().hash_one(addresses) >> 32;
        // A doctest is built anew for each run, at other addresses. So its places are numbered.
        if task.runs_doctest() {
            let known = thread.places.entry(moment).or_default();
            let next = known.len() as u64;
            place = *known.entry(place).or_insert(next);
        } else if stack.is_none() && !matches!(moment, Moment::Draw | Moment::Listing) {
            // Another program's stack is not read, so there each visit is a place.
            let known = thread.places.entry(moment).or_default();
            if known.len() >= MOST_CHILD_POINTS || !matches!(moment, Moment::Notify | Moment::Sleep)
            {
                return None;
            }
            place = known.len() as u64;
            known.insert(place, place);
        }
        let thread = if moment == Moment::Write { Vec::new() } else { thread.path.clone() };
        Some(Point { thread, moment, place })
    }

    fn visit_by_stack(
        &mut self,
        task: &mut Task,
        context: &mut Context<'_>,
        moment: Moment,
    ) -> Option<Duration> {
        let hold = self.tests[self.threads.get(&task.tid)?.test].hold;
        if !self.steering.records && hold.is_none_or(|hold| hold.point.moment != moment) {
            return None;
        }
        let point = self.point(task, context, moment)?;
        self.visit(task, context, point)
    }

    /// Records that `task` has come to `point`, and gives the length of its hold there.
    fn visit(
        &mut self,
        task: &mut Task,
        context: &mut Context<'_>,
        point: Point,
    ) -> Option<Duration> {
        let thread = self.threads.get(&task.tid)?;
        let test = &mut self.tests[thread.test];
        let hold = test.hold.take_if(|hold| hold.point == point);
        if hold.is_some() {
            self.shared.log().trace.steered.held.insert(test.name.clone());
            self.unreached_lines.entry(point.place).and_modify(|count| *count -= 1);
        }
        let (now, count) = (test.started.elapsed(), test.visits.len());
        if let Some(&index) = test.visits.get(&point) {
            self.shared
                .log()
                .trace
                .steered
                .tests
                .get_mut(&test.name)?
                .visits
                .get_mut(index)?
                .last = now;
        } else if self.steering.records && (count < MOST_VISITS || point.moment == Moment::Panic) {
            let site = task.who(context, &task.tid.registers()?).site;
            test.visits.insert(point.clone(), count);
            let visit = Visit { point, thread: thread.path.clone(), site, first: now, last: now };
            self.shared.log().trace.steered.tests.get_mut(&test.name)?.visits.push(visit);
        }
        hold.map(|hold| hold.length)
    }

    /// `resume`, or its like that stops at the next call if `task` is watched or is in a call that matters.
    fn watched(&self, task: &Task, resume: Resume) -> Resume {
        let Some(thread) = self.threads.get(&task.tid) else { return resume };
        let test = &self.tests[thread.test];
        let awaits_call = |hold: &Hold| match hold.point.moment {
            Moment::Line | Moment::TestLine | Moment::Spawn => false,
            Moment::Write => !thread.path.is_empty(),
            _ => hold.point.thread == thread.path,
        };
        let is_wanted = test.hold.is_some_and(awaits_call) && thread.stops < 2 * MOST_THREAD_STOPS
            || self.steering.records
                && thread.stops < MOST_THREAD_STOPS
                && test.stops < MOST_TEST_STOPS;
        let may_be_watched = task.runs_own_code() || thread.stops < MOST_CHILD_STOPS;
        match resume {
            _ if thread.call.is_none() && !(is_wanted && may_be_watched) => resume,
            Resume::Continue => Resume::UntilCallExit,
            Resume::WithSignal(signal) => Resume::WithSignalUntilCall(signal),
            _ => resume,
        }
    }
}
