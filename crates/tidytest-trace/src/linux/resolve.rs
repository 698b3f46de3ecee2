//! Turns a call's path into the absolute one that the kernel will reach.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, StatVfsMountFlags, openat2, statvfs};
use rustix::io::Errno;

use super::calls::PathArg;
use super::sys::Tid;
use super::{mounts, proc};
use crate::BlindSpot;

/// As many links as Linux follows in one path.
const MOST_LINKS: u32 = 40;
const PATH_MAX: usize = 4096;
/// Most paths fit, and a short read is cheaper.
const SHORT_PATH: usize = 256;

/// Why a call has no path.
#[derive(Debug)]
pub(super) enum Unresolved {
    /// It will fail, or it is about something with no name, such as a pipe.
    NoPath,
    /// The tracer cannot tell, for this reason.
    Unseen(BlindSpot),
}

/// The file system as one stopped thread sees it.
#[derive(Clone, Copy)]
pub(super) struct View<'s> {
    pub(super) tid: Tid,
    pub(super) pid: Tid,
    /// Whether it may have another root, other mounts or other rights than the tracer.
    pub(super) may_differ: bool,
    /// A canonical directory that is known to hold no link of either kind.
    pub(super) plain_dir: Option<&'s Path>,
    /// The FUSE mounts that a traced thread may have to answer for. Looking inside one could wait for ever.
    pub(super) served_mounts: &'s [PathBuf],
}

impl View<'_> {
    pub(super) fn path(self, arg: PathArg) -> Result<PathBuf, Unresolved> {
        self.resolve(arg.dir, &self.text(arg.text)?, arg.follow)
    }

    /// The path that a call would change. There is none if the thread's own mount makes it read-only.
    pub(super) fn path_to_change(self, arg: PathArg) -> Result<PathBuf, Unresolved> {
        self.find(arg.dir, &self.text(arg.text)?, arg.follow, true)
    }

    /// The path as the call spells it.
    pub(super) fn text(self, address: u64) -> Result<PathBuf, Unresolved> {
        if address == 0 {
            return Ok(PathBuf::new());
        }
        for size in [SHORT_PATH, PATH_MAX] {
            let mut text = vec![0; size];
            let length = self.tid.read(address, &mut text).map_err(unresolved)?;
            if let Some(end) = memchr::memchr(0, &text[..length]) {
                text.truncate(end);
                return Ok(OsString::from_vec(text).into());
            }
        }
        Err(Unresolved::NoPath)
    }

    pub(super) fn resolve(
        self,
        dir: i32,
        text: &Path,
        follow: bool,
    ) -> Result<PathBuf, Unresolved> {
        self.find(dir, text, follow, false)
    }

    fn find(
        self,
        dir: i32,
        text: &Path,
        follow: bool,
        is_change: bool,
    ) -> Result<PathBuf, Unresolved> {
        let root = if self.may_differ { self.link("root")? } else { "/".into() };
        let start = self.start(dir, text)?;
        if let Some(path) = self.direct_path(&start, text, follow) {
            return Ok(path);
        }
        let mut walk = Walk { view: self, root, path: start, links_left: MOST_LINKS };
        walk.along(text, follow)?;
        if self.may_differ {
            walk.through_mounts(follow || text.as_os_str().is_empty(), is_change)
        } else {
            Ok(walk.path)
        }
    }

    /// The absolute path with no `.` or `..`, by its text alone.
    pub(super) fn without_dots(self, dir: i32, text: &Path) -> Result<PathBuf, Unresolved> {
        let mut path = self.start(dir, text)?;
        for part in text.components().filter(|part| *part != Component::CurDir) {
            match part {
                Component::ParentDir => drop(path.pop()),
                part => path.push(part),
            }
        }
        Ok(path)
    }

    /// The directory that `text` starts from.
    fn start(self, dir: i32, text: &Path) -> Result<PathBuf, Unresolved> {
        match dir {
            _ if text.is_absolute() => Ok(PathBuf::new()),
            libc::AT_FDCWD => self.link("cwd"),
            descriptor => self.link(&format!("fd/{descriptor}")),
        }
    }

    pub(super) fn is_served_by_tests(self, path: &Path) -> bool {
        self.served_mounts.iter().any(|mount| path.starts_with(mount))
    }

    /// Whether `path` lies in the plain directory.
    pub(super) fn is_plain(self, path: &Path) -> bool {
        let rest = self
            .plain_dir
            .and_then(|dir| path.as_os_str().as_bytes().strip_prefix(dir.as_os_str().as_bytes()));
        rest.is_some_and(|rest| rest.starts_with(b"/"))
    }

    /// The path, if it has no `..` and no link. That saves a system call for each part.
    fn direct_path(self, start: &Path, text: &Path, follow: bool) -> Option<PathBuf> {
        let mut path = Vec::with_capacity(start.as_os_str().len() + text.as_os_str().len() + 1);
        for part in [start, text]
            .map(|path| path.as_os_str().as_bytes().split(|&byte| byte == b'/'))
            .into_iter()
            .flatten()
        {
            match part {
                b"" | b"." => {}
                b".." => return None,
                name => {
                    path.push(b'/');
                    path.extend(name);
                }
            }
        }
        let path = PathBuf::from(OsString::from_vec(path));
        let followed = if follow { &path } else { path.parent()? };
        let sees_the_same =
            !self.may_differ && self.served_mounts.is_empty() && !text.as_os_str().is_empty();
        if self.is_plain(&path) || sees_the_same && has_no_link(followed) {
            Some(path)
        } else {
            None
        }
    }

    fn link(self, name: &str) -> Result<PathBuf, Unresolved> {
        let target = proc::entry(self.tid, name).read_link().map_err(unresolved)?;
        if target.is_absolute() && !is_deleted(&target) {
            Ok(target)
        } else {
            Err(Unresolved::NoPath)
        }
    }
}

struct Walk<'s> {
    view: View<'s>,
    root: PathBuf,
    path: PathBuf,
    links_left: u32,
}

impl Walk<'_> {
    fn along(&mut self, text: &Path, follow_last: bool) -> Result<(), Unresolved> {
        let mut parts = text.components().peekable();
        self.check_mount()?;
        while let Some(part) = parts.next() {
            match part {
                Component::RootDir => self.path.clone_from(&self.root),
                Component::ParentDir if !self.as_seen().is_dir() => return Err(Unresolved::NoPath),
                Component::ParentDir if self.path != self.root => drop(self.path.pop()),
                Component::Normal(name) => {
                    self.path.push(name);
                    self.check_mount()?;
                    if follow_last || parts.peek().is_some() {
                        self.follow_link()?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The path that has been reached, from the thread's root. The kernel's own directories hold no mount of a file.
    fn inside(&self) -> Option<&Path> {
        self.path
            .strip_prefix(&self.root)
            .ok()
            .filter(|inside| self.view.may_differ && !inside.starts_with("proc"))
    }

    /// The path by which the tracer sees what the thread has there.
    fn as_seen(&self) -> PathBuf {
        self.inside()
            .map_or_else(|| self.path.clone(), |inside| mounts::through_root(self.view.tid, inside))
    }

    /// The tracer's own name for the path that has been reached, which may lie in a mount of the thread's.
    ///
    /// A call that `is_on_target` acts on what is mounted at the path. Any other acts on the directory above.
    fn through_mounts(self, is_on_target: bool, is_change: bool) -> Result<PathBuf, Unresolved> {
        let Some(inside) = self.inside() else { return Ok(self.path) };
        let identity =
            |path: &Path| path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()));
        // With a dot, the link to the root is followed even if nothing comes after it.
        let seen =
            |inside: &Path| mounts::through_root(self.view.tid, &Path::new(".").join(inside));
        let mut candidates = inside.ancestors().skip(usize::from(!is_on_target));
        let Some((known, found)) =
            candidates.find_map(|known| Some((known, identity(&seen(known))?)))
        else {
            return Ok(self.path);
        };
        if is_change
            && statvfs(seen(known))
                .is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY))
        {
            return Err(Unresolved::NoPath);
        } else if identity(&self.root.join(known)) == Some(found) {
            return Ok(self.path);
        }
        let real = mounts::real_path(self.view.tid, known)
            .ok_or(Unresolved::Unseen(BlindSpot::OwnMount))?;
        Ok(real.iter().chain(inside.strip_prefix(known).unwrap_or(inside)).collect())
    }

    fn check_mount(&self) -> Result<(), Unresolved> {
        if self.view.is_served_by_tests(&self.path) {
            Err(Unresolved::Unseen(BlindSpot::OwnMount))
        } else {
            Ok(())
        }
    }

    fn follow_link(&mut self) -> Result<(), Unresolved> {
        let target = match self.path.as_os_str().as_bytes() {
            b"/proc/self" => self.view.pid.0.to_string().into(),
            b"/proc/thread-self" => self.view.tid.0.to_string().into(),
            _ if self.path == self.root => return Ok(()),
            _ => match self.as_seen().read_link() {
                Ok(target) => target,
                // A name that is too long by itself only fails the call.
                Err(error)
                    if error.kind() == io::ErrorKind::InvalidFilename
                        && self.as_seen().as_os_str().len() >= PATH_MAX =>
                {
                    return Err(unresolved(error));
                }
                Err(_) => return Ok(()),
            },
        };
        if self.links_left == 0 || self.path.starts_with("/proc") && is_deleted(&target) {
            return Err(Unresolved::NoPath);
        }
        self.links_left -= 1;
        self.path.pop();
        self.along(&target, true)
    }
}

/// Whether the kernel can tell, in one call, that no part of `path` is a symbolic link.
///
/// A path that is missing has none. It is `false` wherever that cannot be told, so the caller
/// must then look at each part.
pub fn has_no_link(path: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    matches!(opened, Ok(_) | Err(Errno::NOENT))
}

/// `/proc` marks an open file that has lost its name in this way.
fn is_deleted(target: &Path) -> bool {
    target.as_os_str().as_bytes().ends_with(b" (deleted)")
}

pub(super) fn unresolved(error: io::Error) -> Unresolved {
    match error.raw_os_error() {
        // The call itself fails for these too, or its thread is gone.
        Some(libc::EFAULT | libc::ENOENT | libc::ESRCH) => Unresolved::NoPath,
        Some(libc::ENAMETOOLONG) => Unresolved::Unseen(BlindSpot::LongPath),
        _ => Unresolved::Unseen(BlindSpot::HiddenMemory),
    }
}
