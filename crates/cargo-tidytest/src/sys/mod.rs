//! All that differs between operating systems.

mod conditions;

use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::process::Command;

pub(crate) use self::conditions::*;

/// A file's inode and permission bits.
#[cfg(unix)]
pub(crate) fn inode_and_mode(metadata: &Metadata) -> (u64, u32) {
    use std::os::unix::fs::MetadataExt;
    (metadata.ino(), metadata.mode() & 0o7777)
}

/// When a file or its attributes last changed.
#[cfg(unix)]
pub(crate) fn changed(metadata: &Metadata) -> Option<std::time::SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let (seconds, nanos) =
        (metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    Some(std::time::UNIX_EPOCH + std::time::Duration::new(seconds, nanos))
}

/// How many hard links a file has.
#[cfg(unix)]
pub(crate) fn count_names(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::nlink(metadata)
}

/// Whether a file has more than one hard link.
pub(crate) fn has_other_names(metadata: &Metadata) -> bool {
    count_names(metadata) > 1
}

#[cfg(unix)]
pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs_err::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(unix)]
pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, link)
}

/// Starts `command` in place of this process. It returns only an error.
#[cfg(unix)]
pub(crate) fn replace_process(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

#[cfg(windows)]
pub(crate) fn replace_process(_command: &mut Command) -> io::Error {
    io::ErrorKind::Unsupported.into()
}

/// The files that this process has open, and that its children may inherit.
pub(crate) fn open_files() -> Vec<std::path::PathBuf> {
    let descriptors = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    descriptors.filter_map(|entry| entry.path().read_link().ok()).collect()
}

/// A file's inode and mode. Only traced runs need them, and Windows has no traced runs.
#[cfg(windows)]
pub(crate) fn inode_and_mode(_metadata: &Metadata) -> (u64, u32) {
    (0, 0)
}

#[cfg(windows)]
pub(crate) fn changed(metadata: &Metadata) -> Option<std::time::SystemTime> {
    metadata.modified().ok()
}

#[cfg(windows)]
pub(crate) fn count_names(_metadata: &Metadata) -> u64 {
    1
}

#[cfg(windows)]
pub(crate) fn set_mode(_path: &Path, _mode: u32) -> io::Result<()> {
    Ok(())
}

/// A copy, since a link needs developer mode.
#[cfg(windows)]
pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    fs_err::copy(target, link).map(drop)
}

/// The lower of the user's and the container's limits on threads, if there is one.
pub(crate) fn most_threads() -> Option<usize> {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let (limits, container) = (read("/proc/self/limits"), read("/sys/fs/cgroup/pids.max"));
    let user =
        limits.lines().find_map(|line| line.strip_prefix("Max processes")).unwrap_or_default();
    [user, &container].iter().filter_map(|text| text.split_whitespace().next()?.parse().ok()).min()
}

/// Sets the mask of new files' modes, where there is one.
pub(crate) fn set_umask(_mask: u32) {
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::from_bits_truncate(_mask as _));
}

/// Keeps this process, and all that it starts, from writing a core file.
pub(crate) fn forbid_core_dumps() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    }
}

/// Lets the owner list and change the directory at `path`, and nobody else enter it.
pub(crate) fn open_to_owner(path: &Path) -> io::Result<()> {
    set_mode(path, 0o700)
}

/// How many threads of the whole machine run or wait for a core, where the system tells.
pub(crate) fn runnable_threads() -> Option<usize> {
    let load = std::fs::read_to_string("/proc/loadavg").ok()?;
    load.split_whitespace().nth(3)?.split_once('/')?.0.parse().ok()
}

/// The processor time of a process and of the children that it has waited for, where the system tells.
pub(crate) fn processor_ticks(pid: u32) -> Option<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    times.map(|ticks| ticks.parse::<u64>().ok()).sum()
}

/// Whether this user may make entries in `dir`.
pub(crate) fn may_write(dir: &Path) -> bool {
    #[cfg(unix)]
    return rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok();
    #[cfg(not(unix))]
    dir.is_dir()
}

/// How many more bytes this user may write on the disk of `dir`, where the system tells.
pub(crate) fn free_space(_dir: &Path) -> Option<u64> {
    #[cfg(unix)]
    return rustix::fs::statvfs(_dir).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    #[cfg(not(unix))]
    None
}

/// A file's user and group, unless both are this process's own.
pub(crate) fn other_owner(_metadata: &Metadata) -> Option<(u32, u32)> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let owner = (_metadata.uid(), _metadata.gid());
        if owner != (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()) {
            return Some(owner);
        }
    }
    None
}

/// Gives `path` this user and group, if this process may. It follows no link.
pub(crate) fn set_owner(_path: &Path, (_user, _group): (u32, u32)) {
    #[cfg(unix)]
    let _ = std::os::unix::fs::lchown(_path, Some(_user), Some(_group));
}

/// This user's id, if `path` belongs to another user.
pub(crate) fn stranger_id(_path: &Path) -> Option<u32> {
    #[cfg(unix)]
    {
        let user = rustix::process::geteuid().as_raw();
        if _path.metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::uid(&found) != user) {
            return Some(user);
        }
    }
    None
}
