//! The filter that picks the calls to stop at, and how a new process comes under it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::arch::AUDIT_ARCH;

/// The byte by which each side of the handshake says that its step worked. Any other is an errno.
pub(crate) const TRACED: u8 = 0;

/// Where `seccomp_data` keeps its fields.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGS: u32 = 16;

/// A test on the low 32 bits of one argument, by its index.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Condition {
    AnyBit(u32, i32),
    Equals(u32, i32),
}

impl Condition {
    pub(crate) fn holds(self, args: &[u64; 6]) -> bool {
        match self {
            Self::AnyBit(index, bits) => args[index as usize] as i32 & bits != 0,
            Self::Equals(index, value) => args[index as usize] as i32 == value,
        }
    }
}

/// A BPF program.
pub(crate) struct Filter(Vec<sock_filter>);

impl Filter {
    /// Stops each of `calls` when all its conditions hold. A call may be listed several times.
    ///
    /// Programs for another processor pass.
    pub(crate) fn stopping<'c>(calls: impl IntoIterator<Item = (i64, &'c [Condition])>) -> Self {
        let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
        let skip_unless = |test, value, count| step(BPF_JMP | test | BPF_K, value, 0, count);
        let allow = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
        let stop = step(BPF_RET | BPF_K, libc::SECCOMP_RET_TRACE, 0, 0);

        let is_native = step(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH, 1, 0);
        let mut program = vec![load(ARCH), is_native, allow, load(NUMBER)];
        let (plain, conditional): (Vec<_>, Vec<_>) = calls
            .into_iter()
            .filter(|(number, _)| *number >= 0)
            .partition(|(_, conditions)| conditions.is_empty());
        // They share one return, since the kernel compiles the program again for each launch.
        for (index, (number, _)) in plain.iter().enumerate() {
            let further = (plain.len() - 1 - index) as u8;
            let is_last = further == 0;
            program.push(step(BPF_JMP | BPF_JEQ | BPF_K, *number as u32, further, is_last.into()));
        }
        program.extend(plain.first().map(|_| stop));
        for (number, conditions) in conditional {
            let mut left = 2 * conditions.len() as u8;
            program.push(skip_unless(BPF_JEQ, number as u32, left + 2));
            for condition in conditions {
                let (test, index, value) = match *condition {
                    Condition::AnyBit(index, bits) => (BPF_JSET, index, bits),
                    Condition::Equals(index, value) => (BPF_JEQ, index, value),
                };
                left -= 2;
                program.extend([load(ARGS + 8 * index), skip_unless(test, value as u32, left + 1)]);
            }
            program.extend([stop, load(NUMBER)]);
        }
        program.push(allow);
        Self(program)
    }

    fn install(&self) -> io::Result<()> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Without this flag, older kernels slow the tests down with a Spectre mitigation.
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
        // SAFETY: the kernel only reads the program, which outlives the calls.
        let installed = unsafe {
            let install = || libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) == 0;
            // Only root may install a filter and keep the right to gain privileges.
            install()
                || libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) == 0
                    && install()
        };
        if installed { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

/// How a process comes under the tracer: it sends its id, waits to be seized, and only then installs
/// the filter.
pub(crate) struct Handshake {
    pub(crate) tracer: UnixStream,
    pub(crate) tracer_pid: u32,
    pub(crate) filter: Option<Filter>,
}

impl Handshake {
    /// Does it for this process, and tells whether each step worked.
    pub(crate) fn run(&mut self) -> io::Result<bool> {
        // Under Yama only an ancestor may trace, unless the tracee names another.
        // SAFETY: this `prctl` touches no memory.
        unsafe {
            libc::prctl(libc::PR_SET_PTRACER, self.tracer_pid as usize, 0usize, 0usize, 0usize)
        };
        let mut reply = [0];
        self.tracer.write_all(&std::process::id().to_ne_bytes())?;
        self.tracer.read_exact(&mut reply)?;
        if reply != [TRACED] {
            return Ok(false);
        }
        let error = self.filter.as_ref().and_then(|filter| filter.install().err());
        let result = error.map_or(TRACED, |error| error.raw_os_error().unwrap_or(1) as u8);
        self.tracer.write_all(&[result])?;
        // The tracer hangs up once it has noted the failure.
        Ok(result == TRACED || self.tracer.read(&mut reply).map(|_| false)?)
    }

    /// Does it for the process of `command`. If the kernel refuses, the program starts untraced.
    /// If the tracer is gone, the program does not start.
    pub(crate) fn before_exec(mut self, command: &mut Command) {
        // SAFETY: `run` makes only plain system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || self.run().map(drop)) };
    }
}

/// The tracer's reading of the last byte of the handshake.
pub(crate) fn filter_error(byte: u8) -> Option<io::Error> {
    (byte != TRACED).then(|| io::Error::from_raw_os_error(byte.into()))
}
