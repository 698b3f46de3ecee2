//! What `#[testenv::test]` does when its test runs.
//!
//! Threads share one environment, so the test needs a process in which it is the only one. If this
//! process is not that, it starts one.
//!
//! | module | job |
//! | --- | --- |
//! | `parent` | starts that process, and passes on its output and its ending |
//! | `protocol` | what the two say to each other |

mod parent;
mod protocol;

use std::ffi::OsString;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::process::{ExitCode, Termination};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use testmain::{Env, libtest, process};

use self::protocol::{Channel, Ending};
use crate::own_home::{IS_UNDER_DEBUGGER, OwnHome};

/// Holds the test whose home this is. A test that starts itself again stays in that home.
const TEST: &str = "TIDYTEST_TEST";

/// Runs the test `function` of `module`, whose code is `body`.
pub fn run<R: Termination>(module: &str, function: &str, body: fn() -> R) -> ExitCode {
    let test = match module.split_once("::") {
        Some((_, inside)) => format!("{inside}::{function}"),
        None => function.to_owned(),
    };
    let body = || body().report();
    if cfg!(miri) || OwnHome::is_on_this_thread() {
        return body();
    }
    let is_alone = libtest::Args::current().is_ok_and(|args| args.exact_test() == Some(&test));
    let channel = if is_alone { Channel::to_parent() } else { None };
    let outcome = match channel {
        Some(channel) => {
            crate::sys::die_with_parent();
            channel.start();
            channel.finish(ending(in_own_home(&test, body)))
        }
        None if is_alone || *IS_UNDER_DEBUGGER => failing_on_exit(|| in_own_home(&test, body)),
        None => match parent::run(&test) {
            Ending::Passed => Ok(Ok(ExitCode::SUCCESS)),
            Ending::Failed => Ok(Ok(ExitCode::FAILURE)),
            // The message has been printed; `should_panic` needs only the payload.
            Ending::Panicked(message) => Ok(Err(Box::new(message) as _)),
            Ending::Broken(cause) => Err(cause),
        },
    };
    match outcome {
        Ok(result) => result.unwrap_or_else(|payload| resume_unwind(payload)),
        // It must not panic, since `should_panic` would take that for a pass.
        Err(cause) => {
            eprintln!("error: {cause}");
            ExitCode::FAILURE
        }
    }
}

/// What the test did, or why it could not run.
type Outcome = Result<std::thread::Result<ExitCode>, String>;

/// Runs `body` in this process, which has a new home meanwhile.
fn in_own_home(test: &str, body: impl FnOnce() -> ExitCode) -> Outcome {
    // Only under a debugger can two get here.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let id = format!("{test} {:?}", std::env::current_exe().unwrap_or_default());
    let home = match std::env::var(TEST) {
        Ok(outer) if outer == id => OwnHome::resume(),
        _ => OwnHome::enter(Channel::hide(Env::new()).set(TEST, id)),
    };
    let home = home.map_err(|error| error.to_string())?;
    let before = if *IS_UNDER_DEBUGGER {
        Some((std::env::vars_os().collect(), std::env::current_dir()))
    } else {
        None
    };
    let result = catch_unwind(AssertUnwindSafe(body));
    if let Some((variables, Ok(dir))) = before {
        go_back(variables, dir);
    }
    if !matches!(result, Ok(code) if code == ExitCode::SUCCESS) {
        eprint!("{}", home.note_on_credentials());
    }
    Ok(result)
}

/// Undoes what a test did to the process, for the tests that follow it there.
fn go_back(variables: Vec<(OsString, OsString)>, dir: PathBuf) {
    let is_new = |name: &OsString| variables.iter().all(|(old, _)| old != name);
    let env =
        std::env::vars_os().map(|(name, _)| name).filter(is_new).fold(Env::new(), Env::remove);
    let env = variables.iter().fold(env, |env, (name, value)| env.set(name, value));
    // The test may have removed the directory that it is in, so `enter` could not note that one.
    let _ = std::env::set_current_dir(dir);
    std::mem::forget(env.enter());
}

/// Runs `test`, and fails the process if it exits meanwhile. No parent is there to notice that.
fn failing_on_exit(test: impl FnOnce() -> Outcome) -> Outcome {
    let has_ended = Arc::new(AtomicBool::new(false));
    process::at_exit({
        let has_ended = has_ended.clone();
        move |code| {
            if has_ended.load(Ordering::SeqCst) {
                return code;
            }
            let _ =
                writeln!(std::io::stderr(), "error: the test's process ended before the test did");
            if code == 0 { 101 } else { code }
        }
    });
    let outcome = test();
    has_ended.store(true, Ordering::SeqCst);
    outcome
}

fn ending(outcome: Outcome) -> Ending {
    match outcome {
        Ok(Ok(code)) if code == ExitCode::SUCCESS => Ending::Passed,
        Ok(Ok(_)) => Ending::Failed,
        Ok(Err(payload)) => {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied());
            Ending::Panicked(text.unwrap_or("a payload that is not text").to_owned())
        }
        Err(cause) => Ending::Broken(cause),
    }
}
