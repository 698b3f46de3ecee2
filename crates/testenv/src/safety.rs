//! The check that an environment really leads into the home.

use std::path::{Component, Path, PathBuf};

use testmain::Env;
use testmain::internal::canonical;

use crate::{Error, stand_ins};

/// As many links as Linux follows in one path.
const MOST_LINKS: u32 = 40;

/// What must resolve inside the home.
pub(crate) struct Rules {
    pub(crate) folders: Vec<(String, PathBuf)>,
    pub(crate) stand_ins: Vec<String>,
    pub(crate) resolvers: Vec<Resolver>,
}

pub(crate) struct Resolver {
    pub(crate) name: String,
    pub(crate) resolve: Box<dyn Fn(&Env) -> PathBuf + Send + Sync>,
}

impl Rules {
    pub(crate) fn check_names(&self) -> Result<(), Error> {
        let mut names = self.folders.iter().map(|(name, _)| name).chain(&self.stand_ins);
        match names.find(|name| {
            matches!(name.as_str(), "" | "." | "..") || name.contains(['=', '/', '\\', '\0'])
        }) {
            Some(name) => Err(Error::BadName(name.clone())),
            None => Ok(()),
        }
    }

    pub(crate) fn check(&self, env: &Env, home: &Path) -> Result<(), Error> {
        let mut checked = Vec::new();
        for (variable, _) in &self.folders {
            let value = env.get(variable).ok_or_else(|| Error::Unset(variable.clone()))?;
            if checked.contains(&value) {
                continue;
            } else if variable.ends_with("_DIRS") {
                std::env::split_paths(&value)
                    .try_for_each(|path| check_inside(variable, &path, home))?;
            } else {
                check_inside(variable, value.as_ref(), home)?;
                checked.push(value);
            }
        }
        let search: Vec<_> = std::env::split_paths(&env.get("PATH").unwrap_or_default()).collect();
        for program in &self.stand_ins {
            let found = stand_ins::find(program, &search);
            if !found.is_some_and(|path| resolve(&path, home).starts_with(home)) {
                return Err(Error::Unblocked(program.clone()));
            }
        }
        self.resolvers
            .iter()
            .try_for_each(|resolver| check_inside(&resolver.name, &(resolver.resolve)(env), home))
    }

    /// Whether a check of one environment holds for the other too.
    pub(crate) fn agree(&self, a: &Env, b: &Env) -> bool {
        let mut variables = self.folders.iter().map(|(name, _)| name.as_str()).chain(["PATH"]);
        self.resolvers.is_empty() && variables.all(|name| a.get(name) == b.get(name))
    }
}

pub(crate) fn check_inside(what: &str, path: &Path, home: &Path) -> Result<(), Error> {
    let path = resolve(path, home);
    if path.starts_with(home) {
        return Ok(());
    }
    Err(Error::Escapes { what: what.to_owned(), path, home: home.to_owned() })
}

/// Where a write to `path` would land. It need not exist, and may pass through dangling links.
/// `known` is a canonical folder, which saves looking at its ancestors again.
pub(crate) fn resolve(path: &Path, known: &Path) -> PathBuf {
    let mut links_left = MOST_LINKS;
    match path.strip_prefix(known) {
        Ok(rest) => follow(known.to_owned(), rest, &mut links_left),
        Err(_) => canonical(path).unwrap_or_else(|_| {
            follow(PathBuf::new(), &std::path::absolute(path).unwrap_or_default(), &mut links_left)
        }),
    }
}

fn follow(mut resolved: PathBuf, rest: &Path, links_left: &mut u32) -> PathBuf {
    for part in rest.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::Prefix(_) | Component::RootDir => resolved.push(part),
            Component::Normal(name) => match resolved.join(name).read_link() {
                Ok(target) if *links_left > 0 => {
                    *links_left -= 1;
                    resolved = follow(resolved, &target, links_left);
                }
                _ => resolved.push(name),
            },
        }
    }
    resolved
}
