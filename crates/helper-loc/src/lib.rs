//! A failure points at the helper's caller, in closures and async code too.
//!
//! When a shared check fails, the useful line is the one that called it. A function says that it
//! is a helper with [`helper!`], and a failure is then reported at the first caller that is not one:
//!
//! ```should_panic
//! use helper_loc::helper;
//!
//! async fn assert_sorted(numbers: &[u32]) {
//!     helper!();
//!     assert!(numbers.is_sorted());
//! }
//!
//! # #[tokio::main] async fn main() {
//! assert_sorted(&[2, 1]).await; // panicked at this line
//! # }
//! ```
//!
//! That works for `assert!`, `unwrap` and `panic!` in any `#[test]`, with no other set-up. If all
//! your helpers are plain functions that are called directly, `#[track_caller]` is enough.
//!
//! # Failures that let the test go on
//!
//! [`run`] and [`run_async`] give a test a [`T`], with logs, non-fatal errors, skips, clean-ups and
//! subtests. Its reports pass through helpers in the same way.
//!
//! ```
//! use helper_loc::{Outcome, T, helper};
//!
//! fn check_even(t: &T, number: u32) {
//!     helper!();
//!     if number % 2 == 1 {
//!         t.error(format!("{number} is odd"));
//!     }
//! }
//!
//! # fn main() -> Outcome { doubles() }
//! # /*
//! #[test]
//! # */
//! fn doubles() -> Outcome {
//!     helper_loc::run(|t| {
//!         for number in [1, 2] {
//!             t.run(number, |t| check_even(t, number * 2));
//!         }
//!     })
//! }
//! ```
//!
//! # Helpers that return `Err`
//!
//! An [`Error`] notes where it was made, so a `?` in a helper is reported at the helper's caller too.
//! The test itself may return `Box<dyn Error>` or, with the feature `anyhow`, `anyhow::Result`.
//!
//! In a helper that returns anyhow's error, [`helper!`] moves only panics and the reports of a [`T`].
//! The `Err` has no place. To give it one, let the helper return [`Result`]: `?` takes anyhow's errors too.
//!
//! # Limits
//!
//! Locations come from debug info. With none, the compiler's own location stands. In optimised
//! code a moved location is marked `(approximate)`. A call inside your own `macro_rules!` is
//! reported inside the macro, unless that has `#[collapse_debuginfo(yes)]`.

mod context;
mod error;
mod exit;
mod hook;
mod locate;
mod sys;

pub use context::{Outcome, T, TestResult, Verdict, run, run_async, set_test_name};
pub use error::{Error, Result};

/// What [`helper!`] expands to. It is not public API.
#[doc(hidden)]
pub mod __macro_support {
    pub use crate::hook::install as install_hook;
    pub use crate::locate::{NoTailCall, Site};
}

/// Marks the function, closure or async block that it is in as a helper. Write it first.
///
/// A failure in a helper, or in a closure that the helper defines, is reported at its caller.
/// After its first call it costs one atomic load.
#[macro_export]
macro_rules! helper {
    () => {{
        static SITE: $crate::__macro_support::Site = $crate::__macro_support::Site::new();
        // The static is shared by all the instances of a generic function; a closure is not.
        let instance = (|| ()) as fn() as usize;
        if SITE.latest.load(::core::sync::atomic::Ordering::Relaxed) != instance {
            // Optimised code has no frame for this, which is how it is recognised.
            fn __helper_loc_probe(instance: usize) {
                if $crate::__macro_support::install_hook() {
                    SITE.register(instance)
                }
            }
            __helper_loc_probe(instance);
        }
    }
    // In a debug build, dropping it would be a real call, and there is no tail call to stop.
    #[cfg(not(debug_assertions))]
    let _no_tail_call = $crate::__macro_support::NoTailCall;};
}
