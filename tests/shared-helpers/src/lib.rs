//! Helpers in a crate of their own.

use helper_loc::{T, helper};

/// Fails through `T` or by a panic, as `FAIL_BY` says, after printing the compiler's location.
#[macro_export]
#[collapse_debuginfo(yes)]
macro_rules! fail {
    ($t:expr) => {{
        println!("compiler: {}", std::panic::Location::caller());
        assert!(std::env::var("FAIL_BY").is_ok_and(|way| way == "T"), "it failed");
        $t.error("it failed")
    }};
}

/// A marked helper.
pub fn marked(t: &T) {
    helper!();
    fail!(t);
}

/// The same by the compiler's own means.
#[track_caller]
pub fn tracked(t: &T) {
    fail!(t);
}
