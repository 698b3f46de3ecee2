//! What `/proc` tells about a process.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use procfs::FromBufRead;
use procfs::process::{FDTarget, MMPermissions, MemoryMap, MemoryMaps, Process, Stat, Status};

use super::sys::Tid;

pub(super) fn entry(tid: Tid, name: &str) -> PathBuf {
    format!("/proc/{}/{name}", tid.0).into()
}

/// The words of `cmdline` or `environ`.
pub(super) fn words(tid: Tid, name: &str) -> Vec<OsString> {
    let bytes = fs::read(entry(tid, name)).unwrap_or_default();
    let Some(bytes) = bytes.strip_suffix(b"\0") else { return Vec::new() };
    bytes.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned()).collect()
}

pub(super) fn argv(tid: Tid) -> Vec<String> {
    words(tid, "cmdline").iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// The command line or, where a process has none, its name.
pub(super) fn command(pid: Tid) -> String {
    match argv(pid).join(" ").trim_end() {
        "" => String::from_utf8_lossy(&thread_name(pid).unwrap_or_default()).into_owned(),
        line => line.to_owned(),
    }
}

pub(super) fn parent(pid: Tid) -> Option<Tid> {
    Some(Tid(open(pid)?.stat().ok()?.ppid as u32))
}

/// The first 15 bytes of the thread's name.
pub(super) fn thread_name(tid: Tid) -> Option<Vec<u8>> {
    let mut name = fs::read(entry(tid, "comm")).ok()?;
    name.pop();
    Some(name)
}

fn open(tid: Tid) -> Option<Process> {
    Process::new(tid.0 as i32).ok()
}

pub(super) fn status(tid: Tid) -> Option<Status> {
    open(tid)?.status().ok()
}

pub(super) fn threads(pid: Tid) -> impl Iterator<Item = Tid> {
    let all = open(pid).and_then(|process| process.tasks().ok());
    all.into_iter().flatten().flatten().map(|task| Tid(task.tid as u32))
}

/// The state and the CPU time of the one thread.
pub(super) fn thread_stat(tid: Tid) -> Option<Stat> {
    open(tid)?.task_from_tid(tid.0 as i32).ok()?.stat().ok()
}

pub(super) fn maps(tid: Tid) -> impl Iterator<Item = MemoryMap> {
    // A mapped file's name need not be UTF-8, which the parser asks for.
    let maps = fs::read(entry(tid, "maps")).unwrap_or_default();
    MemoryMaps::from_buf_read(String::from_utf8_lossy(&maps).as_bytes()).into_iter().flatten()
}

/// The address at which the kernel loaded the entry point of the process's program.
pub(super) fn entry_point(pid: Tid) -> Option<u64> {
    open(pid)?.auxv().ok()?.get(&libc::AT_ENTRY).copied()
}

/// The call that the thread sleeps in, with its first arguments.
pub(super) fn current_call(tid: Tid) -> Option<(i64, [u64; 4])> {
    let text = fs::read_to_string(entry(tid, "syscall")).ok()?;
    let mut words = text.split_whitespace();
    let call = words.next()?.parse().ok().filter(|&call| call >= 0)?;
    let mut args = words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    Some((call, [args.next()?, args.next()?, args.next()?, args.next()?]))
}

/// One line of `mountinfo`.
pub(super) struct Mount {
    pub(super) device: String,
    /// The type of its file system.
    pub(super) kind: String,
    /// The directory or the file of that file system that is mounted.
    pub(super) root: PathBuf,
    pub(super) point: PathBuf,
}

/// The thread's mounts, the oldest first.
pub(super) fn mounts(tid: Tid) -> Vec<Mount> {
    let unescaped = |text: &str| {
        let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", "\\")];
        escapes
            .iter()
            .fold(text.to_owned(), |text, (escape, plain)| text.replace(escape, plain))
            .into()
    };
    let all = open(tid).and_then(|process| process.mountinfo().ok()).into_iter().flatten();
    all.map(|mount| Mount {
        root: unescaped(&mount.root),
        point: unescaped(&mount.mount_point.to_string_lossy()),
        device: mount.majmin,
        kind: mount.fs_type,
    })
    .collect()
}

/// The mount points of FUSE file systems.
pub(super) fn fuse_mounts(tid: Tid) -> Vec<PathBuf> {
    mounts(tid)
        .into_iter()
        .filter(|mount| mount.kind.starts_with("fuse"))
        .map(|mount| mount.point)
        .collect()
}

/// The inode of each file that the process can write to: through a descriptor or a shared mapping.
///
/// It is `None` if the process hides them.
pub(super) fn files_open_to_write(pid: Tid) -> Option<Vec<u64>> {
    let entries = match fs::read_dir(entry(pid, "fd")) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return None,
        entries => entries.into_iter().flatten().flatten(),
    };
    // A descriptor's link has the permissions that the file was opened with.
    let writable =
        entries.filter(|link| link.metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0));
    let open = writable.filter_map(|link| link.path().metadata().ok()).map(|file| file.ino());
    let mapped =
        maps(pid).filter(|map| map.perms.contains(MMPermissions::SHARED)).map(|map| map.inode);
    Some(open.chain(mapped).collect())
}

/// Each open descriptor, and what it leads to.
pub(super) fn descriptors(tid: Tid) -> impl Iterator<Item = (i32, FDTarget)> {
    let open = open(tid).and_then(|process| process.fd().ok());
    open.into_iter().flatten().flatten().map(|info| (info.fd, info.target))
}

/// The name of the core file of process `pid`, if the kernel's pattern is a plain one.
pub(super) fn core_file_name(pid: Tid) -> Option<String> {
    let setting = |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok();
    let mut pattern = setting("core_pattern")?.trim_end().to_owned();
    if !pattern.contains("%p") && setting("core_uses_pid")?.trim_end() != "0" {
        pattern += ".%p";
    }
    Some(pattern.replace("%p", &pid.0.to_string()))
        .filter(|name| !name.contains(['%', '|', '/', '@']))
}

/// The inode of the thread's network namespace.
pub(super) fn network_namespace(tid: Tid) -> u64 {
    fs::metadata(entry(tid, "ns/net")).map_or(0, |metadata| metadata.ino())
}

/// A socket's protocol, such as `TCP` or `UDP`, for either version of IP.
pub(super) fn socket_protocol(tid: Tid, descriptor: i32) -> String {
    let mut name = [0; 32];
    let link = entry(tid, &format!("fd/{descriptor}"));
    let length = rustix::fs::getxattr(link, "system.sockprotoname", &mut name).unwrap_or(0);
    String::from_utf8_lossy(&name[..length])
        .trim_end_matches('\0')
        .trim_end_matches("v6")
        .to_owned()
}
