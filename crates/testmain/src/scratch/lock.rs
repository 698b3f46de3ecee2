//! The lock file that marks a scratch directory, and says who needs it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use crate::sys;

pub(super) const PREFIX: &str = "tidy-";
pub(super) const LOCK: &str = "tidytest.lock";
/// The lock file's text. Process ids may follow: the directory stays while any of them lives.
pub(super) const STAMP: &str = "tidytest scratch ";

/// Whether `path` is a scratch directory, which is never a test's leak.
pub fn is_scratch(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        && path.join(LOCK).exists()
}

/// Opens a file to lock, and makes it if need be.
pub(super) fn open(path: &Path) -> io::Result<File> {
    Ok(fs_err::File::options().read(true).append(true).create(true).open(path)?.into_file())
}

pub(super) fn add_owner(mut lock: &File, pid: u32) -> io::Result<()> {
    lock.write_all(format!("{pid} ").as_bytes())
}

/// Fails if `dir` was removed, or made afresh, since `lock` was opened.
pub(super) fn check_still_there(dir: &Path, lock: &File) -> io::Result<()> {
    let held = same_file::Handle::from_file(lock.try_clone()?)?;
    let same = held == same_file::Handle::from_path(dir.join(LOCK))?;
    if same { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// Locks `dir` if it is a scratch directory of this user's that nobody needs.
pub(super) fn claim_orphan(dir: &Path) -> Option<File> {
    if !is_scratch(dir) || !sys::is_own_dir(dir) {
        return None;
    }
    let lock = File::open(dir.join(LOCK)).ok()?;
    lock.try_lock().ok()?;
    check_still_there(dir, &lock).ok()?;
    let mut text = String::new();
    (&lock).take(1 << 16).read_to_string(&mut text).ok()?;
    let mut owners = text.strip_prefix(STAMP)?.split_whitespace();
    (!owners.any(|owner| owner.parse().is_ok_and(sys::is_alive))).then_some(lock)
}
