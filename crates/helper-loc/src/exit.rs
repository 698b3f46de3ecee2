//! Fails the process, when it exits, for each failure that no test has answered for.
//!
//! A destructor could not do that: `mem::forget` skips it, and `should_panic` swallows its panic.

use std::ffi::c_int;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// The status that libtest gives a failed run.
const FAILED: c_int = 101;

/// Each failure with the id and the name of its top-level test.
static UNANSWERED: Mutex<Vec<(u64, String, String)>> = Mutex::new(Vec::new());

// SAFETY: these are the C runtime's own signatures, and neither call can break memory safety.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

pub(crate) fn owe(test: u64, name: &str, failure: String) {
    static REGISTER: Once = Once::new();
    if !cfg!(miri) {
        REGISTER.call_once(|| {
            assert_eq!(atexit(fail_if_unanswered), 0, "cannot register an exit handler")
        });
    }
    unanswered().push((test, name.to_owned(), failure));
}

/// The failures of `test` so far, for which the caller now answers.
pub(crate) fn settle(test: u64) -> Vec<String> {
    unanswered().extract_if(.., |(id, ..)| *id == test).map(|(.., failure)| failure).collect()
}

extern "C" fn fail_if_unanswered() {
    let unanswered = unanswered();
    if unanswered.is_empty() {
        return;
    }
    let mut text = String::new();
    for (_, name, failure) in unanswered.iter() {
        text += &format!("Error: {failure}\n  in {name}, whose result does not show it\n");
    }
    text += "help: return the `Outcome` from the test, and end its threads and futures before it does\n";
    let _ = std::io::stderr().write_all(text.as_bytes());
    _exit(FAILED);
}

fn unanswered() -> MutexGuard<'static, Vec<(u64, String, String)>> {
    UNANSWERED.lock().unwrap_or_else(PoisonError::into_inner)
}
