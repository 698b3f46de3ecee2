use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use testmain::Env;
use testmain::scratch::Scratch;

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
        Origin::find(&home, &env).record(env.is_whole_binary())?;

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
        for fill in fixtures {
            fill(&home).map_err(Error::Fixtures)?;
        }
        Ok(Self { env: enter(rules, &home, env)?, home, scratch })
    }
}

/// Changes `env` to lead into the existing `home`, and checks that it does.
pub(crate) fn enter(rules: &Rules, home: &Path, env: Env) -> Result<Env, Error> {
    let env = Origin::find(home, &env).pin_toolchain(env);
    let env = stubs::put_on_path(rules.point(rules.clear(env), home), home)?.set(MARKER, home);
    rules.check(&env, home)?;
    Ok(env)
}
