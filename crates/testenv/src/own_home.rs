//! The home of one `#[testenv::test]`, and the ways to move it.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use testmain::scratch::Scratch;
use testmain::{Entered, Env};

use crate::defaults::{DIRS, POINTED, RUNTIME_DIR};
use crate::error::Error;
use crate::origin::Origin;
use crate::paths::{dir_in, resolve};
use crate::rules::Rules;
use crate::sandbox::Sandbox;
use crate::{credentials, git, sys};

/// What follows the home, while a test has one of its own.
static CURRENT: Mutex<Option<Pointers>> = Mutex::new(None);

/// Whether other tests follow in this process. It is read once, since each test asks several times.
pub(crate) static IS_UNDER_DEBUGGER: LazyLock<bool> =
    LazyLock::new(testmain::process::is_under_debugger);

thread_local! {
    static IS_TESTS_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Moves the home of a [`#[testenv::test]`](macro@crate::test) to `dir`, for the rest of that test.
///
/// `HOME` and the other variables that testenv points into the home then point into `dir`. It is created
/// if need be, and is left in place. It gets no `.config` or other standard directory. The directories for
/// sockets stay, and git keeps its identity. All the test's threads have the one home.
///
/// It changes the variables of the process. So call it while no other thread is in C code that reads
/// them, as a look-up of a host's name does.
///
/// # Panics
///
/// In a test without that attribute, if `dir` cannot be made, or if it is your real home.
#[track_caller]
pub fn set_home(dir: impl AsRef<Path>) {
    std::mem::forget(move_home("set_home", dir.as_ref()));
}

/// Calls [`set_home`], runs `body`, and moves the home back. It returns what `body` does.
///
/// A future that `body` returns runs after the home has moved back, so in async code use [`set_home`].
///
/// ```test_harness
/// #[testenv::test]
/// fn finds_the_old_settings() {
///     let dir = tempfile::tempdir().unwrap();
///     std::fs::write(dir.path().join(".myapprc"), "old").unwrap();
///     let read = || std::fs::read(std::env::home_dir().unwrap().join(".myapprc"));
///     assert_eq!(testenv::with_home(&dir, read).unwrap(), b"old");
///     assert!(read().is_err());
/// }
/// ```
///
/// # Panics
///
/// Where [`set_home`] does.
#[track_caller]
pub fn with_home<R>(dir: impl AsRef<Path>, body: impl FnOnce() -> R) -> R {
    let _moved = move_home("with_home", dir.as_ref());
    body()
}

#[track_caller]
fn move_home(function: &str, dir: &Path) -> Entered {
    let Some(mut pointers) = current().clone() else {
        panic!(
            "`testenv::{function}` would move the home of every test in this process\n\
             help: put `#[testenv::test]` on this test, in place of `#[test]` and above its other attributes"
        );
    };
    pointers.all.retain(|pointer| pointer.path != Path::new(RUNTIME_DIR));
    let mut env = Env::new();
    // Git keeps its identity, at the lowest rank, and `dir` gets no file for it.
    if let (None, Some(home)) = (env.get("GIT_CONFIG_SYSTEM"), env.get(sys::HOME)) {
        env = env.set("GIT_CONFIG_SYSTEM", Path::new(&home).join(".gitconfig"));
    }
    match pointers.lead_to(dir, env).and_then(|env| Ok(env.enter()?)) {
        Ok(entered) => entered,
        Err(error) => panic!("`testenv::{function}` failed: {error}"),
    }
}

/// This process's stay in a test's home. Dropping it removes the home.
pub(crate) struct OwnHome {
    entered: Option<Entered>,
    sandbox: Option<Sandbox>,
    /// What holds the home, where that lies inside a sandbox of the whole run.
    _scratch: Option<Scratch>,
}

impl OwnHome {
    /// Makes a home, and changes this process to lead there. It makes the changes of `env` too.
    pub(crate) fn enter(env: Env) -> Result<Self, Error> {
        let Some(outer) = Origin::current_home() else {
            let sandbox = Sandbox::create(&Rules::default(), Vec::new(), env)?;
            let entered = sandbox.env().enter()?;
            Pointers::into_home(sandbox.home()).make_current();
            return Ok(Self { entered: Some(entered), sandbox: Some(sandbox), _scratch: None });
        };
        // That sandbox has cleared and blocked what its settings say, so only the directories are new.
        let (scratch, pointers) = (Scratch::new()?, Pointers::into_home(&outer));
        let home = scratch.subdir("home")?;
        fs_err::write(home.join(".gitconfig"), git::config(&env))?;
        for pointer in &pointers.all {
            sys::create_private_dirs(&dir_in(&home, &pointer.path))?;
        }
        let entered = pointers.lead_to(&home, env)?.enter()?;
        pointers.make_current();
        Ok(Self { entered: Some(entered), sandbox: None, _scratch: Some(scratch) })
    }

    /// Stays in the home that this process was started with.
    pub(crate) fn resume() -> Result<Self, Error> {
        let home = std::env::var_os(sys::HOME).ok_or_else(|| Error::Unset(sys::HOME.to_owned()))?;
        Pointers::into_home(home.as_ref()).make_current();
        Ok(Self { entered: None, sandbox: None, _scratch: None })
    }

    /// Whether this thread runs a test that has its home already.
    pub(crate) fn is_on_this_thread() -> bool {
        IS_TESTS_THREAD.get()
    }

    pub(crate) fn note_on_credentials(&self) -> String {
        credentials::note(self.sandbox.as_ref().map_or(&[], Sandbox::cleared_credentials))
    }
}

impl Drop for OwnHome {
    fn drop(&mut self) {
        *current() = None;
        IS_TESTS_THREAD.set(false);
        // A thread that the test left running must not find the real home.
        if self.sandbox.is_some() || !*IS_UNDER_DEBUGGER {
            std::mem::forget(self.entered.take());
        }
        // There other tests follow in this process, and they need a home that exists.
        if *IS_UNDER_DEBUGGER && let Some(sandbox) = self.sandbox.take() {
            testmain::process::at_exit(move |code| {
                drop(sandbox);
                code
            });
        }
    }
}

/// The variables that point into a home.
#[derive(Clone)]
struct Pointers {
    all: Vec<Pointer>,
}

#[derive(Clone)]
struct Pointer {
    variable: String,
    /// Where it points, from the home.
    path: PathBuf,
}

impl Pointers {
    /// Only those that the sandbox pointed. One that a layer set may lead to its server or its data.
    fn into_home(home: &Path) -> Self {
        let pointer = |variable: &str| {
            let value = PathBuf::from(std::env::var_os(variable)?);
            let path = value.strip_prefix(home).ok()?.to_owned();
            Some(Pointer { variable: variable.to_owned(), path })
        };
        let names = std::env::var(POINTED).unwrap_or_else(|_| DIRS.map(|(name, _)| name).join("="));
        Self { all: names.split('=').filter_map(pointer).collect() }
    }

    fn make_current(self) {
        *current() = Some(self);
        IS_TESTS_THREAD.set(true);
    }

    /// Points them into `home`. It makes that, and the directories that only the user's settings name.
    fn lead_to(&self, home: &Path, mut env: Env) -> Result<Env, Error> {
        let home = std::path::absolute(home)?;
        let real = Origin::real_home().and_then(|real| dunce::canonicalize(real).ok());
        if real.is_some_and(|real| resolve(&home, &real) == real) {
            return Err(Error::RealHome { variable: sys::HOME.to_owned(), path: home });
        }
        let make = |dir: &Path| {
            sys::create_private_dirs(dir)
                .map_err(|error| io::Error::other(format!("cannot make {dir:?}: {error}")))
        };
        make(&home)?;
        for Pointer { variable, path } in &self.all {
            if !DIRS.iter().any(|(known, _)| variable == known) {
                make(&dir_in(&home, path))?;
            }
            env = env.set(variable, dir_in(&home, path));
        }
        Ok(env)
    }
}

fn current() -> MutexGuard<'static, Option<Pointers>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}
