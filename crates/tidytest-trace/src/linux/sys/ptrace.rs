//! A safe face on `ptrace` and `waitpid`. Only the thread that seized a process may use these on it.
//!
//! A request fails when its thread has just been killed. That death is reported by [`wait`], so
//! most errors are dropped here.

use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::Duration;

use super::arch::{CALL_NUMBER_SET, Registers, THREAD_POINTER_SET};

/// The options for each tracee. If the tracer dies, its tracees die too, since their filtered calls
/// would all fail.
const OPTIONS: i32 = libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_EXITKILL;
const PTRACE_EVENT_STOP: i32 = 128;

/// The id of a thread. A process has the id of its first thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tid(pub(crate) u32);

/// Why a traced thread was reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    /// It is about to make a filtered call.
    CallEntry,
    /// That call has returned. A thread that is [stepped](Resume::UntilCallExit) also gives this
    /// as it enters its next call.
    CallExit,
    /// It started a thread or a process.
    Spawned,
    /// It began a new program.
    Exec,
    /// It is about to end.
    Exiting,
    /// It is gone, by `signal` if one killed it. A thread that ends by itself has not `failed`.
    Dead { failed: bool, signal: Option<i32>, dumped_core: bool },
    /// A signal is about to reach it.
    Signal(i32),
    /// Its process was stopped by a signal.
    GroupStop,
    /// It is new, or was continued after a group stop.
    Started,
}

/// How a stopped thread goes on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Resume {
    Continue,
    /// Until the current call returns, or else until it enters the next.
    UntilCallExit,
    /// For one instruction, after which it gets a `SIGTRAP`.
    Step,
    WithSignal(i32),
    /// With a signal, until it enters a call.
    WithSignalUntilCall(i32),
    /// It stays stopped until SIGCONT, as it would untraced.
    Listen,
    Detach,
}

/// The next event of this thread's tracees; `None` if there is none yet and `block` is false.
///
/// It fails when no tracee is left.
pub(crate) fn wait(block: bool) -> io::Result<Option<(Tid, Event)>> {
    wait_for(-1, block)
}

fn wait_for(wanted: i32, block: bool) -> io::Result<Option<(Tid, Event)>> {
    let flags = libc::__WALL | libc::__WNOTHREAD | if block { 0 } else { libc::WNOHANG };
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let tid = match unsafe { libc::waitpid(wanted, &mut status, flags) } {
        0 => return Ok(None),
        -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => return Ok(None),
        -1 => return Err(io::Error::last_os_error()),
        tid => Tid(tid as u32),
    };
    let event = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Event::Dead {
            failed: status != 0,
            signal: if libc::WIFSIGNALED(status) { Some(libc::WTERMSIG(status)) } else { None },
            dumped_core: libc::WIFSIGNALED(status) && libc::WCOREDUMP(status),
        },
        (libc::PTRACE_EVENT_SECCOMP, _) => Event::CallEntry,
        (libc::PTRACE_EVENT_EXEC, _) => Event::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Event::Exiting,
        (PTRACE_EVENT_STOP, libc::SIGTRAP) => Event::Started,
        (PTRACE_EVENT_STOP, _) => Event::GroupStop,
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Event::CallExit,
        (0, signal) => Event::Signal(signal),
        _ => Event::Spawned,
    };
    Ok(Some((tid, event)))
}

impl Tid {
    /// Starts to trace it.
    pub(crate) fn seize(self) -> io::Result<()> {
        self.request(libc::PTRACE_SEIZE as _, OPTIONS as usize)
    }

    /// Its next event, if it has one now.
    pub(crate) fn poll(self) -> Option<Event> {
        Some(wait_for(self.0 as i32, false).ok()??.1)
    }

    /// Makes it stop soon, which cuts short a call that it sleeps in.
    pub(crate) fn interrupt(self) {
        let _ = self.request(libc::PTRACE_INTERRUPT as _, 0);
    }

    /// Chooses whether this thread, and those that it starts, report [`Event::Exiting`].
    pub(crate) fn report_exit(self, wanted: bool) {
        let options = OPTIONS | if wanted { libc::PTRACE_O_TRACEEXIT } else { 0 };
        let _ = self.request(libc::PTRACE_SETOPTIONS as _, options as usize);
    }

    pub(crate) fn resume(self, how: Resume) {
        self.try_resume(how);
    }

    /// Lets it go on, and tells whether it was still there to do so.
    pub(crate) fn try_resume(self, how: Resume) -> bool {
        let result = match how {
            Resume::Continue => self.request(libc::PTRACE_CONT as _, 0),
            Resume::UntilCallExit => self.request(libc::PTRACE_SYSCALL as _, 0),
            Resume::Step => self.request(libc::PTRACE_SINGLESTEP as _, 0),
            Resume::WithSignal(signal) => self.request(libc::PTRACE_CONT as _, signal as usize),
            Resume::WithSignalUntilCall(signal) => {
                self.request(libc::PTRACE_SYSCALL as _, signal as usize)
            }
            Resume::Listen => self.request(libc::PTRACE_LISTEN as _, 0),
            Resume::Detach => self.request(libc::PTRACE_DETACH as _, 0),
        };
        result.is_ok()
    }

    /// After `Spawned`, the new thread. After `Exec`, the id that this thread had before.
    pub(crate) fn other_of_event(self) -> Option<Self> {
        let mut message: libc::c_ulong = 0;
        // SAFETY: the request writes one `c_ulong`.
        let result = unsafe {
            libc::ptrace(libc::PTRACE_GETEVENTMSG, self.0, null_mut::<()>(), &raw mut message)
        };
        if result == 0 { Some(Self(message as u32)) } else { None }
    }

    /// `None` for a 32-bit program, which has fewer.
    pub(crate) fn registers(self) -> Option<Registers> {
        // SAFETY: any bytes are valid registers.
        unsafe { self.register_set(libc::NT_PRSTATUS) }
    }

    /// The address from which the thread's local variables are found.
    pub(crate) fn thread_pointer(self) -> Option<u64> {
        match THREAD_POINTER_SET {
            // SAFETY: any bytes are a valid number.
            Some(set) => unsafe { self.register_set(set) },
            None => self.registers()?.thread_pointer(),
        }
    }

    /// At `CallExit`, the call and its arguments if the thread is only entering it.
    pub(crate) fn entered_call(self) -> Option<(i64, [u64; 6])> {
        const GET_SYSCALL_INFO: u32 = 0x420e;
        const ENTRY: u8 = 1;
        // A `ptrace_syscall_info`: its kind, two addresses, and then the call.
        let mut info = [0u64; 11];
        // SAFETY: the request writes no more than the size that it is given.
        unsafe { libc::ptrace(GET_SYSCALL_INFO as _, self.0, size_of_val(&info), &raw mut info) };
        if info[0] as u8 == ENTRY {
            Some((info[3] as i64, std::array::from_fn(|index| info[4 + index])))
        } else {
            None
        }
    }

    /// At `CallEntry`, makes the call return `errno` without running. With 0 it seems to work.
    pub(crate) fn fail_call(self, registers: Registers, errno: i32) {
        self.answer_call(registers, -i64::from(errno));
    }

    /// At `CallEntry`, makes the call return `result` without running.
    pub(crate) fn answer_call(self, mut registers: Registers, result: i64) {
        registers.skip_call(result);
        self.set_registers(registers);
        if let Some(set) = CALL_NUMBER_SET {
            self.set_register_set(set, &mut -1i32);
        }
    }

    /// At `CallExit`, replaces the call's result.
    pub(crate) fn set_result(self, mut registers: Registers, result: i64) {
        registers.set_result(result);
        self.set_registers(registers);
    }

    /// Makes it go on from `address`.
    pub(crate) fn jump(self, mut registers: Registers, address: u64) {
        registers.set_instruction_pointer(address);
        self.set_registers(registers);
    }

    /// Kills its process.
    pub(crate) fn kill(self) {
        // SAFETY: `kill` touches no memory.
        unsafe { libc::kill(self.0 as i32, libc::SIGKILL) };
    }

    pub(super) fn set_registers(self, mut registers: Registers) {
        self.set_register_set(libc::NT_PRSTATUS, &mut registers);
    }

    /// Reads memory up to the first page that is not mapped, and returns how much it read.
    pub(crate) fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: `local` is the buffer, and only the kernel follows `remote`.
        let length = unsafe { libc::process_vm_readv(self.0 as i32, &local, 1, &remote, 1, 0) };
        usize::try_from(length).map_err(|_| io::Error::last_os_error())
    }

    /// Writes all of `bytes` to memory that the thread could write itself.
    pub(crate) fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let local = libc::iovec { iov_base: bytes.as_ptr() as *mut _, iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: the kernel only reads `local`, and only the kernel follows `remote`.
        let length = unsafe { libc::process_vm_writev(self.0 as i32, &local, 1, &remote, 1, 0) };
        let is_whole = length == bytes.len() as isize;
        if is_whole { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
    }

    /// Reads exactly `N` bytes.
    pub(crate) fn read_array<const N: usize>(self, address: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        let is_whole = self.read(address, &mut bytes)? == N;
        if is_whole { Ok(bytes) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
    }

    /// Reads a `timespec`.
    pub(crate) fn read_timespec(self, address: u64) -> Option<Duration> {
        let word = |at| self.read_array(at).ok().map(u64::from_ne_bytes);
        let (seconds, nanos) = (word(address)?, word(address + 8)?);
        Some(Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos)))
    }

    /// Whether this is a thread of `process`.
    pub(crate) fn is_thread_of(self, process: Self) -> bool {
        // SAFETY: `tgkill` touches no memory, and signal 0 only checks.
        let result = unsafe { libc::syscall(libc::SYS_tgkill, process.0, self.0, 0) };
        result == 0 || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
    }

    /// # Safety
    ///
    /// Any bytes must be a valid `T`.
    unsafe fn register_set<T>(self, set: i32) -> Option<T> {
        let mut value = MaybeUninit::<T>::zeroed();
        let mut buffer =
            libc::iovec { iov_base: value.as_mut_ptr().cast(), iov_len: size_of::<T>() };
        // SAFETY: the buffer has its own size, and the caller vouches for its bytes.
        unsafe {
            let result =
                libc::ptrace(libc::PTRACE_GETREGSET, self.0, set as usize, &raw mut buffer);
            if result == 0 && buffer.iov_len == size_of::<T>() {
                Some(value.assume_init())
            } else {
                None
            }
        }
    }

    pub(super) fn set_register_set<T>(self, set: i32, value: &mut T) {
        let mut buffer =
            libc::iovec { iov_base: std::ptr::from_mut(value).cast(), iov_len: size_of::<T>() };
        // SAFETY: the kernel only reads the buffer, which has its own size.
        unsafe { libc::ptrace(libc::PTRACE_SETREGSET, self.0, set as usize, &raw mut buffer) };
    }

    /// Makes a ptrace request whose data is a number.
    fn request(self, request: i64, data: usize) -> io::Result<()> {
        // SAFETY: these requests touch no memory.
        match unsafe { libc::ptrace(request as _, self.0, null_mut::<()>(), data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}
