use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// The absolute path with no link in it, and without the `\\?\` that many programs reject.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
}

/// Text that is the same for every path to one executable.
pub fn executable_id(path: &Path) -> io::Result<String> {
    Ok(fs_err::canonicalize(path)?.to_string_lossy().to_lowercase())
}

/// Whether a search of PATH would stop at this file.
pub fn is_executable(path: &Path) -> bool {
    path.is_file()
}

/// Makes `link` point at `target`. Windows allows it only in developer mode.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    if link.parent().unwrap_or(link).join(target).is_dir() {
        fs_err::os::windows::fs::symlink_dir(target, link)
    } else {
        fs_err::os::windows::fs::symlink_file(target, link)
    }
}

/// Makes a folder. Under the temp folder, which is per user, only this user can enter it.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

pub(crate) fn is_own_dir(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

pub(crate) fn short_temp_dir() -> Option<PathBuf> {
    None
}

/// No child outlives its supervisor here: the job object ends it.
pub(crate) fn let_children_inherit(_: &File) {}

#[expect(clippy::permissions_set_readonly_false, reason = "the lint is about Unix modes")]
pub(crate) fn make_removable(path: &Path, metadata: &Metadata) {
    let mut permissions = metadata.permissions();
    if permissions.readonly() && !metadata.is_symlink() {
        permissions.set_readonly(false);
        let _ = std::fs::set_permissions(path, permissions);
    }
}

pub(crate) fn remove_file_or_link(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.file_type().is_symlink_dir() {
        std::fs::remove_dir(path)
    } else {
        std::fs::remove_file(path)
    }
}
