//! Programs that fail in place of the real ones.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use testmain::Env;
use testmain::internal::{is_executable, say};

const FOLDER: &str = ".testenv-stand-ins";
/// Where a shell looks when PATH is unset.
const DEFAULT_PATH: &str = if cfg!(windows) { "" } else { "/usr/bin:/bin" };

fn refusal(program: &str) -> String {
    format!(
        "error: testenv blocked '{program}', which could reach your real credentials\n\
         help: to allow it, call unblock(\"{program}\") on the testenv::Builder, or for cargo tidytest \
         add it to 'unblock' in the tidytest settings of Cargo.toml\n"
    )
}

/// One file under many names, since a hard link is cheaper to make than a file.
pub(crate) fn install(home: &Path, programs: &[String]) -> io::Result<()> {
    let folder = home.join(FOLDER);
    fs_err::create_dir(&folder)?;
    let mut paths = programs.iter().map(|program| folder.join(file_name(program)));
    let Some(first) = paths.next() else { return Ok(()) };
    write_stand_in(&first)?;
    paths.try_for_each(|path| fs_err::hard_link(&first, path))
}

#[cfg(unix)]
fn write_stand_in(path: &Path) -> io::Result<()> {
    use std::io::Write;

    use fs_err::os::unix::fs::OpenOptionsExt;

    let message = refusal("${0##*/}").replace('"', "\\\"");
    let script = format!("#!/bin/sh\nprintf %s \"{message}\" >&2\nexit 1\n");
    fs_err::File::options()
        .write(true)
        .create_new(true)
        .mode(0o755)
        .open(path)?
        .write_all(script.as_bytes())
}

/// `Command` finds only an `.exe`, so this binary is copied, and knows its role by its folder.
#[cfg(windows)]
fn write_stand_in(path: &Path) -> io::Result<()> {
    fs_err::copy(std::env::current_exe()?, path).map(drop)
}

pub(crate) fn refuse_if_stand_in() {
    if cfg!(windows)
        && let Ok(executable) = std::env::current_exe()
        && executable.parent().is_some_and(|folder| folder.ends_with(FOLDER))
    {
        say(refusal(&executable.file_stem().unwrap_or_default().to_string_lossy()));
        std::process::exit(1);
    }
}

/// An outer sandbox's stand-ins are dropped, or they would overrule `unblock`.
pub(crate) fn put_on_path(env: Env, home: &Path) -> io::Result<Env> {
    let path = env.get("PATH").unwrap_or_else(|| OsString::from(DEFAULT_PATH));
    let rest = std::env::split_paths(&path).filter(|folder| !folder.ends_with(FOLDER));
    let path = std::env::join_paths([home.join(FOLDER)].into_iter().chain(rest));
    Ok(env.set(
        "PATH",
        path.map_err(|error| io::Error::other(format!("cannot put {home:?} on PATH: {error}")))?,
    ))
}

pub(crate) fn find(program: &str, search: &[PathBuf]) -> Option<PathBuf> {
    search.iter().map(|folder| folder.join(file_name(program))).find(|path| is_executable(path))
}

fn file_name(program: &str) -> String {
    format!("{program}{}", std::env::consts::EXE_SUFFIX)
}
