//! The error that a refused call would have had anyway.
//!
//! A refused call never runs, so its result cannot be read. It is judged from the file system.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libc::{EACCES, EEXIST, EISDIR, ENOENT, ENOTDIR, ENOTEMPTY, EPERM};
use rustix::fs::{Access, AtFlags, CWD};

use super::proc;
use super::resolve::View;

/// What a call needs of one path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    /// Nothing is there yet.
    Absence,
    /// It is a file that can be written, or else it can be made.
    WritableOrAbsent,
    Writable,
    /// It is no directory, and can be removed.
    RemovableFile,
    /// It is an empty directory, and can be removed.
    RemovableDir,
    Movable,
    /// Whatever is there can be replaced.
    Replaceable,
    /// The caller may change its attributes.
    Ownership,
    Presence,
}

/// The errno that the call would get, if it is sure to fail.
pub(super) fn failure(
    view: View<'_>,
    path: &Path,
    found: Option<&Metadata>,
    need: Need,
) -> Option<i32> {
    let parent = || cannot_write(view, path.parent().unwrap_or(path));
    let Some(found) = found else {
        let creates = matches!(need, Need::Absence | Need::WritableOrAbsent | Need::Replaceable);
        let is_under_file = path
            .ancestors()
            .find_map(|dir| dir.metadata().ok())
            .is_some_and(|above| !above.is_dir());
        return match (is_under_file, creates) {
            (true, _) => Some(ENOTDIR),
            (false, true) => parent(),
            (false, false) => Some(ENOENT),
        };
    };
    match need {
        Need::Absence => Some(EEXIST),
        Need::Writable | Need::WritableOrAbsent | Need::RemovableFile if found.is_dir() => {
            Some(EISDIR)
        }
        Need::Writable | Need::WritableOrAbsent => cannot_write(view, path),
        Need::RemovableDir if !found.is_dir() => Some(ENOTDIR),
        Need::RemovableDir | Need::Replaceable if found.is_dir() && has_entries(path) => {
            Some(ENOTEMPTY)
        }
        Need::RemovableFile | Need::RemovableDir | Need::Movable | Need::Replaceable => parent(),
        // Whoever may write to a file may also set its times to now.
        Need::Ownership if [0, found.uid()].contains(&user(view)) => None,
        Need::Ownership => cannot_write(view, path).map(|_| EPERM),
        Need::Presence => None,
    }
}

fn has_entries(dir: &Path) -> bool {
    dir.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

fn cannot_write(view: View<'_>, path: &Path) -> Option<i32> {
    if let Err(errno) = rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::empty()) {
        return Some(errno.raw_os_error());
    }
    if !view.may_differ {
        return None;
    }
    let (user, metadata) = (user(view), path.metadata().ok()?);
    let in_group = || {
        proc::status(view.tid).is_some_and(|own| {
            own.fgid == metadata.gid() || own.groups.contains(&(metadata.gid() as _))
        })
    };
    let bit = match user {
        0 => return None,
        _ if user == metadata.uid() => libc::S_IWUSR,
        _ if in_group() => libc::S_IWGRP,
        _ => libc::S_IWOTH,
    };
    (metadata.mode() & bit == 0).then_some(EACCES)
}

/// The user that the thread acts as towards files.
fn user(view: View<'_>) -> u32 {
    let own = || view.may_differ.then(|| Some(proc::status(view.tid)?.fuid)).flatten();
    own().unwrap_or_else(|| rustix::process::geteuid().as_raw())
}
