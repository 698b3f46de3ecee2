use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use testmain::Env;
use testmain::internal::{Scratch, create_private_dir, supervision};

use crate::relaunch::Origin;
use crate::safety::{Rules, check_inside};
use crate::{Builder, Error, MARKER, defaults, stand_ins};

/// A home folder with the environment that leads into it. Dropping it removes the folder.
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
    scratch: Scratch,
}

impl Sandbox {
    /// Makes a home with the default settings. [`Builder::build`] takes others.
    pub fn new() -> Result<Self, Error> {
        Builder::new().build()
    }

    /// The home folder.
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

    pub(crate) fn create(builder: Builder<'_>, mut env: Env) -> Result<(Self, Rules), Error> {
        builder.rules.check_names()?;
        let scratch = Scratch::new()?;
        let home = scratch.subfolder("home")?;
        let origin = Origin::find(&home, &env);
        origin.record(supervision(&mut env).whole_binary)?;

        let inherited: Vec<_> =
            env.vars().map(|(name, _)| name).filter(|name| builder.clears(name)).collect();
        env = inherited.into_iter().fold(origin.pin_toolchain(env), Env::remove);
        let Builder { rules, fixtures, .. } = builder;
        for (variable, folder) in &rules.folders {
            let path = folder_in(&home, folder);
            if !folder.components().all(|part| matches!(part, std::path::Component::Normal(_))) {
                check_inside(variable, &path, &home)?;
            }
            create_folder(&path)?;
            env = env.set(variable, path);
        }
        stand_ins::install(&home, &rules.stand_ins)?;
        env = stand_ins::put_on_path(env, &home)?.set(MARKER, &home);
        fs_err::write(home.join(".gitconfig"), defaults::GITCONFIG)?;
        for fill in fixtures {
            fill(&home).map_err(Error::Fixtures)?;
        }
        rules.check(&env, &home)?;
        Ok((Self { home, env, scratch }, rules))
    }
}

/// With the platform's separator, and none at the end.
pub(crate) fn folder_in(home: &Path, folder: &Path) -> PathBuf {
    let mut path = home.to_owned();
    path.extend(folder.components());
    path
}

/// Private, as the XDG standard demands of the runtime folder.
pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    match create_private_dir(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            fs_err::create_dir_all(path.parent().unwrap_or(path))?;
            create_private_dir(path)
        }
        _ => Ok(()),
    }
}
