//! Which binary a sandbox was made for, and which real home it hides.

use std::io;
use std::path::{Path, PathBuf};

use testmain::Env;
use testmain::process::executable_id;

use crate::defaults::{MARKER, PINNED};
use crate::sys;

/// The first line of the file. An outer sandbox may be another version's, whose file is ignored.
const VERSION: &str = "testenv origin 1";

/// Where a sandbox was entered from. It is stored beside the home, so that the marker alone leads
/// to it when a test clears the environment.
pub(crate) struct Origin {
    pub(crate) home: PathBuf,
    /// Empty for a sandbox that no binary owns.
    executable: String,
    pub(crate) real_home: Option<PathBuf>,
}

impl Origin {
    /// The origin of a new `home` that is entered from `env`, which may itself be a sandbox's.
    pub(crate) fn find(home: &Path, env: &Env) -> Self {
        let current = env
            .get(sys::HOME)
            .filter(|home| !home.is_empty())
            .map(PathBuf::from)
            .or_else(std::env::home_dir);
        let real_home = match Self::of_sandbox(env) {
            Some(outer) if Some(&outer.home) == current.as_ref() => outer.real_home,
            _ => current,
        };
        Self { home: home.to_owned(), executable: String::new(), real_home }
    }

    /// The sandbox that this process inherited, if it was made for this very binary.
    ///
    /// Another binary has fixtures of its own to set up, and a layer further out is no relaunch.
    pub(crate) fn of_this_binary(env: &Env) -> Option<Self> {
        Self::of_sandbox(env).filter(|origin| {
            std::env::var_os(MARKER).is_some_and(|inherited| inherited == origin.home)
                && own_id().is_ok_and(|id| id == origin.executable)
        })
    }

    /// The home of this process, if that is a sandbox's or a test's inside one.
    pub(crate) fn current_home() -> Option<PathBuf> {
        let (origin, home) =
            (Self::of_sandbox(&Env::new())?, PathBuf::from(std::env::var_os(sys::HOME)?));
        if home == origin.home || home.parent().is_some_and(testmain::scratch::is_scratch) {
            Some(home)
        } else {
            None
        }
    }

    /// The home that this process's sandbox hides.
    pub(crate) fn real_home() -> Option<PathBuf> {
        Self::of_sandbox(&Env::new())?.real_home
    }

    pub(crate) fn record(&self, for_this_binary: bool) -> io::Result<()> {
        let executable = if for_this_binary { own_id()? } else { String::new() };
        let real_home = self.real_home.as_deref().unwrap_or(Path::new(""));
        fs_err::write(file(&self.home), format!("{VERSION}\n{executable}\n{}", real_home.display()))
    }

    /// Keeps Cargo and rustup in the real home, since `cargo` breaks in an empty one.
    pub(crate) fn pin_toolchain(&self, mut env: Env) -> Env {
        for (variable, dir) in PINNED {
            if let Some(real_home) = &self.real_home
                && env.get(variable).is_none_or(|value| value.is_empty())
            {
                env = env.set(variable, real_home.join(dir));
            }
        }
        env
    }

    fn of_sandbox(env: &Env) -> Option<Self> {
        let home = PathBuf::from(env.get(MARKER)?);
        let text = std::fs::read_to_string(file(&home)).ok()?;
        let (executable, real_home) =
            text.strip_prefix(VERSION)?.strip_prefix('\n')?.split_once('\n')?;
        let real_home = if real_home.is_empty() { None } else { Some(real_home.into()) };
        Some(Self { home, executable: executable.to_owned(), real_home })
    }
}

fn file(home: &Path) -> PathBuf {
    home.with_extension("origin")
}

fn own_id() -> io::Result<String> {
    executable_id(&std::env::current_exe()?)
}
