use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use testmain::Env;
use testmain::scratch::Scratch;

use crate::credentials::is_credential;
use crate::defaults::MARKER;
use crate::error::Error;
use crate::origin::Origin;
use crate::paths::dir_in;
use crate::rules::{Rules, check_inside};
use crate::{git, stubs, sys};

/// A callback that fills a new home.
pub(crate) type Fixtures<'f> = Box<dyn FnOnce(&Path) -> io::Result<()> + 'f>;

/// A home directory with the environment that leads into it. Dropping it removes the directory.
///
/// ```
/// use std::process::Command;
///
/// let sandbox = testenv::Sandbox::new()?;
/// # if cfg!(unix) {
/// sandbox.apply(Command::new("sh").args(["-c", "touch ~/made"])).status()?;
/// assert!(sandbox.home().join("made").exists());
/// # }
/// # Ok::<(), testenv::Error>(())
/// ```
#[derive(Debug)]
pub struct Sandbox {
    home: PathBuf,
    env: Env,
    scratch: Arc<Scratch>,
    credentials: Vec<String>,
}

impl Sandbox {
    /// Makes a home with the default settings. [`Builder::build`](crate::Builder::build) takes others.
    pub fn new() -> Result<Self, Error> {
        Self::create(&Rules::default(), Vec::new(), Env::new())
    }

    /// The home directory.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The environment that leads into the home.
    pub fn env(&self) -> &Env {
        &self.env
    }

    /// Makes `command` run in this home.
    pub fn apply<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        self.env.apply(command)
    }

    /// The names of the credentials that were set and that [`env`](Self::env) clears, sorted.
    pub fn cleared_credentials(&self) -> &[String] {
        &self.credentials
    }

    /// Removes the home, and returns the error that dropping it would only print.
    pub fn close(self) -> Result<(), Error> {
        Ok(self.scratch.close()?)
    }

    pub(crate) fn create(
        rules: &Rules,
        fixtures: Vec<Fixtures<'_>>,
        mut env: Env,
    ) -> Result<Self, Error> {
        rules.check_names()?;
        let scratch = env.scratch()?;
        let home = scratch.subdir("home")?;
        let origin = Origin::find(&home, &env);
        origin.record(env.is_whole_binary())?;

        let mut dirs: Vec<_> = rules.dirs.iter().filter(|(_, dir)| dir != Path::new("")).collect();
        dirs.sort_by_key(|(_, dir)| dir);
        dirs.dedup_by_key(|(_, dir)| dir.clone());
        for (variable, dir) in dirs {
            let path = dir_in(&home, dir);
            if !dir.components().all(|part| matches!(part, Component::Normal(_))) {
                check_inside(variable, &path, &home)?;
            }
            sys::create_private_dirs(&path)?;
        }
        stubs::install(&home, &rules.stubs)?;
        fs_err::write(home.join(".gitconfig"), git::config(&env))?;
        for name in [stubs::DIR, ".gitconfig"] {
            scratch.mark_own(&home.join(name));
        }
        // Only a fixture can have turned what was just made into a link that leads out.
        let is_as_made = fixtures.is_empty();
        for fill in fixtures {
            fill(&home).map_err(Error::Fixtures)?;
        }
        let env = redirect(rules, &origin, env)?;
        let is_cleared = |(name, value): &(&OsStr, Option<&OsStr>)| {
            value.is_none()
                && is_credential(name)
                && std::env::var_os(name).is_some_and(|old| !old.is_empty())
        };
        let mut credentials: Vec<_> =
            env.changes().filter(is_cleared).map(|(name, _)| name.display().to_string()).collect();
        credentials.sort();
        if is_as_made {
            rules.check_new(&env, &home)?
        } else {
            rules.check(&env, &home)?
        };
        Ok(Self { env, home, scratch, credentials })
    }
}

/// Changes `env` to lead into the existing `home`, and checks that it does.
pub(crate) fn enter(rules: &Rules, home: &Path, env: Env) -> Result<Env, Error> {
    let env = redirect(rules, &Origin::find(home, &env), env)?;
    // An earlier test may have emptied the home.
    let reinstall = |_| {
        let _ = sys::create_private_dirs(home).and_then(|()| stubs::install(home, &rules.stubs));
        rules.check(&env, home)
    };
    rules.check(&env, home).or_else(reinstall)?;
    Ok(env)
}

fn redirect(rules: &Rules, origin: &Origin, env: Env) -> io::Result<Env> {
    let env = rules.point(rules.clear(origin.pin_toolchain(env)), &origin.home);
    Ok(stubs::put_on_path(env, &origin.home)?.set(MARKER, &origin.home))
}
