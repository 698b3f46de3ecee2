use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use crate::process::Descendants;
use crate::scratch::Scratch;
use crate::sys;

/// The names of the variables that layers have set, each followed by `=`.
const SET_BY_LAYERS: &str = "TIDYTEST_SET";

type PreSpawnCheck = Arc<dyn Fn(&Env) -> io::Result<()> + Send + Sync>;
type DescendantsHook = Arc<dyn Fn(&mut Descendants<'_>) + Send + Sync>;

/// The variables and the directory that a suite runs with, as changes to this process's own.
///
/// It is only a value: nothing happens until it is [applied](Self::apply) to a child.
///
/// ```
/// let env = testmain::Env::new().set("MODE", "test").remove("PATH");
/// assert_eq!(env.get("MODE").unwrap(), "test");
/// assert_eq!(env.get("PATH"), None);
/// assert!(std::env::var_os("PATH").is_some());
/// ```
#[derive(Clone, Default)]
pub struct Env {
    changes: Vec<(OsString, Option<OsString>)>,
    dir: Option<PathBuf>,
    scratch: Weak<Scratch>,
    pre_spawn_checks: Vec<PreSpawnCheck>,
    pub(crate) exit_hooks: Vec<DescendantsHook>,
    pub(crate) watcher: Option<DescendantsHook>,
    pub(crate) is_whole_binary: bool,
    pub(crate) outlives_run: bool,
}

/// The changes that [`Env::enter`] made to this process. Dropping it undoes them.
#[derive(Debug)]
#[must_use = "dropping it undoes the changes"]
pub struct Entered(Env);

impl Drop for Entered {
    fn drop(&mut self) {
        // The old directory may be gone, and then there is nowhere to go back to.
        let _ = self.0.change_this_process();
    }
}

impl Env {
    /// This process's environment, unchanged.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a variable.
    #[must_use]
    pub fn set(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.change(name, Some(value))
    }

    /// Unsets a variable.
    #[must_use]
    pub fn remove(self, name: impl AsRef<OsStr>) -> Self {
        self.change(name, None::<&OsStr>)
    }

    /// Sets a variable, or with `None` unsets it, as in the pairs of [`changes`](Self::changes).
    #[must_use]
    pub fn change(mut self, name: impl AsRef<OsStr>, value: Option<impl AsRef<OsStr>>) -> Self {
        let (name, value) = (name.as_ref(), value.map(|value| value.as_ref().to_owned()));
        match self.position(name) {
            Some(index) => self.changes[index].1 = value,
            None => self.changes.push((name.to_owned(), value)),
        }
        self
    }

    /// Sets the directory to run in.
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

    /// The directory that the suite will run in.
    pub fn dir(&self) -> io::Result<PathBuf> {
        self.dir.as_ref().map_or_else(std::env::current_dir, std::path::absolute).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot find the current directory: {error}"))
        })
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

    /// Makes the changes on this process itself, until the result is dropped.
    ///
    /// Every thread sees them. Rust's own functions take a lock for that, but C's do not. So no other
    /// thread may be in C code that reads variables, such as a look-up of a host's name.
    pub fn enter(&self) -> io::Result<Entered> {
        let changes = self.changes().map(|(name, _)| (name.to_owned(), std::env::var_os(name)));
        let dir = self.dir.as_ref().map(|_| Self::new().dir()).transpose()?;
        let entered = Entered(Self { changes: changes.collect(), dir, ..Self::default() });
        self.change_this_process().map(|()| entered)
    }

    /// Whether the suite returns only after nextest has exited, as it does for a `once` layer. No
    /// status can fail the run then; see [`once::for_each_test`](crate::once::for_each_test).
    pub fn outlives_run(&self) -> bool {
        self.outlives_run
    }

    /// Whether the suite is all the tests of this binary, and not one that a test made.
    pub fn is_whole_binary(&self) -> bool {
        self.is_whole_binary
    }

    /// Whether a layer of this binary set the variable, so that its value is not the user's own.
    pub fn was_set_by_layer(&self, name: impl AsRef<OsStr>) -> bool {
        let name = name.as_ref();
        let is_named = |names: String| names.split('=').any(|own| name == own);
        self.is_whole_binary && self.position(name).is_some()
            || std::env::var(SET_BY_LAYERS).is_ok_and(is_named)
    }

    /// Lets [`was_set_by_layer`](Self::was_set_by_layer) answer in the tests' process.
    pub(crate) fn naming_what_was_set(self) -> Self {
        let mut names = std::env::var_os(SET_BY_LAYERS).unwrap_or_default();
        for (name, _) in self.changes().filter(|(_, value)| value.is_some()) {
            names.extend([name, "=".as_ref()]);
        }
        self.set(SET_BY_LAYERS, names)
    }

    /// Adds a check of the final environment, made just before a command starts with it.
    ///
    /// An error stops the run with [`Status::NOT_RUN`](crate::Status::NOT_RUN).
    ///
    /// ```
    /// use testmain::{Env, Status, Suite};
    ///
    /// let env = Env::new().before_spawn(|env| match env.get("DATABASE") {
    ///     Some(name) if name == "live" => Err(std::io::Error::other("that is the live database")),
    ///     _ => Ok(()),
    /// });
    /// let tests = std::process::Command::new("./tests");
    /// assert_eq!(tests.run(env.set("DATABASE", "live")), Status::NOT_RUN);
    /// ```
    #[must_use]
    pub fn before_spawn(
        mut self,
        check: impl Fn(&Self) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.pre_spawn_checks.push(Arc::new(check));
        self
    }

    /// Adds a hook that gets the descendants of a command, once that command has exited.
    ///
    /// The hook that was added last runs first. What no hook kills stays alive.
    ///
    /// ```
    /// use testmain::{Env, Suite};
    ///
    /// fn kill_leftovers(suite: impl Suite) -> impl Suite {
    ///     move |env: Env| {
    ///         suite.run(env.after_exit(|descendants| {
    ///             for process in descendants.list().unwrap() {
    ///                 descendants.kill(&process);
    ///             }
    ///         }))
    ///     }
    /// }
    /// ```
    #[must_use]
    pub fn after_exit(
        mut self,
        hook: impl Fn(&mut Descendants<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.exit_hooks.push(Arc::new(hook));
        self
    }

    /// Calls `watch` about every 50 ms while the command runs, in place of an earlier such hook.
    ///
    /// The command itself is among the descendants, so killing them all enforces a deadline.
    #[must_use]
    pub fn while_running(
        mut self,
        watch: impl Fn(&mut Descendants<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.watcher = Some(Arc::new(watch));
        self
    }

    /// The scratch directory that the layers of this run share, made if no outer layer holds one.
    ///
    /// It is removed when the last holder drops it.
    pub fn scratch(&mut self) -> io::Result<Arc<Scratch>> {
        let scratch = self.scratch.upgrade().map_or_else(|| Scratch::new().map(Arc::new), Ok)?;
        self.scratch = Arc::downgrade(&scratch);
        Ok(scratch)
    }

    pub(crate) fn run_pre_spawn_checks(&self) -> io::Result<()> {
        self.pre_spawn_checks.iter().try_for_each(|check| check(self))
    }

    fn change_this_process(&self) -> io::Result<()> {
        self.changes().for_each(|(name, value)| sys::set_variable(name, value));
        self.dir.as_ref().map_or(Ok(()), std::env::set_current_dir)
    }

    fn position(&self, name: &OsStr) -> Option<usize> {
        self.changes.iter().position(|(known, _)| {
            if cfg!(windows) { known.eq_ignore_ascii_case(name) } else { known == name }
        })
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Env")
            .field("changes", &self.changes)
            .field("dir", &self.dir)
            .finish_non_exhaustive()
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
