use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};

use super::{Interrupted, Tid};

pub(crate) type Unwinder = UnwinderAarch64<std::sync::Arc<[u8]>>;
pub(crate) type UnwindCache = CacheAarch64;

/// `AUDIT_ARCH_AARCH64`.
pub(super) const AUDIT_ARCH: u32 = 0xC000_00B7;
/// The register set that holds the call's number: `NT_ARM_SYSTEM_CALL`.
pub(super) const CALL_NUMBER_SET: Option<i32> = Some(0x404);
/// The register set that holds the thread pointer: `NT_ARM_TLS`.
pub(super) const THREAD_POINTER_SET: Option<i32> = Some(0x401);
/// The direction in which a program's thread-local variables lie from the thread pointer.
pub(crate) const THREAD_LOCALS: i64 = 1;
/// The instruction `svc #0`.
const SYSTEM_CALL: [u8; 4] = [0x01, 0x00, 0x00, 0xd4];
/// The highest address of a user process; the bits above it may hold a signature.
const HIGHEST_ADDRESS: u64 = (1 << 48) - 1;
/// The instruction `brk #0`.
pub(crate) const BREAKPOINT: [u8; 4] = [0x00, 0x00, 0x20, 0xd4];

/// The numbers of the calls that newer processors lack. One below zero is left out of the filter.
pub(crate) mod legacy {
    pub(crate) const OPEN: i64 = -2;
    pub(crate) const EPOLL_WAIT: i64 = -20;
    pub(crate) const POLL: i64 = -21;
    pub(crate) const TIME: i64 = -22;
    pub(crate) const STAT: i64 = -17;
    pub(crate) const LSTAT: i64 = -18;
    pub(crate) const ACCESS: i64 = -19;
    pub(crate) const CREAT: i64 = -3;
    pub(crate) const MKDIR: i64 = -4;
    pub(crate) const MKNOD: i64 = -5;
    pub(crate) const UNLINK: i64 = -6;
    pub(crate) const RMDIR: i64 = -7;
    pub(crate) const RENAME: i64 = -8;
    pub(crate) const RENAMEAT: i64 = 38;
    pub(crate) const LINK: i64 = -9;
    pub(crate) const SYMLINK: i64 = -10;
    pub(crate) const CHMOD: i64 = -11;
    pub(crate) const CHOWN: i64 = -12;
    pub(crate) const LCHOWN: i64 = -13;
    pub(crate) const UTIME: i64 = -14;
    pub(crate) const UTIMES: i64 = -15;
    pub(crate) const FUTIMESAT: i64 = -16;
}

/// The registers of a stopped thread.
#[repr(transparent)]
pub(crate) struct Registers(libc::user_regs_struct);

impl Registers {
    pub(crate) fn call(&self) -> i64 {
        self.0.regs[8] as i64
    }

    pub(crate) fn args(&self) -> [u64; 6] {
        std::array::from_fn(|index| self.0.regs[index])
    }

    pub(crate) fn result(&self) -> i64 {
        self.0.regs[0] as i64
    }

    pub(crate) fn stack_pointer(&self) -> u64 {
        self.0.sp
    }

    pub(crate) fn for_unwinding(&self) -> (u64, UnwindRegsAarch64) {
        let mask = PtrAuthMask::from_max_known_address(HIGHEST_ADDRESS);
        let (link, frame) = (self.0.regs[30], self.0.regs[29]);
        (self.0.pc, UnwindRegsAarch64::new_with_ptr_auth_mask(mask, link, self.0.sp, frame))
    }

    pub(super) fn thread_pointer(&self) -> Option<u64> {
        None
    }

    /// After a trap, the address of the instruction that caused it.
    pub(crate) fn breakpoint_address(&self) -> u64 {
        self.0.pc
    }

    pub(super) fn set_instruction_pointer(&mut self, address: u64) {
        self.0.pc = address;
    }

    pub(super) fn skip_call(&mut self, result: i64) {
        self.0.regs[0] = result as u64;
    }

    pub(super) fn set_result(&mut self, result: i64) {
        self.0.regs[0] = result as u64;
    }
}

impl Interrupted {
    /// Whether a call's first argument can still be read at a signal. By the time of a signal, the
    /// call's result has overwritten its first argument.
    pub(crate) const HAS_FIRST_ARGUMENT: bool = false;

    /// The call of `tid`, which is stopped at a signal.
    pub(crate) fn at(tid: Tid) -> Option<Self> {
        let registers =
            tid.registers().filter(|found| found.result() == -i64::from(libc::EINTR))?;
        if tid.read_array(registers.0.pc - SYSTEM_CALL.len() as u64).ok()? != SYSTEM_CALL {
            return None;
        }
        Some(Self { call: registers.call(), args: registers.args(), registers })
    }

    /// Makes the call start again.
    pub(crate) fn restart(mut self, tid: Tid) {
        self.registers.0.regs[0] = self.args[0];
        self.registers.0.pc -= SYSTEM_CALL.len() as u64;
        tid.set_registers(self.registers);
    }
}
