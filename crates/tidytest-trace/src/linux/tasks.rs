//! The threads and processes of one launch, and whose they are.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use procfs::process::FDTarget;

use super::elf::DOCTEST_NAME;
use super::files::Who;
use super::locks::Locks;
use super::log::Shared;
use super::owner::{Harness, Owner, RawCaller, Worker};
use super::proc;
use super::sys::{Registers, Tid};
use super::unwind::{AddressSpace, Buffers, Stack};
use crate::{Launch, Lock, Site};

/// How long after its test a thread may end and still count as that test's alone. A detached thread
/// often hands over its result just before it ends.
const LINGER: Duration = Duration::from_millis(50);
/// Longer command lines are cut to this many characters.
const LONGEST_COMMAND: usize = 200;

/// One traced thread.
pub(super) struct Task {
    pub(super) tid: Tid,
    pub(super) pid: Tid,
    pub(super) owner: Owner,
    role: Role,
    program: Program,
    /// The sites that it has had, by the address of their stack and by their locks.
    sites: HashMap<(usize, Vec<Lock>), Site>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The main thread of a harness: each thread that it starts runs a test.
    Scheduler,
    Test,
    /// A thread that a test started in the harness's own process.
    Worker,
    Other,
}

/// What a process runs.
#[derive(Clone, Default)]
struct Program {
    /// `None` until the launch's first program starts.
    path: Option<Rc<Path>>,
    /// Set if it is the tests' own code, whose stacks are worth unwinding.
    code: Option<Rc<RefCell<AddressSpace>>>,
    /// The stack in the tests' own code that started the process.
    start: Option<Stack>,
    /// Its command line, if it is not the tests' own code.
    command: Option<Arc<str>>,
}

/// What the tasks of one launch share.
pub(super) struct Context<'s> {
    pub(super) shared: &'s Shared,
    pub(super) launch: Arc<Launch>,
    /// Made at the first unwinding, which most launches never reach.
    pub(super) buffers: Option<Buffers>,
    pub(super) locks: Locks,
}

impl Task {
    /// A process whose parent is not known to this launch.
    pub(super) fn root(pid: Tid, owner: Owner) -> Self {
        Self {
            tid: pid,
            pid,
            owner,
            role: Role::Other,
            program: Program::default(),
            sites: HashMap::default(),
        }
    }

    /// Whether it has yet to start any program.
    pub(super) fn is_before_first_program(&self) -> bool {
        self.program.path.is_none()
    }

    /// Whether it is the thread of a test.
    pub(super) fn runs_test(&self) -> bool {
        self.role == Role::Test
    }

    /// Whether it is a thread that a test started in its own process.
    pub(super) fn is_worker(&self) -> bool {
        self.role == Role::Worker
    }

    /// Whether its program is the tests' own.
    pub(super) fn runs_own_code(&self) -> bool {
        self.program.code.is_some()
    }

    /// Whether its program is one doctest, or several that rustdoc has merged.
    pub(super) fn runs_doctest(&self) -> bool {
        self.program.path.as_ref().is_some_and(|path| path.ends_with(DOCTEST_NAME))
    }

    /// Whether it must stop before it ends, to show whether it ends with its test.
    pub(super) fn reports_exit(&self) -> bool {
        self.is_worker()
    }

    /// Who makes its current call.
    pub(super) fn who(&mut self, context: &mut Context<'_>, registers: &Registers) -> Who {
        self.note_test_name();
        let stack = self.stack(context, registers).or_else(|| self.program.start.clone());
        let owner = self.owner.key(&context.launch);
        let key = (
            stack.as_ref().map_or(0, |stack| Arc::as_ptr(stack).addr()),
            context.locks.held_by(owner),
        );
        if let Some(&site) = self.sites.get(&key) {
            return Who { site, owner };
        }
        let caller = RawCaller { stack, locks: key.1.clone(), ..self.starter(context) };
        let site =
            context.shared.log().add_caller(RawCaller { owner: self.owner.clone(), ..caller });
        self.sites.insert(key, site);
        Who { site, owner }
    }

    /// Who started this process. That is known even if the process goes on to serve other tests.
    pub(super) fn starter(&self, context: &Context<'_>) -> RawCaller {
        let is_process = |worker: &&Arc<Worker>| worker.start.is_none();
        let workers =
            std::iter::successors(self.owner.worker.as_ref(), |worker| worker.parent.as_ref());
        let thread = workers.into_iter().find(|worker| !is_process(worker));
        RawCaller {
            launch: context.launch.clone(),
            owner: Owner { worker: thread.cloned(), ..self.owner.clone() },
            stack: self.program.start.clone(),
            command: self.program.command.clone(),
            locks: Vec::new(),
        }
    }

    /// The thread or process `child` that this one has just started.
    pub(super) fn spawn(&mut self, context: &mut Context<'_>, child: Tid) -> Self {
        self.note_test_name();
        let mut stack = || self.stack(context, &self.tid.registers()?);
        let mut new = Self {
            pid: self.pid,
            program: self.program.clone(),
            ..Self::root(child, self.owner.clone())
        };
        let worker = |start, is_shared: bool| {
            let parent = self.owner.worker.clone();
            Some(Arc::new(Worker { parent, start, is_shared: is_shared.into() }))
        };
        if !child.is_thread_of(self.pid) {
            new.pid = child;
            new.program.start = stack().or(new.program.start);
            // What a child process starts in turn shares its fate.
            if matches!(self.role, Role::Test | Role::Worker) {
                new.owner.worker = worker(None, false);
            }
        } else if let (Role::Scheduler, Some(harness)) = (self.role, &self.owner.harness) {
            new.role = Role::Test;
            new.owner.test = Some(harness.start_test());
        } else if self
            .owner
            .harness
            .as_ref()
            .is_some_and(|harness| harness.pid == self.tid && harness.elf.is_libtest())
        {
            // libtest starts the launch's only test, from a stack that has no line worth showing.
        } else if self.program.code.is_some() {
            // Only the harness's own process runs other tests that the thread could serve.
            let may_outlive = matches!(self.role, Role::Test | Role::Worker);
            new.role = if may_outlive { Role::Worker } else { Role::Other };
            new.owner.worker = worker(Some(stack().unwrap_or_else(|| Arc::new([]))), may_outlive);
        }
        new
    }

    /// Takes note of the program that it has just started.
    pub(super) fn exec(&mut self, context: &Context<'_>) {
        let path: Rc<Path> = proc::entry(self.tid, "exe").read_link().unwrap_or_default().into();
        let is_same = self.program.path.as_ref() == Some(&path) && self.program.code.is_some();
        let harness = self.as_harness(context, &path, is_same);
        let is_own_code = match &harness {
            Some(_) => !path.ends_with("rustdoc"),
            None => is_same || path.ends_with(DOCTEST_NAME),
        };
        // Until its first program starts, a child has all the harness's descriptors.
        if let (None, Some(test), Some(worker)) =
            (&self.program.command, &self.owner.test, &self.owner.worker)
            && worker.start.is_none()
            && test.ended.get().is_some()
        {
            worker.is_shared.store(self.takes_requests(), Relaxed);
        }
        self.role = Role::Other;
        self.sites.clear();
        self.program.code = if is_own_code { Some(Rc::default()) } else { None };
        self.program.command = if harness.is_none() && !is_own_code {
            Some(command_line(context.shared, self.tid))
        } else {
            None
        };
        if harness.is_some() {
            if context.launch.test.is_none() {
                self.role = Role::Scheduler;
            }
            self.program.start = None;
            self.owner = Owner { harness, ..Owner::default() };
        }
        self.program.path = Some(path);
    }

    /// The harness, if this is its main thread.
    pub(super) fn scheduled_harness(&self) -> Option<&Arc<Harness>> {
        if self.role == Role::Scheduler { self.owner.harness.as_ref() } else { None }
    }

    /// Called when it tells the kernel the name at `address`.
    pub(super) fn naming(&self, address: u64) {
        let mut short = [0; 16];
        if let (Role::Test, Some(harness), Some(test)) =
            (self.role, &self.owner.harness, &self.owner.test)
            && self.tid.read(address, &mut short[..15]).is_ok()
            && let Ok(short) = std::ffi::CStr::from_bytes_until_nul(&short)
            && let Some(name) = harness.names.complete(self.tid, short.to_bytes())
        {
            harness.name(test, |_| Some(name));
        }
    }

    /// Called when it is about to end: by itself, or because its process does.
    pub(super) fn exiting(&self) {
        if let (Role::Worker, Some(worker)) = (self.role, &self.owner.worker) {
            let by_itself =
                self.tid.registers().is_some_and(|registers| registers.call() == libc::SYS_exit);
            let test_ended = self.owner.test.as_ref().and_then(|test| test.ended.get());
            let in_time = by_itself && test_ended.is_none_or(|ended| ended.elapsed() < LINGER);
            worker.is_shared.store(!in_time, Relaxed);
        }
    }

    /// Notes its end. If it ran a test, `others` may hold processes that outlive that test.
    pub(super) fn ended<'t>(&self, others: impl Iterator<Item = &'t Self>) {
        let (Role::Test, Some(test)) = (self.role, &self.owner.test) else { return };
        test.ended.get_or_init(Instant::now);
        if let (Some(harness), Some(Some(name))) = (&self.owner.harness, test.name.get()) {
            harness.times.lock().unwrap().insert(name.clone(), test.started.elapsed());
        }
        let is_own = |other: &&Self| {
            other.tid == other.pid && other.owner.test.as_ref().is_some_and(|own| own.id == test.id)
        };
        for process in others.filter(is_own).filter(|process| process.takes_requests()) {
            if let Some(worker) = process.owner.workers().find(|worker| worker.start.is_none()) {
                worker.is_shared.store(true, Relaxed);
            }
        }
    }

    /// Whether other tests can reach this process: through a socket, or a pipe that the harness holds.
    fn takes_requests(&self) -> bool {
        let Some(harness) = &self.owner.harness else { return false };
        let held: Vec<_> = proc::descriptors(harness.pid).collect();
        // One that both have under the same number was inherited, as Cargo's job server is.
        proc::descriptors(self.pid).filter(|own| !held.contains(own)).any(|(number, target)| {
            match target {
                FDTarget::Socket(_) => true,
                FDTarget::Pipe(_) => {
                    !matches!(number, 1 | 2) && held.iter().any(|(_, other)| *other == target)
                }
                _ => false,
            }
        })
    }

    /// What the program that it has just started needs, and that tracing denies.
    pub(super) fn denied_privilege(&self) -> Option<String> {
        // Root's tracees keep their privileges.
        let user = rustix::process::geteuid();
        if user.is_root() {
            return None;
        }
        let path = self.program.path.as_ref()?;
        let metadata = path.metadata().ok()?;
        let sets_user = metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != user.as_raw();
        let sets_group = metadata.mode() & libc::S_ISGID != 0;
        let has_capabilities =
            || rustix::fs::getxattr(&**path, "security.capability", &mut [0; 64]).is_ok();
        if sets_user || sets_group || has_capabilities() {
            Some(format!("the privileged program {}", path.display()))
        } else {
            None
        }
    }

    /// The harness that the program at `path` is, if it is one.
    fn as_harness(
        &self,
        context: &Context<'_>,
        path: &Path,
        is_same: bool,
    ) -> Option<Arc<Harness>> {
        let name = path.file_name()?.to_str()?;
        let has_hash = name
            .rsplit_once('-')
            .is_some_and(|(_, hash)| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok());
        let runs_doctests = name == "rustdoc" || name == DOCTEST_NAME;
        // Merged doctests are started by rustdoc's main thread, and any other by a test's.
        if self.owner.test.is_some()
            || !(self.is_before_first_program() || is_same || has_hash || runs_doctests)
        {
            return None;
        }
        let elf = context.shared.files.get(path)?;
        if !(is_same
            || has_hash
            || context.launch.test.is_some()
            || elf.has_line_tables()
            || elf.is_libtest())
        {
            return None;
        }
        let variables = if context.launch.test.is_none() {
            proc::words(self.tid, "environ")
        } else {
            Vec::new()
        };
        let package = variables.iter().find_map(|variable| {
            Some(variable.to_str()?.strip_prefix("CARGO_PKG_NAME=")?.to_owned())
        });
        let mut log = context.shared.log();
        let harness = Arc::new(Harness {
            index: log.harnesses.len() as u32,
            launch: context.launch.id,
            pid: self.pid,
            program: path.to_owned(),
            elf,
            package,
            threads: 0.into(),
            names: Default::default(),
            tests: Default::default(),
            times: Default::default(),
            summary: Default::default(),
        });
        log.harnesses.push(harness.clone());
        Some(harness)
    }

    /// Its stack, if it runs the tests' own code.
    pub(super) fn stack(&self, context: &mut Context<'_>, registers: &Registers) -> Option<Stack> {
        let mut code = self.program.code.as_ref()?.borrow_mut();
        let buffers = context.buffers.get_or_insert_with(Buffers::new);
        Some(code.stack(self.tid, registers, buffers, &context.shared.files))
    }

    /// A thread names itself after it starts, so the name is read at its first call that matters.
    fn note_test_name(&self) {
        if let (Role::Test, Some(harness), Some(test)) =
            (self.role, &self.owner.harness, &self.owner.test)
        {
            harness.name(test, |names| names.read(self.tid));
        }
    }
}

fn command_line(shared: &Shared, tid: Tid) -> Arc<str> {
    let line = shared.policy.processes.describe(tid.0, proc::argv(tid).join(" "));
    match line.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}...", &line[..end]).into(),
        None => line.into(),
    }
}
