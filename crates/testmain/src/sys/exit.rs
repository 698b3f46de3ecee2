//! A hook that runs when the process exits, and may change its code.

use std::ffi::c_int;
use std::sync::Mutex;

/// It gets the exit code, and gives the one to exit with.
type Hook = Box<dyn FnOnce(i32) -> i32 + Send>;

static HOOKS: Mutex<Vec<Hook>> = Mutex::new(Vec::new());

unsafe extern "C" {
    safe fn _exit(code: c_int) -> !;
}

/// Only glibc tells a hook the exit code. Elsewhere the hook gets 0, and giving that back changes nothing.
pub(crate) fn at_exit(hook: Hook) {
    HOOKS.lock().unwrap().push(hook);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn on_exit(hook: extern "C" fn(c_int, usize), argument: usize) -> c_int;
        }
        on_exit(run_hooks, 0);
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    {
        unsafe extern "C" {
            safe fn atexit(hook: extern "C" fn()) -> c_int;
        }
        extern "C" fn without_code() {
            run_hooks(0, 0);
        }
        atexit(without_code);
    }
}

extern "C" fn run_hooks(code: c_int, _: usize) {
    let hooks = std::mem::take(&mut *HOOKS.lock().unwrap());
    let last = hooks.into_iter().rev().fold(code, |code, hook| hook(code));
    if last != code {
        _exit(last);
    }
}
