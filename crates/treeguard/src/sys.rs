//! All that differs between operating systems.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// The metadata by which a file's change is seen. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileMeta {
    pub(crate) len: u64,
    pub(crate) mode: u32,
    pub(crate) modified: i64,
    /// The time of any change, which unlike `modified` cannot be set back.
    pub(crate) changed: i64,
    pub(crate) links: u32,
}

impl FileMeta {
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

    /// Virus scanners and indexers move Windows's change time, so the write time replaces it.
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

#[cfg(unix)]
pub(crate) fn to_units(text: &OsStr) -> &[u8] {
    text.as_encoded_bytes()
}

#[cfg(unix)]
pub(crate) fn from_units(bytes: Vec<u8>) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes)
}

#[cfg(windows)]
pub(crate) fn to_units(text: &OsStr) -> Vec<u16> {
    std::os::windows::ffi::OsStrExt::encode_wide(text).collect()
}

#[cfg(windows)]
pub(crate) fn from_units(units: Vec<u16>) -> OsString {
    std::os::windows::ffi::OsStringExt::from_wide(&units)
}

/// The files that this process's output goes to: directly, or through programs such as `tee`.
#[cfg(target_os = "linux")]
pub(crate) fn output_files() -> HashSet<PathBuf> {
    use std::os::unix::fs::MetadataExt;

    let list = |dir: PathBuf| {
        std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    // Each open file of a process, and whether it is open for writing.
    let open_files = |process: &PathBuf| {
        let describe = |link: PathBuf| {
            Some((link.read_link().ok()?, link.symlink_metadata().ok()?.mode() & 0o200 != 0))
        };
        list(process.join("fd")).filter_map(describe).collect::<Vec<_>>()
    };
    let streams = |process: &PathBuf| {
        ["fd/1", "fd/2"].map(|name| process.join(name).read_link().ok()).into_iter().flatten()
    };
    let mut outputs: HashSet<_> = streams(&"/proc/self".into()).collect();
    // Under nextest, the output goes wherever nextest's own does.
    if std::env::var_os("NEXTEST_RUN_ID").is_some() {
        outputs.extend(streams(&format!("/proc/{}", testmain::process::test_runner_pid()).into()));
    }
    let mut others: Vec<_> = list("/proc".into())
        .filter_map(|process| Some((process.join("fd/0").read_link().ok()?, process)))
        .collect();
    // A filter reads our pipe as its stdin.
    while let Some(index) =
        others.iter().position(|(stdin, _)| stdin.is_relative() && outputs.contains(stdin))
    {
        let (_, filter) = others.swap_remove(index);
        outputs.extend(
            open_files(&filter).into_iter().filter(|(_, writes)| *writes).map(|(file, _)| file),
        );
    }
    outputs
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn output_files() -> HashSet<PathBuf> {
    HashSet::new()
}
