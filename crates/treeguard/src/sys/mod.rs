//! All that differs between operating systems.

#[cfg(unix)]
mod own_output;

use std::ffi::{OsStr, OsString};
use std::path::Path;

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

/// Tells whether a file receives this process's output: directly, or through programs such as `tee`.
#[cfg(unix)]
pub(crate) fn receives_output() -> impl Fn(&Path) -> bool {
    let mut pids = vec![std::process::id()];
    // Under nextest, the output goes wherever nextest's own does.
    if std::env::var_os("NEXTEST_RUN_ID").is_some() {
        pids.push(testmain::process::test_runner_pid());
    }
    let files = if cfg!(target_os = "linux") {
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let inputs =
            processes.filter_map(|entry| descriptor(entry.file_name().to_str()?.parse().ok()?, 0));
        own_output::files(&pids, inputs.collect(), |pid| {
            let open = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            open.filter_map(|entry| descriptor(pid, entry.file_name().to_str()?.parse().ok()?))
                .collect()
        })
    } else {
        let lsof = std::process::Command::new("/usr/sbin/lsof")
            .args(["-nPw", "-d", "0-255", "-F", "pfatdn"])
            .output();
        own_output::files_in_lsof(
            &pids,
            &String::from_utf8_lossy(&lsof.map(|ran| ran.stdout).unwrap_or_default()),
        )
    };
    move |path| files.contains(path)
}

#[cfg(unix)]
fn descriptor(pid: u32, number: u32) -> Option<own_output::Descriptor> {
    use std::os::unix::fs::MetadataExt;
    let link = std::path::PathBuf::from(format!("/proc/{pid}/fd/{number}"));
    // The link has the permissions that the file was opened with.
    let writes = link.symlink_metadata().ok()?.mode() & 0o200 != 0;
    Some(own_output::Descriptor { pid, number, writes, target: link.read_link().ok()? })
}

/// Tells whether a file is this process's stdout or stderr.
#[cfg(windows)]
pub(crate) fn receives_output() -> impl Fn(&Path) -> bool {
    use same_file::Handle;
    let streams: Vec<_> = [Handle::stdout(), Handle::stderr()].into_iter().flatten().collect();
    move |path| Handle::from_path(path).is_ok_and(|file| streams.contains(&file))
}

/// Whether the system's own tools keep a cache of this `name` in the temp directory.
pub(crate) fn is_system_cache(name: &OsStr) -> bool {
    is_cache_of(std::env::consts::OS, &name.to_string_lossy())
}

/// Apple's `git`, `cc` and `python3` start through `xcrun`, which drafts its cache under a random ending.
fn is_cache_of(system: &str, name: &str) -> bool {
    system == "macos" && (name == "xcrun_db" || name.starts_with("xcrun_db-"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_apples_cache_on_macos_is_the_systems() {
        for (system, name, expected) in [
            ("macos", "xcrun_db", true),
            ("macos", "xcrun_db-gYHM3q4x", true),
            ("macos", "xcrun_dbs", false),
            ("macos", "db", false),
            ("linux", "xcrun_db", false),
        ] {
            assert_eq!(super::is_cache_of(system, name), expected, "{name} on {system}");
        }
    }
}
