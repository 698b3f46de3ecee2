//! Fails the process, when it exits, for each failure that no test's result shows.
//!
//! A destructor could not do that: `mem::forget` skips it, and `should_panic` swallows its panic.

use std::ffi::c_int;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crate::sys::{_exit, atexit};

/// The status that libtest gives a failed run.
const FAILED: c_int = 101;

/// Each failure with the id and the name of its top-level test.
static UNREPORTED: Mutex<Vec<(u64, String, String)>> = Mutex::new(Vec::new());

pub(crate) fn record_failure(test: u64, name: &str, failure: String) {
    static REGISTER: Once = Once::new();
    if !cfg!(miri) {
        REGISTER.call_once(|| {
            assert_eq!(atexit(fail_if_unreported), 0, "cannot register an exit handler")
        });
    }
    unreported().push((test, name.to_owned(), failure));
}

/// The failures of `test` so far, which the caller must now report.
pub(crate) fn take_failures(test: u64) -> Vec<String> {
    unreported().extract_if(.., |(id, ..)| *id == test).map(|(.., failure)| failure).collect()
}

extern "C" fn fail_if_unreported() {
    let unreported = unreported();
    if unreported.is_empty() {
        return;
    }
    let mut text = String::new();
    for (_, name, failure) in unreported.iter() {
        text += &format!("Error: {failure}\n  in {name}, whose result does not show it\n");
    }
    text += "help: return the `Outcome` from the test, and end its threads and futures before it does\n";
    let _ = std::io::stderr().write_all(text.as_bytes());
    _exit(FAILED);
}

fn unreported() -> MutexGuard<'static, Vec<(u64, String, String)>> {
    UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner)
}
