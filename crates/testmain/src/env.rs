use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::Command;

use crate::internal::Supervision;

/// The variables and the folder that a suite runs with, as changes to this process's own.
///
/// It is only a value: nothing happens until it is [applied](Self::apply) to a child.
///
/// ```
/// let env = testmain::Env::new().set("MODE", "test").remove("PATH");
/// assert_eq!(env.get("MODE").unwrap(), "test");
/// assert_eq!(env.get("PATH"), None);
/// assert!(std::env::var_os("PATH").is_some());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Env {
    changes: Vec<(OsString, Option<OsString>)>,
    dir: Option<PathBuf>,
    pub(crate) supervision: Supervision,
}

impl Env {
    /// This process's environment, unchanged.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a variable.
    #[must_use]
    pub fn set(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.change(name.as_ref(), Some(value.as_ref().to_owned()))
    }

    /// Unsets a variable.
    #[must_use]
    pub fn remove(self, name: impl AsRef<OsStr>) -> Self {
        self.change(name.as_ref(), None)
    }

    /// Sets the folder to run in.
    #[must_use]
    pub fn in_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// The value that the suite will see. On Windows, names ignore case.
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<OsString> {
        match self.position(name.as_ref()) {
            Some(index) => self.changes[index].1.clone(),
            None => std::env::var_os(name),
        }
    }

    /// Every variable that the suite will see.
    pub fn vars(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let inherited = std::env::vars_os().filter(|(name, _)| self.position(name).is_none());
        let set =
            (self.changes.iter()).filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        inherited.chain(set)
    }

    /// The variables that were set, and with `None` those that were unset.
    pub fn changes(&self) -> impl Iterator<Item = (&OsStr, Option<&OsStr>)> {
        (self.changes.iter()).map(|(name, value)| (name.as_os_str(), value.as_deref()))
    }

    /// The folder that the suite will run in.
    pub fn dir(&self) -> io::Result<PathBuf> {
        self.dir.as_ref().map_or_else(std::env::current_dir, std::path::absolute)
    }

    /// Makes the changes on `command`. They outrank what it already has.
    pub fn apply<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        for (name, value) in self.changes() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        command
    }

    fn change(mut self, name: &OsStr, value: Option<OsString>) -> Self {
        match self.position(name) {
            Some(index) => self.changes[index].1 = value,
            None => self.changes.push((name.to_owned(), value)),
        }
        self
    }

    fn position(&self, name: &OsStr) -> Option<usize> {
        self.changes.iter().position(|(known, _)| {
            if cfg!(windows) { known.eq_ignore_ascii_case(name) } else { known == name }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ignore_case_only_on_windows() {
        let env = Env::new().set("Tidy_Case", "1").set("TIDY_CASE", "2");
        assert_eq!(env.get("Tidy_Case").unwrap(), if cfg!(windows) { "2" } else { "1" });
    }

    #[test]
    fn vars_lists_a_changed_variable_once_and_a_removed_one_never() {
        let count =
            |env: Env| env.vars().filter(|(name, _)| name.eq_ignore_ascii_case("PATH")).count();
        assert_eq!(count(Env::new().set("PATH", "a").set("PATH", "b")), 1);
        assert_eq!(count(Env::new().set("PATH", "a").remove("PATH")), 0);
    }
}
