//! Turns a test binary into the supervisor of a second copy of itself.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::binary::Binary;
use crate::env::Env;
use crate::innermost::{Layers, Tests, run_whole};
use crate::status::Status;
use crate::suite::Suite;
use crate::{debugger, once, sys};

/// The uses of `main!` that no supervisor has taken yet.
static REGISTERED: Mutex<Vec<&Registration>> = Mutex::new(Vec::new());
static IS_LIBTEST: AtomicBool = AtomicBool::new(false);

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
    let Some(binary) = to_supervise() else { return harness() };
    let run_layers = |tests| run_whole(|env| apply(layers, tests, env));
    if sys::is_under_debugger() {
        return debugger::around_harness(binary, run_layers, harness);
    }
    sys::catch_interrupts();
    run_layers(binary.in_child()).exit()
}

/// Runs `tests` inside `layers`. As a function, it gives the closure's parameter its type.
pub fn apply<S: Suite>(layers: impl FnOnce(Tests) -> S, tests: Tests, env: Env) -> Status {
    layers(tests).run(env)
}

/// Notes that this binary's harness is libtest.
pub fn note_libtest() {
    IS_LIBTEST.store(true, Ordering::Relaxed);
}

/// One use of `main!`. All uses register before the first supervises, so they share one process.
#[derive(Debug)]
pub struct Registration {
    layers: Layers,
    is_once: bool,
    is_registered: AtomicBool,
}

impl Registration {
    /// A use of `main!` that has yet to register.
    pub const fn new(is_once: bool, layers: Layers) -> Self {
        Self { layers, is_once, is_registered: AtomicBool::new(false) }
    }

    /// Adds it to the next supervisor, once.
    pub fn register(&'static self) {
        if !self.is_registered.swap(true, Ordering::Relaxed) {
            REGISTERED.lock().unwrap().push(self);
        }
    }

    /// Runs all that have registered. macOS has no order of constructors, so there each may get a
    /// supervisor of its own.
    pub fn supervise(&'static self) {
        self.register();
        let uses = std::mem::take(&mut *REGISTERED.lock().unwrap());
        let layers = |is_once| {
            uses.iter().filter(|one| one.is_once == is_once).map(|one| one.layers).collect()
        };
        if !uses.is_empty() {
            supervise(layers(true), layers(false));
        }
    }
}

/// Runs the layers and exits, unless this process is the one that should run the tests.
fn supervise(once_layers: Vec<Layers>, layers: Vec<Layers>) {
    let Some(binary) = to_supervise() else { return };
    if !once_layers.is_empty() {
        once::exit_if_keeper(&binary, &once_layers);
    }
    if IS_LIBTEST.load(Ordering::Relaxed) && binary.selects_no_test() {
        return;
    }
    if sys::is_under_debugger() {
        let run_layers = |tests: Tests| run_whole(tests.inside(layers).inside(once_layers));
        return debugger::around_main(binary, run_layers);
    }
    sys::catch_interrupts();
    let tests = binary.clone().in_child().inside(layers);
    run_whole(once::around(&binary, once_layers, tests)).exit()
}

fn to_supervise() -> Option<Binary> {
    if cfg!(miri) {
        return None;
    }
    Binary::to_supervise().unwrap_or_else(|error| {
        Status::not_run(format_args!("cannot find this test binary: {error}")).exit()
    })
}
