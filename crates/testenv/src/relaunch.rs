//! A test that runs its own binary again stays in the sandbox that it is already in.

use std::io;
use std::path::{Path, PathBuf};

use testmain::Env;
use testmain::internal::{executable_id, exit, not_run};

use crate::safety::{Rules, resolve};
use crate::sandbox::folder_in;
use crate::{Error, MARKER, defaults, stand_ins};

/// Beside the home, so that the marker alone leads to it when a test clears the environment.
const FILE: &str = "origin";
const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

/// Which binary a sandbox was made for, and which home it stands in for.
pub(crate) struct Origin {
    home: PathBuf,
    /// Empty for a sandbox that no binary owns.
    executable: String,
    real_home: Option<PathBuf>,
}

impl Origin {
    /// For a new `home`, entered from `env`, which may itself be a sandbox's.
    pub(crate) fn find(home: &Path, env: &Env) -> Self {
        let current = env
            .get(HOME)
            .filter(|home| !home.is_empty())
            .map(PathBuf::from)
            .or_else(std::env::home_dir);
        let real_home = match Self::of_sandbox(env) {
            Some(outer) if Some(&outer.home) == current.as_ref() => outer.real_home,
            _ => current,
        };
        Self { home: home.to_owned(), executable: String::new(), real_home }
    }

    pub(crate) fn record(&self, for_this_binary: bool) -> io::Result<()> {
        let executable = if for_this_binary { own_id()? } else { String::new() };
        let real_home = self.real_home.as_deref().unwrap_or(Path::new(""));
        fs_err::write(
            self.home.with_file_name(FILE),
            format!("{executable}\n{}", real_home.display()),
        )
    }

    fn of_sandbox(env: &Env) -> Option<Self> {
        let home = PathBuf::from(env.get(MARKER)?);
        let text = std::fs::read_to_string(home.with_file_name(FILE)).ok()?;
        let (executable, real_home) = text.split_once('\n')?;
        Some(Self {
            home,
            executable: executable.to_owned(),
            real_home: (!real_home.is_empty()).then(|| real_home.into()),
        })
    }

    /// Another binary has fixtures of its own to set up, so only this one's sandbox counts. The
    /// marker must also be inherited, and not come from a layer further out.
    pub(crate) fn of_this_binary(env: &Env) -> Option<Self> {
        Self::of_sandbox(env).filter(|origin| {
            std::env::var_os(MARKER).is_some_and(|inherited| inherited == origin.home)
                && own_id().is_ok_and(|id| id == origin.executable)
        })
    }

    pub(crate) fn pin_toolchain(&self, mut env: Env) -> Env {
        for (variable, folder) in defaults::PINNED {
            if let Some(real_home) = &self.real_home
                && env.get(variable).is_none_or(|value| value.is_empty())
            {
                env = env.set(variable, real_home.join(folder));
            }
        }
        env
    }

    /// Keeps what the test set, and supplies what it cleared.
    pub(crate) fn resume(&self, mut env: Env, rules: &Rules) -> Result<Env, Error> {
        let home = env.get(HOME).map_or_else(|| self.home.clone(), PathBuf::from);
        for (variable, folder) in &rules.folders {
            if env.get(variable).is_none() {
                env = env.set(variable, folder_in(&home, folder));
            }
        }
        self.check(&env, rules.folders.iter().map(|(variable, _)| variable.as_str()))?;
        Ok(stand_ins::put_on_path(self.pin_toolchain(env), &self.home)?)
    }

    /// The temp folder and the project often lie inside the real home, and may hold fixtures.
    fn check<'v>(
        &self,
        env: &Env,
        variables: impl IntoIterator<Item = &'v str>,
    ) -> Result<(), Error> {
        let Some(real_home) = &self.real_home else { return Ok(()) };
        for variable in variables {
            let Some(value) = env.get(variable).map(PathBuf::from) else { continue };
            let path = resolve(&value, &self.home);
            if path.starts_with(&self.home) {
                continue;
            }
            let real_home = resolve(real_home, &self.home);
            let target = std::env::current_exe()
                .ok()
                .and_then(|exe| Some(exe.ancestors().nth(3)?.to_owned()));
            let harmless = [Some(std::env::temp_dir()), std::env::current_dir().ok(), target]
                .into_iter()
                .flatten();
            let mut harmless = harmless
                .map(|folder| resolve(&folder, &self.home))
                .filter(|folder| !real_home.starts_with(folder));
            if path.starts_with(&real_home) && !harmless.any(|folder| path.starts_with(folder)) {
                return Err(Error::RealHome { variable: variable.to_owned(), path: value });
            }
        }
        Ok(())
    }
}

fn own_id() -> io::Result<String> {
    executable_id(&std::env::current_exe()?)
}

pub(crate) fn refuse_if_unsafe() {
    let env = Env::new();
    let Some(home) = env.get(MARKER).map(PathBuf::from) else { return };
    let is_moved = |(variable, folder): &(&str, &str)| {
        env.get(variable).is_some_and(|value| value != folder_in(&home, folder.as_ref()))
    };
    let mut moved =
        defaults::FOLDERS.into_iter().filter(is_moved).map(|(variable, _)| variable).peekable();
    if moved.peek().is_some()
        && let Some(origin) = Origin::of_this_binary(&env)
        && let Err(error) = origin.check(&env, moved)
    {
        exit(not_run(error));
    }
}
