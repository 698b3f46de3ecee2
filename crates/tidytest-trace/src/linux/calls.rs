//! The system calls that stop, and what each one asks for.

use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};

use super::failures;
use super::sys::Condition::{self, AnyBit, Equals};
use super::sys::{Filter, Tid, legacy};
use crate::{BlindSpot, Launch, Pause};

const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;
/// How the paths of the system's own files start.
const SYSTEM_DIRS: [&[u8; 4]; 6] = [b"/pro", b"/sys", b"/dev", b"/etc", b"/usr", b"/lib"];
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
    /// It mounts something, and so changes the view too.
    Mount,
    /// It opens a way to change files without a filtered call.
    Unseen(BlindSpot),
    /// A write to stdout that may be the heading of libtest's list of failures, with its address.
    Heading(u64),
    /// A thread gives itself the name at this address.
    NameThread(u64),
    Lock(LockCall),
    /// It changes the current directory, to this path if it names one.
    ChangeDir(Option<PathArg>),
    /// It starts the program at this path, with the address of its arguments.
    Exec(PathArg, u64),
    /// It starts to watch a path for changes.
    Watch(PathArg),
    /// A wait that does not block, for this process or else for any.
    TryWait(Option<u32>),
    /// It cannot work as it would untraced, and asks for this.
    Denied(&'static str),
    /// It opens the path at this address to read.
    OpenToRead(u64),
    /// It draws random bytes or lists a directory, which is the steerer's business.
    Steered,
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
    LookUp(PathArg),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum LockCall {
    /// `flock`, with its operation.
    Whole { descriptor: i32, operation: i32 },
    /// `fcntl`, with the address of its `flock`.
    Range { descriptor: i32, range: u64 },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SocketCall {
    Bind {
        socket: i32,
        address: AddressArg,
    },
    /// `connect` or `sendto`.
    Reach {
        socket: i32,
        address: AddressArg,
    },
    /// `sendmsg` or `sendmmsg`, with the address of its first header and the number of headers.
    SendMessages {
        socket: i32,
        headers: u64,
        count: u32,
    },
    /// `setsockopt` to join a multicast group, with its option and the address of its value.
    Join {
        socket: i32,
        option: i32,
        value: u64,
    },
    /// `getsockname`, with the address of its buffer. It is how a test learns a port that the
    /// kernel chose.
    OwnAddress {
        socket: i32,
        buffer: u64,
    },
}

/// A call's number, when it stops, and how its arguments read.
type Entry = (i64, &'static [Condition], fn([u64; 6]) -> Call);

#[rustfmt::skip]
const CALLS: &[Entry] = {
    use Call::{ChangeView, Denied, File, Heading, Lock, Ptrace, Socket, TryWait, Unseen, Watch};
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
        (libc::SYS_flock, &[], |a| Lock(LockCall::Whole { descriptor: a[0] as i32, operation: a[1] as i32 })),
        (libc::SYS_fcntl, &[Equals(1, libc::F_SETLK)], lock_range),
        (libc::SYS_fcntl, &[Equals(1, libc::F_SETLKW)], lock_range),
        (libc::SYS_fcntl, &[Equals(1, libc::F_OFD_SETLK)], lock_range),
        (libc::SYS_fcntl, &[Equals(1, libc::F_OFD_SETLKW)], lock_range),
        (libc::SYS_write, &[Equals(0, 1), Equals(2, failures::HEADING.len() as i32)], |a| Heading(a[1])),
        (libc::SYS_bind, &[], |a| Socket(Bind { socket: a[0] as i32, address: AddressArg(a[1], a[2]) })),
        (libc::SYS_connect, &[], |a| Socket(Reach { socket: a[0] as i32, address: AddressArg(a[1], a[2]) })),
        (libc::SYS_sendto, &[AnyBit(5, -1)], |a| Socket(Reach { socket: a[0] as i32, address: AddressArg(a[4], a[5]) })),
        (libc::SYS_sendmsg, &[], |a| Socket(SendMessages { socket: a[0] as i32, headers: a[1], count: 1 })),
        (libc::SYS_sendmmsg, &[], |a| Socket(SendMessages { socket: a[0] as i32, headers: a[1], count: a[2] as u32 })),
        (libc::SYS_setsockopt, &[Equals(1, libc::IPPROTO_IP), Equals(2, libc::IP_ADD_MEMBERSHIP)], join),
        (libc::SYS_setsockopt, &[Equals(1, libc::IPPROTO_IPV6), Equals(2, libc::IPV6_ADD_MEMBERSHIP)], join),
        (libc::SYS_getsockname, &[], |a| Socket(OwnAddress { socket: a[0] as i32, buffer: a[1] })),
        (libc::SYS_ptrace, &[], |a| Ptrace { trace_me: a[0] == libc::PTRACE_TRACEME as u64 }),
        // A sanitizer's leak check starts such a process, to trace the threads of its own.
        (libc::SYS_clone, &[AnyBit(0, libc::CLONE_UNTRACED)], |_| Denied("ptrace")),
        (libc::SYS_seccomp, &[Equals(0, libc::SECCOMP_SET_MODE_STRICT as i32)], |_| Denied("seccomp's strict mode")),
        (libc::SYS_prctl, &[Equals(0, libc::PR_SET_SECCOMP), Equals(1, libc::SECCOMP_MODE_STRICT as i32)], |_| Denied("seccomp's strict mode")),
        (libc::SYS_prctl, &[Equals(0, libc::PR_GET_SECCOMP)], |_| Denied("a process with no seccomp filter")),
        (libc::SYS_seccomp, &[Equals(0, libc::SECCOMP_SET_MODE_FILTER as i32), AnyBit(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)], |_| Unseen(BlindSpot::OwnSupervisor)),
        (libc::SYS_wait4, &[AnyBit(2, libc::WNOHANG)], |a| TryWait(if a[0] as i32 > 0 { Some(a[0] as u32) } else { None })),
        (libc::SYS_waitid, &[AnyBit(3, libc::WNOHANG)], |a| TryWait(if a[0] == libc::P_PID.into() { Some(a[1] as u32) } else { None })),
        // A pidfd may be one that does not block.
        (libc::SYS_waitid, &[Equals(0, libc::P_PIDFD as i32)], |_| TryWait(None)),
        (libc::SYS_inotify_add_watch, &[], |a| Watch(cwd(a[1]).following(true))),
        (libc::SYS_fanotify_mark, &[], |a| Watch(at(a[3], a[4]).following(true))),
        (libc::SYS_setuid, &[], |_| ChangeView),
        (libc::SYS_setreuid, &[], |_| ChangeView),
        (libc::SYS_setresuid, &[], |_| ChangeView),
        (libc::SYS_setfsuid, &[], |_| ChangeView),
        (libc::SYS_chroot, &[], |_| ChangeView),
        (libc::SYS_pivot_root, &[], |_| ChangeView),
        (libc::SYS_mount, &[], |_| Call::Mount),
        (libc::SYS_move_mount, &[], |_| Call::Mount),
        (libc::SYS_setns, &[], |_| ChangeView),
        (libc::SYS_io_uring_setup, &[], |_| Unseen(BlindSpot::IoUring)),
        (libc::SYS_open_by_handle_at, &[AnyBit(2, WRITES)], |_| Unseen(BlindSpot::FileHandle)),
    ]
};

/// The calls that only look for a path.
#[rustfmt::skip]
const LOOKUPS: &[Entry] = &[
    (libc::SYS_openat, &[], |a| look_up(at(a[0], a[1]))),
    (libc::SYS_statx, &[], |a| look_up(at(a[0], a[1]))),
    (libc::SYS_newfstatat, &[], |a| look_up(at(a[0], a[1]))),
    (libc::SYS_faccessat, &[], |a| look_up(at(a[0], a[1]))),
    (libc::SYS_faccessat2, &[], |a| look_up(at(a[0], a[1]))),
    (legacy::OPEN, &[], |a| look_up(cwd(a[0]))),
    (legacy::STAT, &[], |a| look_up(cwd(a[0]))),
    (legacy::LSTAT, &[], |a| look_up(cwd(a[0]))),
    (legacy::ACCESS, &[], |a| look_up(cwd(a[0]))),
    (libc::SYS_chdir, &[], |a| look_up(cwd(a[0]))),
    (libc::SYS_execve, &[], |a| Call::Exec(cwd(a[0]), a[1])),
];

const NAMING: &[Entry] =
    &[(libc::SYS_prctl, &[Equals(0, libc::PR_SET_NAME)], |a| Call::NameThread(a[1]))];

const FORCED: &[Entry] = &[
    (libc::SYS_chdir, &[], |a| Call::ChangeDir(Some(cwd(a[0])))),
    (libc::SYS_fchdir, &[], |_| Call::ChangeDir(None)),
    (libc::SYS_openat, &[], |a| Call::OpenToRead(a[1])),
];

const STEERED: &[Entry] = &[
    (libc::SYS_getrandom, &[], |_| Call::Steered),
    (libc::SYS_getdents64, &[], |_| Call::Steered),
];

fn entries(launch: &Launch) -> impl Iterator<Item = &'static Entry> {
    let groups = [
        (true, CALLS),
        (launch.lists_tests || launch.steering.is_some(), NAMING),
        (launch.steering.is_some(), STEERED),
        (launch.schedule.is_some(), FORCED),
        (launch.watches_lookups, LOOKUPS),
    ];
    groups.into_iter().filter(|(is_on, _)| *is_on).flat_map(|(_, entries)| entries)
}

pub(super) fn filter(launch: &Launch) -> Filter {
    Filter::stopping(entries(launch).map(|&(number, conditions, _)| (number, conditions)))
}

/// `None` for a call that a filter of the test's own has stopped.
pub(super) fn decode(launch: &Launch, number: i64, args: [u64; 6]) -> Option<Call> {
    let matches = |(known, conditions, _): &&Entry| {
        *known == number && conditions.iter().all(|condition| condition.holds(&args))
    };
    entries(launch).find(matches).map(|(_, _, decode)| decode(args))
}

/// Whether an `open` with these flags can change a path.
pub(super) fn opens_to_change(flags: i32) -> bool {
    flags & WRITES != 0 && flags & libc::O_PATH == 0 && flags & libc::O_TMPFILE != libc::O_TMPFILE
}

impl Call {
    /// Whether it can change a file or reach a server.
    pub(super) fn may_change(self) -> bool {
        match self {
            Self::File(FileCall::LookUp(_)) | Self::Socket(SocketCall::OwnAddress { .. }) => false,
            Self::File(_) | Self::Socket(_) | Self::Unseen(_) | Self::Mount => true,
            _ => false,
        }
    }

    /// The pause that follows it under a forced schedule.
    pub(super) fn pause_after(self, tid: Tid) -> Option<Pause> {
        match self {
            // libc reads the system's files for whichever test first needs them.
            Self::OpenToRead(path) => {
                let start: [u8; 4] = tid.read_array(path).ok()?;
                if !SYSTEM_DIRS.contains(&&start) { Some(Pause::Read) } else { None }
            }
            Self::ChangeDir(_) => Some(Pause::ChangeDir),
            Self::File(FileCall::Open { .. }) => Some(Pause::Open),
            Self::File(FileCall::LookUp(_)) | Self::Socket(SocketCall::OwnAddress { .. }) => None,
            Self::File(_) | Self::Socket(_) => Some(Pause::Call),
            _ => None,
        }
    }
}

impl PathArg {
    pub(super) fn descriptor(descriptor: i32) -> Self {
        at(descriptor as u64, 0)
    }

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

fn look_up(path: PathArg) -> Call {
    Call::File(FileCall::LookUp(path))
}

fn lock_range(args: [u64; 6]) -> Call {
    Call::Lock(LockCall::Range { descriptor: args[0] as i32, range: args[2] })
}

fn join(args: [u64; 6]) -> Call {
    Call::Socket(SocketCall::Join {
        socket: args[0] as i32,
        option: args[2] as i32,
        value: args[3],
    })
}

fn set(path: PathArg) -> Call {
    Call::File(FileCall::SetAttributes { path, mode: None })
}

fn set_mode(path: PathArg, mode: u64) -> Call {
    Call::File(FileCall::SetAttributes { path, mode: Some(mode as u32) })
}
