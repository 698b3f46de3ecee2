//! Fail a test run that leaves a file, a temp entry or a process behind.
//!
//! One line anywhere in a test binary (`tests/x.rs`, or under `#[cfg(test)]`) guards all its tests:
//!
//! ```standalone_crate
//! treeguard::main!();
//! # fn main() {}
//! ```
//!
//! ```text
//! error: the tests left 2 files changed in the source tree
//!   modified  data/seed.json
//!   added  out/report.csv
//! help: write to a `tempfile::tempdir()`, and copy there any file that must change
//! help: to name the test, run `cargo tidytest`
//! ```
//!
//! The guards only look: they never delete or restore a file of yours. To guard a whole project
//! with no code change, doctests included, use `cargo tidytest` instead.
//!
//! # Allowing a leftover
//!
//! ```standalone_crate
//! treeguard::main!(allow = ["logs/", "temp:build-cache-*", "process:sccache"]);
//! # fn main() {}
//! ```
//!
//! [`Guard::allow`] gives the syntax.
//!
//! # Choosing guards
//!
//! [`tree`], [`temp`] and [`processes`] are [`testmain`] layers, and nest in any order with each
//! other and with yours:
//!
//! ```standalone_crate
//! treeguard::testmain::main!(|suite| treeguard::tree(treeguard::temp(suite)).allow("*.log"));
//! # fn main() {}
//! ```
//!
//! # With no suite
//!
//! A [`Snapshot`] tells what any piece of code changed in a directory.
//!
//! # Building your own
//!
//! A guard is [`Checks`] around a suite, and then two filters on the [`Report`]. `cargo tidytest` is
//! made of the same calls:
//!
//! ```
//! use treeguard::testmain::{Env, Status, Suite};
//! use treeguard::{Allowlist, Checks, TempCheck, ToolOutput, TreeCheck};
//!
//! # let project = tempfile::tempdir()?;
//! # let suite = |env: Env| {
//! #     std::fs::write(env.dir().unwrap().join("a.log"), "").unwrap();
//! #     std::fs::write(env.dir().unwrap().join("stray"), "").unwrap();
//! #     Status::PASSED
//! # };
//! let mut env = Env::new().in_dir(project.path());
//! let mut allowlist = Allowlist::new();
//! allowlist.add("*.log", project.path())?;
//!
//! let mut checks = Checks::new();
//! checks.add(TempCheck::start(&mut env)?);
//! checks.add(TreeCheck::start(project.path(), &env, &[])?);
//! let status = suite.run(env.clone());
//!
//! let mut report = checks.finish(status);
//! report.resolve_doubts_with_git();
//! ToolOutput::new(status.passed()).with_env(&env).remove_from(&mut report);
//! allowlist.remove_from(&mut report);
//! assert_eq!(report.findings.len(), 1);
//! # Ok::<(), treeguard::Error>(())
//! ```

#![forbid(unsafe_code)]

mod allow;
mod checks;
mod deferred;
mod delegate;
mod encoding;
mod error;
mod finding;
mod git;
mod guard;
mod nextest;
mod render;
mod report;
mod snapshot;
mod sys;
pub mod text;
mod tool_output;

pub use allow::{AllowRule, Allowlist};
pub use checks::{Check, Checks, ProcessCheck, TempCheck, TreeCheck};
pub use delegate::Delegation;
pub use error::Error;
pub use finding::{Change, Contents, CtimeOnly, Finding, Place};
pub use guard::{Guard, all, processes, temp, tree};
pub use render::Row;
pub use report::Report;
pub use snapshot::{Snapshot, SnapshotOptions};
pub use testmain;
pub use tool_output::{Purpose, ToolOutput};

/// Guards this test binary with [`tree`], [`temp`] and [`processes`].
///
/// `main!(allow = [..])` takes globs for [`Guard::allow`].
#[macro_export]
macro_rules! main {
    ($(allow = [$($glob:expr),* $(,)?] $(,)?)?) => {
        $crate::testmain::main!(|suite| $crate::all(suite) $($(.allow($glob))*)?);
    };
}

testmain::before_main!(testmain::once::for_each_test(guard::apply_deferred));
