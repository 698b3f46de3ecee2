//! All that differs between operating systems.

use std::io;
use std::path::Path;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// The program that this process runs. On Linux it can be started even after a new build has replaced it.
pub(crate) fn this_program() -> io::Result<std::path::PathBuf> {
    let program = std::env::current_exe()?;
    Ok(if cfg!(target_os = "linux") && !program.exists() {
        "/proc/self/exe".into()
    } else {
        program
    })
}

/// Has Linux kill this process when the thread that started it ends.
pub(crate) fn die_with_parent() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
}

#[cfg(unix)]
mod unix {
    use std::io::Write;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    use fs_err::os::unix::fs::OpenOptionsExt;

    use super::{Path, io};

    pub(crate) const HOME: &str = "HOME";
    /// Where a shell looks when PATH is unset.
    pub(crate) const DEFAULT_PATH: &str = "/usr/bin:/bin";

    /// Makes a directory and those above it, private as the XDG standard demands of the runtime one.
    pub(crate) fn create_private_dirs(path: &Path) -> io::Result<()> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot make the directory {path:?}: {error}"))
        })
    }

    /// Whether a search of PATH would stop at this file. A `noexec` mount makes it false.
    pub(crate) fn is_executable(path: &Path) -> bool {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    }

    pub(crate) fn belongs_to_another_user(path: &Path) -> bool {
        path.metadata().is_ok_and(|metadata| metadata.uid() != rustix::process::geteuid().as_raw())
    }

    /// Writes a program that prints the refusal for its own name, and fails.
    pub(crate) fn write_stub(path: &Path, refusal: fn(&str) -> String) -> io::Result<()> {
        let message = refusal("${0##*/}").replace('"', "\\\"");
        let script = format!("#!/bin/sh\nprintf %s \"{message}\" >&2\nexit 1\n");
        fs_err::File::options()
            .write(true)
            .create_new(true)
            .mode(0o755)
            .open(path)?
            .write_all(script.as_bytes())
    }
}

#[cfg(windows)]
mod windows {
    use super::{Path, io};

    pub(crate) const HOME: &str = "USERPROFILE";
    pub(crate) const DEFAULT_PATH: &str = "";

    pub(crate) fn create_private_dirs(path: &Path) -> io::Result<()> {
        fs_err::create_dir_all(path)
    }

    pub(crate) fn is_executable(path: &Path) -> bool {
        path.is_file()
    }

    pub(crate) fn belongs_to_another_user(_path: &Path) -> bool {
        false
    }

    /// Copies this binary, since `Command` finds only an `.exe`. It knows its role by its directory.
    pub(crate) fn write_stub(path: &Path, _refusal: fn(&str) -> String) -> io::Result<()> {
        // Not `fs::copy`, which keeps the times: the stub would look older than the run.
        let mut binary = fs_err::File::open(std::env::current_exe()?)?;
        io::copy(&mut binary, &mut fs_err::File::create_new(path)?).map(drop)
    }
}
