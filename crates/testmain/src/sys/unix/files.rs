use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use rustix::process::geteuid;

use crate::sys::EntryInfo;

pub(crate) fn executable_id(path: &Path) -> io::Result<String> {
    let metadata = fs_err::metadata(path)?;
    Ok(format!("{}:{}", metadata.dev(), metadata.ino()))
}

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Lets every user reach `dir` through `parent` and make entries in it, if this user is root.
pub(crate) fn open_to_other_users(parent: &Path, dir: &Path) -> io::Result<()> {
    if geteuid().is_root() {
        fs_err::set_permissions(parent, Permissions::from_mode(0o711))?;
        fs_err::set_permissions(dir, Permissions::from_mode(0o1777))?;
    }
    Ok(())
}

pub(crate) fn is_own_dir(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == geteuid().as_raw())
}

pub(crate) fn short_temp_dir() -> Option<PathBuf> {
    Path::new("/tmp")
        .canonicalize()
        .ok()
        .filter(|dir| rustix::fs::access(dir, Access::WRITE_OK).is_ok())
}

/// Reads an entry's metadata. Only `statx` tells a bind mount from its surroundings, and the time
/// of birth under musl.
#[cfg(target_os = "linux")]
pub(crate) fn entry_info(path: &Path) -> io::Result<EntryInfo> {
    use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, StatxTimestamp};
    use std::time::{Duration, UNIX_EPOCH};

    let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
    let found = match rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, wanted) {
        Err(rustix::io::Errno::NOSYS) => return portable_entry_info(path),
        found => found?,
    };
    let time =
        |time: StatxTimestamp| UNIX_EPOCH + Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec);
    let has_birth = found.stx_mask & StatxFlags::BTIME.bits() != 0;
    let is_dir = FileType::from_raw_mode(found.stx_mode.into()).is_dir();
    Ok(EntryInfo {
        is_dir,
        born: time(if has_birth { found.stx_btime } else { found.stx_mtime }),
        modified: time(found.stx_mtime),
        has_other_names: !is_dir && found.stx_nlink > 1,
        mount: (
            u64::from(found.stx_dev_major) << 32 | u64::from(found.stx_dev_minor),
            found.stx_mnt_id,
        ),
        is_locked: is_dir && found.stx_mode & 0o700 != 0o700,
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn entry_info(path: &Path) -> io::Result<EntryInfo> {
    portable_entry_info(path)
}

fn portable_entry_info(path: &Path) -> io::Result<EntryInfo> {
    let metadata = fs_err::symlink_metadata(path)?;
    Ok(EntryInfo {
        is_dir: metadata.is_dir(),
        born: metadata.created().or_else(|_| metadata.modified())?,
        modified: metadata.modified()?,
        has_other_names: !metadata.is_dir() && metadata.nlink() > 1,
        mount: (metadata.dev(), 0),
        // Only a directory's permissions matter, and a file may be a hard link to the user's.
        is_locked: metadata.is_dir() && metadata.mode() & 0o700 != 0o700,
    })
}

pub(crate) fn unlock(path: &Path) -> io::Result<()> {
    fs_err::set_permissions(path, Permissions::from_mode(0o700))
}

pub(crate) fn remove_file_or_link(path: &Path) -> io::Result<()> {
    fs_err::remove_file(path)
}
