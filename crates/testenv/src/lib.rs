//! Give a test run a home of its own, so that it can neither read nor damage yours.
//!
//! One line anywhere in a test binary (`tests/x.rs`, or under `#[cfg(test)]`) runs its tests in a
//! new home directory, which is removed afterwards:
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
//! stubs for keychain tools and coding agents first on `PATH`. `cargo` and `git commit` work
//! inside. [`Builder`] has the lists.
//!
//! # What it cannot stop
//!
//! This is an environment, not a jail. Absolute paths, passwd look-ups (`ssh` makes them) and
//! native keychain calls bypass it. On Windows so does any code that asks the OS for the profile
//! directories, as the `dirs` crate does.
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
mod git;
mod origin;
mod paths;
mod relaunch;
mod rules;
mod sandbox;
mod stubs;
mod sys;
mod with_home;

pub use builder::{Builder, isolate};
pub use defaults::MARKER;
pub use error::Error;
pub use sandbox::Sandbox;
pub use testmain;
pub use with_home::with_home;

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

// Neither a relaunched test nor a stub passes through a layer, so they are caught here, ahead
// of `main!`'s constructor.
testmain::before_main!(if !cfg!(miri) {
    stubs::refuse_if_stub();
    relaunch::refuse_if_unsafe();
});
