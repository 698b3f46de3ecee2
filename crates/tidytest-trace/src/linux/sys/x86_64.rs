use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};

use super::{Interrupted, Tid};

pub(crate) type Unwinder = UnwinderX86_64<std::sync::Arc<[u8]>>;
pub(crate) type UnwindCache = CacheX86_64;

/// `AUDIT_ARCH_X86_64`.
pub(super) const AUDIT_ARCH: u32 = 0xC000_003E;
/// The register set that holds the call's number, where it is not among the others.
pub(super) const CALL_NUMBER_SET: Option<i32> = None;
/// The register set that holds the thread pointer, where it is not among the others.
pub(super) const THREAD_POINTER_SET: Option<i32> = None;
/// The direction in which a program's thread-local variables lie from the thread pointer.
pub(crate) const THREAD_LOCALS: i64 = -1;
/// The kernel's own error that restarts a call unless a signal handler runs.
const ERESTARTNOHAND: i64 = 514;
/// The instruction `int3`.
pub(crate) const BREAKPOINT: [u8; 1] = [0xcc];

/// The numbers of the calls that newer processors lack.
pub(crate) mod legacy {
    pub(crate) const OPEN: i64 = libc::SYS_open;
    pub(crate) const EPOLL_WAIT: i64 = libc::SYS_epoll_wait;
    pub(crate) const POLL: i64 = libc::SYS_poll;
    pub(crate) const TIME: i64 = libc::SYS_time;
    pub(crate) const STAT: i64 = libc::SYS_stat;
    pub(crate) const LSTAT: i64 = libc::SYS_lstat;
    pub(crate) const ACCESS: i64 = libc::SYS_access;
    pub(crate) const CREAT: i64 = libc::SYS_creat;
    pub(crate) const MKDIR: i64 = libc::SYS_mkdir;
    pub(crate) const MKNOD: i64 = libc::SYS_mknod;
    pub(crate) const UNLINK: i64 = libc::SYS_unlink;
    pub(crate) const RMDIR: i64 = libc::SYS_rmdir;
    pub(crate) const RENAME: i64 = libc::SYS_rename;
    pub(crate) const RENAMEAT: i64 = libc::SYS_renameat;
    pub(crate) const LINK: i64 = libc::SYS_link;
    pub(crate) const SYMLINK: i64 = libc::SYS_symlink;
    pub(crate) const CHMOD: i64 = libc::SYS_chmod;
    pub(crate) const CHOWN: i64 = libc::SYS_chown;
    pub(crate) const LCHOWN: i64 = libc::SYS_lchown;
    pub(crate) const UTIME: i64 = libc::SYS_utime;
    pub(crate) const UTIMES: i64 = libc::SYS_utimes;
    pub(crate) const FUTIMESAT: i64 = libc::SYS_futimesat;
}

/// The registers of a stopped thread.
#[repr(transparent)]
pub(crate) struct Registers(libc::user_regs_struct);

impl Registers {
    pub(crate) fn call(&self) -> i64 {
        self.0.orig_rax as i64
    }

    pub(crate) fn args(&self) -> [u64; 6] {
        [self.0.rdi, self.0.rsi, self.0.rdx, self.0.r10, self.0.r8, self.0.r9]
    }

    pub(crate) fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub(crate) fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    pub(crate) fn for_unwinding(&self) -> (u64, UnwindRegsX86_64) {
        (self.0.rip, UnwindRegsX86_64::new(self.0.rip, self.0.rsp, self.0.rbp))
    }

    pub(super) fn thread_pointer(&self) -> Option<u64> {
        Some(self.0.fs_base)
    }

    /// After a trap, the address of the instruction that caused it.
    pub(crate) fn breakpoint_address(&self) -> u64 {
        self.0.rip.wrapping_sub(BREAKPOINT.len() as u64)
    }

    pub(super) fn set_instruction_pointer(&mut self, address: u64) {
        self.0.rip = address;
    }

    pub(super) fn skip_call(&mut self, result: i64) {
        (self.0.orig_rax, self.0.rax) = (u64::MAX, result as u64);
    }

    pub(super) fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }
}

impl Interrupted {
    pub(crate) const HAS_FIRST_ARGUMENT: bool = true;

    /// The call of `tid`, which is stopped at a signal.
    pub(crate) fn at(tid: Tid) -> Option<Self> {
        let registers = tid
            .registers()
            .filter(|found| found.call() >= 0 && found.result() == -i64::from(libc::EINTR))?;
        Some(Self { call: registers.call(), args: registers.args(), registers })
    }

    /// Makes the call start again.
    pub(crate) fn restart(self, tid: Tid) {
        tid.set_result(self.registers, -ERESTARTNOHAND);
    }
}
