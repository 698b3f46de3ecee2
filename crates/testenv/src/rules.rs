//! What a sandbox does to the environment, and the check that it leads into the home.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use testmain::Env;

use crate::credentials::is_credential;
use crate::error::Error;
use crate::paths::{dir_in, resolve};
use crate::{defaults, stubs};

/// The settings of a [`Builder`](crate::Builder), less its fixtures.
pub(crate) struct Rules {
    /// Each variable with its directory, relative to the home.
    pub(crate) dirs: Vec<(String, PathBuf)>,
    pub(crate) cleared: Vec<String>,
    pub(crate) kept: Vec<String>,
    pub(crate) stubs: Vec<String>,
    pub(crate) resolvers: Vec<Resolver>,
}

pub(crate) struct Resolver {
    pub(crate) name: String,
    pub(crate) resolve: Box<dyn Fn(&Env) -> PathBuf + Send + Sync>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            dirs: defaults::DIRS.map(|(name, dir)| (name.into(), dir.into())).into(),
            cleared: Vec::new(),
            kept: Vec::new(),
            stubs: defaults::STUBS.map(String::from).into(),
            resolvers: Vec::new(),
        }
    }
}

impl Rules {
    /// Unsets the cleared variables. One that a layer has set is a mock, and stays.
    pub(crate) fn clear(&self, env: Env) -> Env {
        // A credential that a sandbox further out has let through was kept or set on purpose.
        let is_nested = env.is_whole_binary() && env.get(defaults::MARKER).is_some();
        let is_cleared =
            |name: &OsString| self.clears(name, !is_nested) && !env.was_set_by_layer(name);
        let cleared: Vec<_> = env.vars().map(|(name, _)| name).filter(is_cleared).collect();
        cleared.into_iter().fold(env, Env::remove)
    }

    /// Points the variables at their directories in `home`.
    pub(crate) fn point(&self, env: Env, home: &Path) -> Env {
        let names: Vec<_> = self.dirs.iter().map(|(variable, _)| variable.as_str()).collect();
        let env = env.set(defaults::POINTED, names.join("="));
        self.dirs.iter().fold(env, |env, (variable, dir)| env.set(variable, dir_in(home, dir)))
    }

    pub(crate) fn check_names(&self) -> Result<(), Error> {
        let is_bad = |name: &&String| {
            matches!(name.as_str(), "" | "." | "..") || name.contains(['=', '/', '\\', '\0'])
        };
        match self.dirs.iter().map(|(name, _)| name).chain(&self.stubs).find(is_bad) {
            Some(name) => Err(Error::BadName(name.clone())),
            None => Ok(()),
        }
    }

    /// Checks that each variable, stub and resolver leads into `home`.
    pub(crate) fn check(&self, env: &Env, home: &Path) -> Result<(), Error> {
        let mut checked = Vec::new();
        for (variable, _) in &self.dirs {
            let value = env.get(variable).ok_or_else(|| Error::Unset(variable.clone()))?;
            if variable.ends_with("_DIRS") {
                std::env::split_paths(&value)
                    .try_for_each(|path| check_inside(variable, &path, home))?;
            } else if !checked.contains(&value) {
                check_inside(variable, value.as_ref(), home)?;
                checked.push(value);
            }
        }
        self.check_stubs_and_resolvers(&self.stubs, env, home)
    }

    /// The same for a home that was just made. Its stubs are one file, so one shows if they can run.
    pub(crate) fn check_new(&self, env: &Env, home: &Path) -> Result<(), Error> {
        self.check_stubs_and_resolvers(&self.stubs[..self.stubs.len().min(1)], env, home)
    }

    fn check_stubs_and_resolvers(
        &self,
        stubs: &[String],
        env: &Env,
        home: &Path,
    ) -> Result<(), Error> {
        let search: Vec<_> = std::env::split_paths(&env.get("PATH").unwrap_or_default()).collect();
        for program in stubs {
            if !stubs::find(program, &search)
                .is_some_and(|path| resolve(&path, home).starts_with(home))
            {
                return Err(Error::Unblocked(program.clone()));
            }
        }
        self.resolvers
            .iter()
            .try_for_each(|resolver| check_inside(&resolver.name, &(resolver.resolve)(env), home))
    }

    /// Whether a check of one environment holds for the other too.
    pub(crate) fn agree(&self, a: &Env, b: &Env) -> bool {
        let mut variables = self.dirs.iter().map(|(name, _)| name.as_str()).chain(["PATH"]);
        self.resolvers.is_empty() && variables.all(|name| a.get(name) == b.get(name))
    }

    fn clears(&self, variable: &OsStr, with_credentials: bool) -> bool {
        let mut cleared =
            defaults::CLEARED.iter().copied().chain(self.cleared.iter().map(String::as_str));
        (with_credentials && is_credential(variable)
            || cleared.any(|pattern| matches(pattern, variable)))
            && !self.kept.iter().any(|kept| matches(kept, variable))
    }
}

pub(crate) fn check_inside(what: &str, path: &Path, home: &Path) -> Result<(), Error> {
    let path = resolve(path, home);
    if path.starts_with(home) {
        return Ok(());
    }
    Err(Error::Escapes { what: what.to_owned(), path, home: home.to_owned() })
}

/// Whether `variable` is `pattern`, in which a trailing `*` matches any ending.
pub(crate) fn matches(pattern: &str, variable: &OsStr) -> bool {
    let (pattern, variable) = match (pattern.as_bytes(), variable.as_encoded_bytes()) {
        // It runs for each variable and each pattern, in a debug build.
        ([first @ b'A'..=b'Z', ..], [other @ b'A'..=b'Z', ..]) if *first != *other => return false,
        ([prefix @ .., b'*'], variable) => {
            (prefix, variable.get(..prefix.len()).unwrap_or(variable))
        }
        exact => exact,
    };
    if cfg!(windows) { pattern.eq_ignore_ascii_case(variable) } else { pattern == variable }
}
