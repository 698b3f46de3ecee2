//! Turns a test binary into the supervisor of a second copy of itself.

use std::ffi::OsString;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::env::Env;
use crate::status::Status;
use crate::suite::Suite;
use crate::{libtest, sys};

/// Holds `<levels>@<executable>`: how many of that executable's supervisors already run. A plain
/// flag would leave other guarded binaries unguarded, and a pid would break tests that relaunch.
const CHILD_MARKER: &str = "TIDYTEST_CHILD";

/// The status that Rust gives a panic.
const PANICKED: Status = Status::Exited(101);

/// The layers of one use of `main!`.
type Layers = fn(Tests, Env) -> Status;

/// The uses of `main!` that no supervisor has taken yet.
static REGISTERED: Mutex<Vec<Layers>> = Mutex::new(Vec::new());

/// This binary's own tests: the innermost [`Suite`].
#[derive(Debug)]
pub struct Tests {
    executable: PathBuf,
    args: Vec<OsString>,
    marker: String,
    /// The other uses of `main!`, which lie between this one and the tests.
    inner_layers: Vec<Layers>,
}

impl Suite for Tests {
    fn run(mut self, env: Env) -> Status {
        if let Some(layers) = self.inner_layers.pop() {
            return layers(self, env);
        }
        let env = env.set(CHILD_MARKER, self.marker);
        let mut command = Command::new(self.executable);
        sys::set_argv(&mut command, &self.args);
        if sys::is_under_debugger() {
            if let Err(error) = env.run_pre_spawn_checks() {
                return Status::not_run(error);
            }
            let note =
                "note: a debugger is attached, so teardown and the checks after the tests are off";
            let _ = writeln!(io::stderr(), "{note}");
            return Status::not_run(sys::replace_process(env.apply(&mut command)));
        }
        command.run(env)
    }
}

/// Runs `harness` inside layers, in a test binary with `harness = false`.
///
/// Call it first in `main`: what comes before it runs twice. It returns only in the child, with
/// the result of `harness`.
///
/// ```standalone_crate
/// use std::process::ExitCode;
/// use testmain::{Env, Suite};
///
/// fn main() -> ExitCode {
///     testmain::run(
///         |suite| |env: Env| suite.run(env.set("MODE", "test")),
///         || {
///             assert_eq!(std::env::var("MODE").unwrap(), "test");
///             ExitCode::SUCCESS
///         },
///     )
/// }
/// ```
pub fn run<S: Suite, R>(layers: impl FnOnce(Tests) -> S, harness: impl FnOnce() -> R) -> R {
    supervise(|tests, env| apply(layers, tests, env));
    harness()
}

/// Whether this process runs inside the layers of its own binary, and so will run no more of them.
pub fn is_supervised() -> bool {
    let id = std::env::current_exe().and_then(|executable| sys::executable_id(&executable));
    id.is_ok_and(|id| supervisors_of(&id) > 0)
}

/// Runs `tests` inside `layers`. As a function, it gives the closure's parameter its type.
pub fn apply<S: Suite>(layers: impl FnOnce(Tests) -> S, tests: Tests, env: Env) -> Status {
    layers(tests).run(env)
}

/// One use of `main!`. All uses register before the first supervises, so they share one process.
#[derive(Debug)]
pub struct Registration {
    layers: Layers,
    is_registered: AtomicBool,
}

impl Registration {
    /// A use of `main!` that has yet to register.
    pub const fn new(layers: Layers) -> Self {
        Self { layers, is_registered: AtomicBool::new(false) }
    }

    /// Adds it to the next supervisor, once.
    pub fn register(&self) {
        if !self.is_registered.swap(true, Ordering::Relaxed) {
            REGISTERED.lock().unwrap().push(self.layers);
        }
    }

    /// Runs all that have registered. macOS has no order of constructors, so there each may get a
    /// supervisor of its own.
    pub fn supervise(&self) {
        self.register();
        let inner_layers = std::mem::take(&mut *REGISTERED.lock().unwrap());
        if !inner_layers.is_empty() {
            supervise(|tests, env| Tests { inner_layers, ..tests }.run(env));
        }
    }
}

/// Runs the layers and exits, unless this process is the one that should run the tests.
fn supervise(layers: impl FnOnce(Tests, Env) -> Status) {
    if cfg!(miri) {
        return;
    }
    let tests = match tests_to_supervise() {
        Ok(Some(tests)) => tests,
        Ok(None) => return,
        Err(error) => Status::not_run(format_args!("cannot find this test binary: {error}")).exit(),
    };
    sys::catch_interrupts();
    let mut env = Env::new();
    env.is_whole_binary = true;
    // Before `main`, an escaping panic would abort.
    catch_unwind(AssertUnwindSafe(|| layers(tests, env))).unwrap_or(PANICKED).exit()
}

fn tests_to_supervise() -> io::Result<Option<Tests>> {
    static LEVELS_SEEN: AtomicUsize = AtomicUsize::new(0);
    let level = LEVELS_SEEN.fetch_add(1, Ordering::Relaxed) + 1;

    let executable = std::env::current_exe()?;
    let id = sys::executable_id(&executable)?;
    if level <= supervisors_of(&id) {
        return Ok(None);
    }
    let args = sys::args()?;
    if libtest::Args::parse(args.iter().skip(1)).runs_no_test() {
        return Ok(None);
    }
    Ok(Some(Tests { executable, args, marker: format!("{level}@{id}"), inner_layers: Vec::new() }))
}

/// How many supervisors of the executable with this id lie above this process.
fn supervisors_of(id: &str) -> usize {
    let marker = std::env::var(CHILD_MARKER).unwrap_or_default();
    match marker.split_once('@') {
        Some((levels, owner)) if owner == id => levels.parse().unwrap_or(0),
        _ => 0,
    }
}
