//! Programs that fail in place of the real ones.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use testmain::Env;

use crate::sys;

pub(crate) const DIR: &str = ".testenv-stubs";

/// Makes one file under many names, since a hard link is cheaper to make than a file.
pub(crate) fn install(home: &Path, programs: &[String]) -> io::Result<()> {
    let dir = home.join(DIR);
    fs_err::create_dir(&dir)?;
    let mut paths = programs.iter().map(|program| dir.join(file_name(program)));
    let Some(first) = paths.next() else { return Ok(()) };
    sys::write_stub(&first, refusal)?;
    paths.try_for_each(|path| fs_err::hard_link(&first, path))
}

/// Exits with the refusal if this process is a stub, as a copy of the binary is on Windows.
pub(crate) fn refuse_if_stub() {
    if cfg!(windows)
        && let Ok(executable) = std::env::current_exe()
        && executable.parent().is_some_and(|dir| dir.ends_with(DIR))
    {
        let program = executable.file_stem().unwrap_or_default().to_string_lossy();
        let _ = io::stderr().write_all(refusal(&program).as_bytes());
        std::process::exit(1);
    }
}

/// Puts the stubs first on PATH. An outer sandbox's are dropped, or they would overrule `unblock`.
pub(crate) fn put_on_path(env: Env, home: &Path) -> io::Result<Env> {
    let path = env.get("PATH").unwrap_or_else(|| sys::DEFAULT_PATH.into());
    let rest = std::env::split_paths(&path).filter(|dir| !dir.ends_with(DIR));
    let path = std::env::join_paths([home.join(DIR)].into_iter().chain(rest))
        .map_err(|error| io::Error::other(format!("cannot put {home:?} on PATH: {error}")))?;
    Ok(env.set("PATH", path))
}

/// The file that a search of these directories would run.
pub(crate) fn find(program: &str, search: &[PathBuf]) -> Option<PathBuf> {
    search.iter().map(|dir| dir.join(file_name(program))).find(|path| sys::is_executable(path))
}

fn refusal(program: &str) -> String {
    format!(
        "error: testenv blocked '{program}', which could reach your real credentials\n\
         help: to allow it, call unblock(\"{program}\") on the testenv::Builder, or for cargo tidytest \
         add it to 'unblock' in the tidytest settings of Cargo.toml\n"
    )
}

fn file_name(program: &str) -> String {
    format!("{program}{}", std::env::consts::EXE_SUFFIX)
}
