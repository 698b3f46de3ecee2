//! The system calls that stop, and what each one asks for.

use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};

use super::sys::Condition::{self, AnyBit, Equals};
use super::sys::{Filter, legacy};

const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;
const WRITES: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// A path as a call names it.
#[derive(Clone, Copy, Debug)]
pub(super) struct PathArg {
    /// The descriptor that a relative path starts from.
    pub(super) dir: i32,
    /// The address of the text. With none, or with empty text, the path is `dir` itself.
    pub(super) text: u64,
    /// Whether a link at the end is followed.
    pub(super) follow: bool,
}

/// The address and the length of a `sockaddr`.
#[derive(Clone, Copy, Debug)]
pub(super) struct AddressArg(pub(super) u64, pub(super) u64);

#[derive(Clone, Copy, Debug)]
pub(super) enum Call {
    File(FileCall),
    Socket(SocketCall),
    /// `ptrace`, and whether it asks to be traced by its parent.
    Ptrace {
        trace_me: bool,
    },
    /// After this, the process may have other rights or mounts than the tracer.
    ChangeView,
    /// It opens a way to change files without a filtered call.
    Unseen(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum FileCall {
    Open {
        path: PathArg,
        flags: i32,
    },
    /// `openat2`, with the address of its `open_how`.
    OpenHow {
        path: PathArg,
        how: u64,
    },
    MakeDir(PathArg),
    /// It makes a symbolic link, a pipe or a device.
    MakeNode(PathArg),
    Unlink(PathArg),
    RemoveDir(PathArg),
    Rename {
        from: PathArg,
        to: PathArg,
        flags: u32,
    },
    Link {
        from: PathArg,
        to: PathArg,
    },
    Truncate(PathArg),
    SetAttributes {
        path: PathArg,
        mode: Option<u32>,
    },
    Lock(PathArg),
    LookUp(PathArg),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SocketCall {
    Bind {
        socket: i32,
        address: AddressArg,
    },
    Connect(AddressArg),
    SendTo(AddressArg),
    /// `sendmsg` or `sendmmsg`, with the address of its first `msghdr`.
    SendMessage(u64),
    /// `getsockname`, with the address of its buffer. It is how a test learns a port that the
    /// kernel chose.
    OwnAddress(u64),
}

/// A call's number, when it stops, and how its arguments read.
type Entry = (i64, &'static [Condition], fn([u64; 6]) -> Call);

#[rustfmt::skip]
const CALLS: &[Entry] = {
    use Call::{ChangeView, File, Ptrace, Socket, Unseen};
    use FileCall::*;
    use SocketCall::*;
    &[
        (libc::SYS_openat, &[AnyBit(2, WRITES)], |a| File(Open { path: at(a[0], a[1]), flags: a[2] as i32 })),
        (libc::SYS_unlinkat, &[], |a| File(if has(a[2], libc::AT_REMOVEDIR) { RemoveDir } else { Unlink }(at(a[0], a[1])))),
        (libc::SYS_statx, &[Equals(0, AT_FDCWD), AnyBit(2, AT_SYMLINK_NOFOLLOW)], |a| File(LookUp(cwd(a[1])))),
        (legacy::OPEN, &[AnyBit(1, WRITES)], |a| File(Open { path: cwd(a[0]), flags: a[1] as i32 })),
        (legacy::CREAT, &[], |a| File(Open { path: cwd(a[0]), flags: libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC })),
        (libc::SYS_openat2, &[], |a| File(OpenHow { path: at(a[0], a[1]), how: a[2] })),
        (legacy::MKDIR, &[], |a| File(MakeDir(cwd(a[0])))),
        (libc::SYS_mkdirat, &[], |a| File(MakeDir(at(a[0], a[1])))),
        (legacy::MKNOD, &[], |a| File(MakeNode(cwd(a[0])))),
        (libc::SYS_mknodat, &[], |a| File(MakeNode(at(a[0], a[1])))),
        (legacy::SYMLINK, &[], |a| File(MakeNode(cwd(a[1])))),
        (libc::SYS_symlinkat, &[], |a| File(MakeNode(at(a[1], a[2])))),
        (legacy::UNLINK, &[], |a| File(Unlink(cwd(a[0])))),
        (legacy::RMDIR, &[], |a| File(RemoveDir(cwd(a[0])))),
        (legacy::RENAME, &[], |a| File(Rename { from: cwd(a[0]), to: cwd(a[1]), flags: 0 })),
        (legacy::RENAMEAT, &[], |a| File(Rename { from: at(a[0], a[1]), to: at(a[2], a[3]), flags: 0 })),
        (libc::SYS_renameat2, &[], |a| File(Rename { from: at(a[0], a[1]), to: at(a[2], a[3]), flags: a[4] as u32 })),
        (legacy::LINK, &[], |a| File(Link { from: cwd(a[0]), to: cwd(a[1]) })),
        (libc::SYS_linkat, &[], |a| File(Link { from: at(a[0], a[1]).following(has(a[4], AT_SYMLINK_FOLLOW)), to: at(a[2], a[3]) })),
        (libc::SYS_truncate, &[], |a| File(Truncate(cwd(a[0]).following(true)))),
        (legacy::CHMOD, &[], |a| set_mode(cwd(a[0]).following(true), a[1])),
        (libc::SYS_fchmod, &[], |a| set_mode(at(a[0], 0), a[1])),
        (libc::SYS_fchmodat, &[], |a| set_mode(at(a[0], a[1]).following(true), a[2])),
        (FCHMODAT2, &[], |a| set_mode(flagged(a[0], a[1], a[3]), a[2])),
        (legacy::CHOWN, &[], |a| set(cwd(a[0]).following(true))),
        (legacy::LCHOWN, &[], |a| set(cwd(a[0]))),
        (libc::SYS_fchown, &[], |a| set(at(a[0], 0))),
        (libc::SYS_fchownat, &[], |a| set(flagged(a[0], a[1], a[4]))),
        (legacy::UTIME, &[], |a| set(cwd(a[0]).following(true))),
        (legacy::UTIMES, &[], |a| set(cwd(a[0]).following(true))),
        (legacy::FUTIMESAT, &[], |a| set(at(a[0], a[1]).following(true))),
        (libc::SYS_utimensat, &[], |a| set(flagged(a[0], a[1], a[3]))),
        (libc::SYS_setxattr, &[], |a| set(cwd(a[0]).following(true))),
        (libc::SYS_lsetxattr, &[], |a| set(cwd(a[0]))),
        (libc::SYS_fsetxattr, &[], |a| set(at(a[0], 0))),
        (SETXATTRAT, &[], |a| set(flagged(a[0], a[1], a[2]))),
        (libc::SYS_removexattr, &[], |a| set(cwd(a[0]).following(true))),
        (libc::SYS_lremovexattr, &[], |a| set(cwd(a[0]))),
        (libc::SYS_fremovexattr, &[], |a| set(at(a[0], 0))),
        (REMOVEXATTRAT, &[], |a| set(flagged(a[0], a[1], a[2]))),
        (libc::SYS_flock, &[AnyBit(1, libc::LOCK_SH | libc::LOCK_EX)], |a| File(Lock(at(a[0], 0)))),
        (libc::SYS_bind, &[], |a| Socket(Bind { socket: a[0] as i32, address: AddressArg(a[1], a[2]) })),
        (libc::SYS_connect, &[], |a| Socket(Connect(AddressArg(a[1], a[2])))),
        (libc::SYS_sendto, &[AnyBit(5, -1)], |a| Socket(SendTo(AddressArg(a[4], a[5])))),
        (libc::SYS_sendmsg, &[], |a| Socket(SendMessage(a[1]))),
        (libc::SYS_sendmmsg, &[], |a| Socket(SendMessage(a[1]))),
        (libc::SYS_getsockname, &[], |a| Socket(OwnAddress(a[1]))),
        (libc::SYS_ptrace, &[], |a| Ptrace { trace_me: a[0] == libc::PTRACE_TRACEME as u64 }),
        (libc::SYS_setuid, &[], |_| ChangeView),
        (libc::SYS_setreuid, &[], |_| ChangeView),
        (libc::SYS_setresuid, &[], |_| ChangeView),
        (libc::SYS_setfsuid, &[], |_| ChangeView),
        (libc::SYS_chroot, &[], |_| ChangeView),
        (libc::SYS_pivot_root, &[], |_| ChangeView),
        (libc::SYS_mount, &[], |_| ChangeView),
        (libc::SYS_move_mount, &[], |_| ChangeView),
        (libc::SYS_setns, &[], |_| ChangeView),
        (libc::SYS_io_uring_setup, &[], |_| Unseen("a test used io_uring")),
        (libc::SYS_open_by_handle_at, &[AnyBit(2, WRITES)], |_| Unseen("a test opened a file by its handle")),
    ]
};

pub(super) fn filter() -> Filter {
    Filter::stopping(CALLS.iter().map(|&(number, conditions, _)| (number, conditions)))
}

/// `None` for a call that a filter of the test's own has stopped.
pub(super) fn decode(number: i64, args: [u64; 6]) -> Option<Call> {
    CALLS.iter().find(|entry| entry.0 == number).map(|entry| entry.2(args))
}

/// Whether an `open` with these flags can change a path.
pub(super) fn opens_to_change(flags: i32) -> bool {
    flags & WRITES != 0 && flags & libc::O_PATH == 0 && flags & libc::O_TMPFILE != libc::O_TMPFILE
}

impl PathArg {
    pub(super) fn following(self, follow: bool) -> Self {
        Self { follow, ..self }
    }
}

fn at(dir: u64, text: u64) -> PathArg {
    PathArg { dir: dir as i32, text, follow: false }
}

fn cwd(text: u64) -> PathArg {
    at(AT_FDCWD as u64, text)
}

fn flagged(dir: u64, text: u64, flags: u64) -> PathArg {
    at(dir, text).following(!has(flags, AT_SYMLINK_NOFOLLOW))
}

fn has(flags: u64, flag: i32) -> bool {
    flags as i32 & flag != 0
}

fn set(path: PathArg) -> Call {
    Call::File(FileCall::SetAttributes { path, mode: None })
}

fn set_mode(path: PathArg, mode: u64) -> Call {
    Call::File(FileCall::SetAttributes { path, mode: Some(mode as u32) })
}
