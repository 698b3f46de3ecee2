//! Give a test run a home of its own, so that it can neither read nor damage yours.
//!
//! One line anywhere in a test binary (`tests/x.rs`, or under `#[cfg(test)]`) runs its tests in a
//! new home folder, which is removed afterwards:
//!
//! ```standalone_crate
//! testenv::main!();
//!
//! // In any #[test] of this binary:
//! # fn main() {
//! let home = std::env::home_dir().unwrap();
//! assert_eq!(home, std::env::var_os(testenv::MARKER).unwrap());
//! std::fs::write(home.join(".myapprc"), "safe to write").unwrap();
//! # }
//! ```
//!
//! It also clears the variables that lead back to your files and credentials, and puts failing
//! stand-ins for keychain tools and coding agents first on `PATH`. `cargo` and `git commit` work
//! inside. [`Builder`] has the lists.
//!
//! # What it cannot stop
//!
//! This is an environment, not a jail. Absolute paths, passwd look-ups (`ssh` makes them) and
//! native keychain calls pass it by. On Windows so does any code that asks the OS for the profile
//! folders, as the `dirs` crate does.
//!
//! # Fixtures and your own variables
//!
//! ```standalone_crate
//! testenv::main!(
//!     testenv::Builder::new()
//!         .point("MYAPP_DATA", ".myapp")
//!         .clear("MYAPP_TOKEN")
//!         .fixtures(|home| std::fs::write(home.join(".myapp/db"), "seed"))
//! );
//!
//! # fn main() {
//! let data = std::path::PathBuf::from(std::env::var_os("MYAPP_DATA").unwrap());
//! assert_eq!(std::fs::read_to_string(data.join("db")).unwrap(), "seed");
//! # }
//! ```
//!
//! # Smaller scopes
//!
//! - [`isolate`] is the [`testmain`] layer, to nest with others.
//! - A [`Sandbox`] isolates one `Command`.
//! - [`with_home`] gives one test a home, while its neighbours keep theirs.

#![forbid(unsafe_code)]

mod builder;
mod defaults;
mod error;
mod relaunch;
mod safety;
mod sandbox;
mod stand_ins;
mod with_home;

pub use builder::{Builder, isolate};
pub use error::Error;
pub use sandbox::Sandbox;
pub use testmain;
pub use with_home::with_home;

/// The variable that holds the sandbox's home.
///
/// A test that runs its own binary again is not isolated afresh while this is set, so the fixtures
/// and variables that the test prepared survive. It is refused if they point at the real home. A
/// test that clears the environment should pass this on.
pub const MARKER: &str = "TIDYTEST_SANDBOX";

/// Runs this binary's tests in a home of their own. It takes an optional [`Builder`].
#[macro_export]
macro_rules! main {
    () => {
        $crate::testmain::main!($crate::isolate);
    };
    ($builder:expr $(,)?) => {
        $crate::testmain::main!(|suite| $crate::Builder::isolate($builder, suite));
    };
}

// Neither a relaunched test nor a stand-in passes through a layer, so they are caught here, ahead
// of `main!`'s constructor.
testmain::__before_main!(
    ".CRT$XCT",
    if !cfg!(miri) {
        stand_ins::refuse_if_stand_in();
        relaunch::refuse_if_unsafe();
    }
);
