use std::ffi::CString;
use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The absolute path with no link in it.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// Text that is the same for every path to one executable.
pub fn executable_id(path: &Path) -> io::Result<String> {
    let metadata = fs_err::metadata(path)?;
    Ok(format!("{}:{}", metadata.dev(), metadata.ino()))
}

/// Whether a search of PATH would stop at this file. A `noexec` mount makes it false.
pub fn is_executable(path: &Path) -> bool {
    path.is_file() && may(path, libc::X_OK)
}

/// Makes `link` point at `target`.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, link)
}

/// Makes a folder that only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub(crate) fn is_own_dir(path: &Path) -> bool {
    // SAFETY: `geteuid` touches no memory.
    let user = unsafe { libc::geteuid() };
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user)
}

pub(crate) fn short_temp_dir() -> Option<PathBuf> {
    canonical(Path::new("/tmp")).ok().filter(|dir| may(dir, libc::W_OK))
}

pub(crate) fn let_children_inherit(file: &File) {
    // SAFETY: the descriptor is open, and F_SETFD takes an integer.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0) };
}

/// Only folders change: a file here may be a hard link to one of the user's.
pub(crate) fn make_removable(path: &Path, metadata: &Metadata) {
    if metadata.is_dir() && metadata.mode() & 0o700 != 0o700 {
        let _ = std::fs::set_permissions(path, Permissions::from_mode(0o700));
    }
}

pub(crate) fn remove_file_or_link(path: &Path) -> io::Result<()> {
    std::fs::remove_file(path)
}

fn may(path: &Path, access: i32) -> bool {
    // SAFETY: the string ends in NUL, and outlives the call.
    CString::new(path.as_os_str().as_bytes())
        .is_ok_and(|path| unsafe { libc::access(path.as_ptr(), access) } == 0)
}
