//! All that differs between operating systems.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The metadata by which a file's change is seen. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Packed", into = "Packed")]
pub(crate) struct Stamp {
    pub(crate) len: u64,
    pub(crate) mode: u32,
    pub(crate) modified: i64,
    /// The time of any change, which unlike `modified` cannot be set back.
    pub(crate) changed: i64,
    pub(crate) links: u32,
}

type Packed = (u64, u32, i64, i64, u32);

impl From<Packed> for Stamp {
    fn from((len, mode, modified, changed, links): Packed) -> Self {
        Self { len, mode, modified, changed, links }
    }
}

impl From<Stamp> for Packed {
    fn from(stamp: Stamp) -> Self {
        (stamp.len, stamp.mode, stamp.modified, stamp.changed, stamp.links)
    }
}

impl Stamp {
    #[cfg(unix)]
    pub(crate) fn of(metadata: &walkdir::Metadata) -> Self {
        use walkdir::os::unix::MetadataExt;
        let nanos =
            |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            len: metadata.len(),
            mode: metadata.mode(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
            links: metadata.nlink() as u32,
        }
    }

    /// Virus scanners and indexers move Windows's change time, so the write time stands in for it.
    #[cfg(windows)]
    pub(crate) fn of(metadata: &walkdir::Metadata) -> Self {
        use walkdir::os::windows::MetadataExt;
        const TICKS_TO_1970: i64 = 116_444_736_000_000_000;
        let modified =
            (metadata.last_write_time() as i64).wrapping_sub(TICKS_TO_1970).wrapping_mul(100);
        let mode =
            u32::from(metadata.permissions().readonly()) | u32::from(metadata.is_symlink()) << 1;
        Self { len: metadata.len(), mode, modified, changed: modified, links: 1 }
    }
}

/// The files under `root` that something other than the tests has open for writing: our own
/// redirected output, a `tee` beside us, or an older process such as an editor.
#[cfg(target_os = "linux")]
pub(crate) fn files_written_from_outside(root: &Path) -> HashSet<PathBuf> {
    use std::os::unix::fs::MetadataExt;

    let parent_and_start = |process: &Path| {
        let stat = std::fs::read(process.join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        Some((fields.nth(1)?.parse::<u32>().ok()?, fields.nth(17)?.parse::<u64>().ok()?))
    };
    let list = |folder: &Path| {
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let Some((own_parent, own_start)) = parent_and_start(Path::new("/proc/self")) else {
        return HashSet::new();
    };
    let own_pid = std::process::id();
    let outsiders = list(Path::new("/proc")).filter(|process| {
        let pid = process.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok());
        // Orphans of the tests go to process 1, so its children are not known to be siblings.
        let is_outside = |(parent, start)| start < own_start || parent == own_parent && parent != 1;
        pid.is_some_and(|pid| pid != own_pid) && parent_and_start(process).is_some_and(is_outside)
    });
    outsiders
        .flat_map(|process| list(&process.join("fd")).collect::<Vec<_>>())
        .chain(["/proc/self/fd/1", "/proc/self/fd/2"].map(PathBuf::from))
        .filter(|link| link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0))
        .filter_map(|link| Some(link.read_link().ok()?.strip_prefix(root).ok()?.to_owned()))
        .collect()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn files_written_from_outside(_root: &Path) -> HashSet<PathBuf> {
    HashSet::new()
}
