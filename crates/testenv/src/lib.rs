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
//! - [`#[testenv::test]`](macro@test) gives one test a home, while its neighbours keep theirs.

#![forbid(unsafe_code)]

mod attribute;
mod builder;
mod credentials;
mod defaults;
mod error;
mod git;
mod origin;
mod own_home;
mod paths;
mod relaunch;
mod rules;
mod sandbox;
mod stubs;
mod sys;

pub use builder::{Builder, isolate};
pub use defaults::MARKER;
pub use error::Error;
pub use own_home::{set_home, with_home};
pub use sandbox::Sandbox;
/// Runs one test in a process and a home of its own. Write it in place of `#[test]`.
///
/// ```test_harness
/// #[testenv::test]
/// fn saves_its_settings() -> std::io::Result<()> {
///     std::fs::write(std::env::home_dir().unwrap().join(".myapprc"), "safe to write")
/// }
///
/// #[testenv::test]
/// #[tokio::test]
/// async fn starts_with_none() {
///     assert!(!std::env::home_dir().unwrap().join(".myapprc").exists());
/// }
/// ```
///
/// - Put it above the test's other attributes. It takes `should_panic`, `ignore`, `#[tokio::test]`,
///   `#[rstest]` and `#[test_case]`. Each case gets its own home, with its fixtures made inside,
///   so an rstest fixture with `#[once]` is made for each case. Below `#[test]` or `#[test_case]` it
///   would add the test a second time.
/// - The test runs once. Its output and its failures show as usual. It fails if its process ends early.
///   If a signal ends it, its home stays in the temp directory until the next run.
/// - It shares no static with its neighbours, so a `Mutex` does not make such tests take turns. Lock a file.
/// - The home has the [default settings](Builder). In a binary with [`main!`], or under `cargo tidytest`,
///   it has that run's settings, but not its fixtures.
/// - Inside, [`set_home`] and [`with_home`] move the home.
/// - A process that runs only this test, as under nextest or with `--exact`, starts no second one.
///   Nor does one under a debugger, where its neighbours may see its home and its variables. Pass
///   `--test-threads=1` there.
///
pub use testenv_macros::test;
pub use testmain;

/// What the attribute expands to.
#[doc(hidden)]
pub mod __macro_support {
    pub use testenv_macros::isolated;

    pub use crate::attribute::run;
}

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
    testmain::once::for_each_test(credentials::print_deferred_note);
});
