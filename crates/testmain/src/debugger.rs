//! Under a debugger the layers and the tests share the one process, so that every breakpoint hits.

use std::io::{self, Write};
use std::sync::{Mutex, mpsc};

use crate::binary::Binary;
use crate::env::Env;
use crate::innermost::Tests;
use crate::status::Status;
use crate::suite::Suite;
use crate::sys;

/// As much as a main thread has.
const STACK_SIZE: usize = 8 << 20;

/// Runs the layers on a thread of their own, and returns when the tests may start.
///
/// The process then goes on to its other constructors and to `main`. Its exit waits for the teardown.
pub(crate) fn around_main(binary: Binary, layers: impl FnOnce(Tests) -> Status + Send + 'static) {
    let ((start, started), (end, ended)) = (mpsc::channel(), mpsc::channel());
    let ended = Mutex::new(ended);
    let tests = Tests::new(move |env| {
        in_this_process(binary.mark(env), || {
            let _ = start.send(());
            ended.lock().unwrap().recv().unwrap_or(Status::NOT_RUN)
        })
    });
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(|| layers(tests));
    let thread = thread.unwrap_or_else(|error| Status::not_run(error).exit());
    let finish = || thread.join().unwrap_or(Status::NOT_RUN);
    if started.recv().is_err() {
        finish().exit();
    }
    sys::at_exit(Box::new(move |code| {
        let _ = end.send(Status::Exited(code));
        match finish() {
            Status::Exited(code) => code,
            Status::Signalled(signal) => sys::die_of(signal),
        }
    }));
}

/// Runs `harness` as the innermost suite. Nothing tells its status, so the layers see a pass.
pub(crate) fn around_harness<R>(
    binary: Binary,
    layers: impl FnOnce(Tests) -> Status,
    harness: impl FnOnce() -> R,
) -> R {
    let (mut harness, mut result) = (Some(harness), None);
    let thread = std::thread::current().id();
    let tests = Tests::new(move |env| {
        // The harness cannot follow a layer that has moved the suite to another thread.
        if std::thread::current().id() != thread {
            return binary.in_child().run(env);
        }
        in_this_process(binary.mark(env), || {
            sys::call_lent();
            Status::PASSED
        })
    });
    let status = sys::lend(&mut || result = harness.take().map(|run| run()), || layers(tests));
    match result {
        Some(result) if status.passed() => result,
        _ => status.exit(),
    }
}

fn in_this_process(env: Env, tests: impl FnOnce() -> Status) -> Status {
    let note = "note: a debugger is attached, so the tests run in the process of their layers";
    let _ = writeln!(io::stderr(), "{note}");
    match env.run_pre_spawn_checks().and_then(|()| env.enter()) {
        Ok(_entered) => tests(),
        Err(error) => Status::not_run(error),
    }
}
