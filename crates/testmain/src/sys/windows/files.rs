use std::io;
use std::os::windows::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::sys::EntryInfo;

pub(crate) fn executable_id(path: &Path) -> io::Result<String> {
    Ok(fs_err::canonicalize(path)?.to_string_lossy().to_lowercase())
}

/// Makes a directory. Under the temp directory, which is per user, only this user can enter it.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

pub(crate) fn open_to_other_users(_parent: &Path, _dir: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn is_own_dir(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

pub(crate) fn short_temp_dir() -> Option<PathBuf> {
    None
}

/// A mounted volume reads as a link here, so removal never enters one.
pub(crate) fn entry_info(path: &Path) -> io::Result<EntryInfo> {
    let metadata = path.symlink_metadata()?;
    Ok(EntryInfo {
        is_dir: metadata.is_dir(),
        born: metadata.created()?,
        modified: metadata.modified()?,
        has_other_names: false,
        mount: (0, 0),
        is_locked: metadata.permissions().readonly() && !metadata.is_symlink(),
    })
}

#[expect(clippy::permissions_set_readonly_false, reason = "the lint is about Unix modes")]
pub(crate) fn unlock(path: &Path) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(false);
    std::fs::set_permissions(path, permissions)
}

pub(crate) fn remove_file_or_link(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.file_type().is_symlink_dir() {
        std::fs::remove_dir(path)
    } else {
        std::fs::remove_file(path)
    }
}
