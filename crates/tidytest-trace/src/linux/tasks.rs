//! The threads and processes of one launch, and whose they are.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::elf::DOCTEST_NAME;
use super::log::Shared;
use super::owner::{Caller, Harness, HarnessKind, Owner, Worker};
use super::proc;
use super::sys::{Registers, Tid};
use super::unwind::{AddressSpace, Buffers, Stack};
use crate::Launch;

/// How long after its test a thread may end and still count as that test's alone. A detached thread
/// often hands over its result just before it ends.
const LINGER: Duration = Duration::from_millis(50);
/// Longer command lines are cut to this many characters.
const LONGEST_COMMAND: usize = 200;

/// One traced thread.
#[derive(Clone)]
pub(super) struct Task {
    pub(super) tid: Tid,
    pub(super) pid: Tid,
    pub(super) owner: Owner,
    role: Role,
    program: Program,
    /// The last caller, which the next call is likely to share.
    last_caller: Option<Arc<Caller>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The main thread of a harness: each thread that it starts runs a test.
    Scheduler,
    Test,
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
            last_caller: None,
        }
    }

    /// Whether it has yet to start any program.
    pub(super) fn is_before_first_program(&self) -> bool {
        self.program.path.is_none()
    }

    /// Whether it must stop before it ends: a worker to show how it ends, a process to be let go.
    pub(super) fn reports_exit(&self) -> bool {
        self.role == Role::Worker || self.tid == self.pid
    }

    /// Where its current call comes from.
    pub(super) fn caller(
        &mut self,
        context: &mut Context<'_>,
        registers: Option<&Registers>,
    ) -> Arc<Caller> {
        self.note_test_name();
        let own = registers.and_then(|registers| self.stack(context, registers));
        let stack = own.or_else(|| self.program.start.clone());
        let address = |stack: &Option<Stack>| stack.as_ref().map(|stack| Arc::as_ptr(stack).addr());
        self.last_caller.take_if(|last| address(&last.stack) != address(&stack));
        let new = || {
            let (launch, owner) = (context.launch.clone(), self.owner.clone());
            Arc::new(Caller { launch, owner, stack, command: self.program.command.clone() })
        };
        self.last_caller.get_or_insert_with(new).clone()
    }

    /// The thread or process `child` that this one has just started.
    pub(super) fn spawn(&mut self, context: &mut Context<'_>, child: Tid) -> Self {
        self.note_test_name();
        let mut stack = || self.stack(context, &self.tid.registers()?);
        let mut new = Self { tid: child, role: Role::Other, last_caller: None, ..self.clone() };
        if !child.is_thread_of(self.pid) {
            new.pid = child;
            new.program.start = stack().or(new.program.start);
        } else if let (Role::Scheduler, Some(harness)) = (self.role, &self.owner.harness) {
            new.role = Role::Test;
            new.owner.test = Some(harness.start_test());
        } else if self.program.code.is_some() {
            // Only the harness's own process runs other tests that the thread could serve.
            let may_outlive = matches!(self.role, Role::Test | Role::Worker);
            new.role = if may_outlive { Role::Worker } else { Role::Other };
            let parent =
                self.owner.worker.clone().filter(|parent| !parent.ended_with_test.load(Relaxed));
            new.owner.worker = Some(Arc::new(Worker {
                parent,
                start: stack(),
                ended_with_test: (!may_outlive).into(),
            }));
        }
        new
    }

    /// Takes note of the program that it has just started.
    pub(super) fn exec(&mut self, context: &Context<'_>) {
        let path: Rc<Path> = proc::entry(self.tid, "exe").read_link().unwrap_or_default().into();
        let is_same = self.program.path.as_ref() == Some(&path) && self.program.code.is_some();
        let is_doctest = path.ends_with(DOCTEST_NAME);
        let kind = if self.owner.test.is_none() {
            self.harness_kind(context, &path, is_same)
        } else {
            None
        };
        let is_own_code = match &kind {
            Some(kind) => !matches!(kind, HarnessKind::Rustdoc),
            None => is_same || is_doctest,
        };
        (self.role, self.last_caller) = (Role::Other, None);
        self.program.code = is_own_code.then(Rc::default);
        self.program.command = (kind.is_none() && !is_own_code).then(|| command_line(self.tid));
        if let Some(kind) = kind {
            self.become_harness(context, kind, path.to_path_buf());
        }
        self.program.path = Some(path);
    }

    /// Called when it is about to end: by itself, or because its process does.
    pub(super) fn exiting(&self) {
        if let (Role::Worker, Some(worker)) = (self.role, &self.owner.worker) {
            let by_itself =
                self.tid.registers().is_some_and(|registers| registers.call() == libc::SYS_exit);
            let test_ended = self.owner.test.as_ref().and_then(|test| test.ended.get());
            let in_time = by_itself && test_ended.is_none_or(|ended| ended.elapsed() < LINGER);
            worker.ended_with_test.store(in_time, Relaxed);
        }
    }

    pub(super) fn ended(&self) {
        if let (Role::Test, Some(test)) = (self.role, &self.owner.test) {
            test.ended.get_or_init(Instant::now);
        }
    }

    /// What the program that it has just started needs, and that tracing denies.
    pub(super) fn denied_privilege(&self) -> Option<String> {
        let path = self.program.path.as_ref()?;
        let (metadata, user) = (path.metadata().ok()?, rustix::process::geteuid());
        let sets_user = metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != user.as_raw();
        let sets_group = metadata.mode() & libc::S_ISGID != 0;
        let has_capabilities =
            || rustix::fs::getxattr(&**path, "security.capability", &mut [0; 64]).is_ok();
        // Root's tracees keep their privileges.
        (!user.is_root() && (sets_user || sets_group || has_capabilities()))
            .then(|| format!("the privileged program {}", path.display()))
    }

    fn harness_kind(
        &self,
        context: &Context<'_>,
        path: &Path,
        is_same: bool,
    ) -> Option<HarnessKind> {
        let is_first = self.is_before_first_program();
        let name = path.file_name()?.to_str()?;
        let has_hash = name
            .rsplit_once('-')
            .is_some_and(|(_, hash)| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok());
        if !(is_first || is_same || has_hash || name == "rustdoc" || name == DOCTEST_NAME) {
            return None;
        }
        let elf = context.shared.files.get(path)?;
        match name {
            _ if context.launch.test.is_some() => Some(HarnessKind::Custom),
            _ if !elf.is_libtest() => {
                (is_same || has_hash || elf.has_line_tables()).then_some(HarnessKind::Custom)
            }
            "rustdoc" => Some(HarnessKind::Rustdoc),
            DOCTEST_NAME => Some(HarnessKind::MergedDoctests(self.owner.harness.clone())),
            _ => Some(HarnessKind::Libtest),
        }
    }

    fn become_harness(&mut self, context: &Context<'_>, kind: HarnessKind, program: PathBuf) {
        let can_list = !matches!(kind, HarnessKind::Custom);
        let mut vars = if context.launch.test.is_none() {
            proc::words(self.tid, "environ")
        } else {
            Vec::new()
        };
        vars.retain(|var| can_list || var.as_encoded_bytes().starts_with(b"CARGO_PKG_NAME="));
        let harness = Arc::new(Harness {
            kind,
            launch: context.launch.id,
            program,
            args: if can_list { proc::words(self.tid, "cmdline") } else { Vec::new() },
            vars,
            dir: proc::entry(self.tid, "cwd").read_link().unwrap_or_default(),
            threads: 0.into(),
        });
        if can_list {
            self.role = Role::Scheduler;
            context.shared.log().harnesses.push(harness.clone());
        }
        self.program.start = None;
        self.owner = Owner { harness: Some(harness), ..Owner::default() };
    }

    fn stack(&self, context: &mut Context<'_>, registers: &Registers) -> Option<Stack> {
        let mut code = self.program.code.as_ref()?.borrow_mut();
        let buffers = context.buffers.get_or_insert_with(Buffers::new);
        Some(code.stack(self.tid, registers, buffers, &context.shared.files))
    }

    /// A thread names itself after it starts, so the name is read at its first call that matters.
    fn note_test_name(&self) {
        if let (Role::Test, Some(test)) = (self.role, &self.owner.test) {
            test.short_name.get_or_init(|| proc::thread_name(self.tid).unwrap_or_default());
        }
    }
}

fn command_line(tid: Tid) -> Arc<str> {
    let line = proc::argv(tid).join(" ");
    match line.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}...", &line[..end]).into(),
        None => line.into(),
    }
}
