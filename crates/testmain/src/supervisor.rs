//! Turns a test binary into the supervisor of a second copy of itself.

use std::ffi::OsString;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::internal::{check_conditions, executable_id, not_run, say};
use crate::{Env, Status, Suite, imp};

/// Holds `<levels>@<executable>`: how many of that executable's supervisors already run. A plain
/// flag would leave other guarded binaries unguarded, and a pid would break tests that relaunch.
const CHILD_MARKER: &str = "TIDYTEST_CHILD";

/// The status that Rust gives a panic.
const PANICKED: Status = Status::Exited(101);

/// This binary's own tests: the innermost [`Suite`].
#[derive(Debug)]
pub struct Tests {
    executable: PathBuf,
    args: Vec<OsString>,
    marker: String,
}

impl Suite for Tests {
    fn run(self, env: Env) -> Status {
        let env = env.set(CHILD_MARKER, self.marker);
        let mut command = Command::new(self.executable);
        imp::set_argv(&mut command, &self.args);
        if imp::is_traced() {
            if let Err(error) = check_conditions(&env) {
                return not_run(error);
            }
            say(
                "note: a debugger is attached, so teardown and the checks after the tests are off\n",
            );
            return not_run(imp::replace_process(env.apply(&mut command)));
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
    supervise(layers);
    harness()
}

/// Runs the layers and exits, unless this process is the one that should run the tests.
pub fn supervise<S: Suite>(layers: impl FnOnce(Tests) -> S) {
    if cfg!(miri) {
        return;
    }
    let tests = match tests_to_supervise() {
        Ok(Some(tests)) => tests,
        Ok(None) => return,
        Err(error) => imp::exit(not_run(format_args!("cannot find this test binary: {error}"))),
    };
    imp::catch_interrupts();
    let mut env = Env::new();
    env.supervision.whole_binary = true;
    // Before `main`, an escaping panic would abort.
    let status = catch_unwind(AssertUnwindSafe(|| layers(tests).run(env)));
    imp::exit(status.unwrap_or(PANICKED))
}

fn tests_to_supervise() -> io::Result<Option<Tests>> {
    static LEVELS_SEEN: AtomicUsize = AtomicUsize::new(0);
    let level = LEVELS_SEEN.fetch_add(1, Ordering::Relaxed) + 1;

    let executable = std::env::current_exe()?;
    let id = executable_id(&executable)?;
    let marker = std::env::var(CHILD_MARKER).unwrap_or_default();
    let running = match marker.split_once('@') {
        Some((levels, owner)) if owner == id => levels.parse().unwrap_or(0),
        _ => 0,
    };
    if level <= running {
        return Ok(None);
    }
    let args = imp::args()?;
    let runs_no_test =
        args.iter().skip(1).any(|arg| arg == "--list" || arg == "--help" || arg == "-h");
    Ok((!runs_no_test).then(|| Tests { executable, args, marker: format!("{level}@{id}") }))
}
