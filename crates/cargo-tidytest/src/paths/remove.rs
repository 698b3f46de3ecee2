//! Removes a directory that holds only this tool's own files.

use std::io;
use std::path::Path;

use crate::sys;

/// Removes `path` and all that it holds, even the directories that a test has closed. It follows no link.
pub(crate) fn remove_all(path: &Path) -> io::Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if !found.is_dir() {
        return fs_err::remove_file(path);
    }
    if std::fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    sys::open_to_owner(path)?;
    for entry in fs_err::read_dir(path)? {
        remove_all(&entry?.path())?;
    }
    fs_err::remove_dir(path)
}
