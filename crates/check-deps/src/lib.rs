//! Proves that nothing test-only reaches a shipped binary.
//!
//! The policy is in the workspace's manifest, under `[workspace.metadata.check-deps]`. To check it
//! from your own xtask:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     check_deps::run(None)
//! }
//! ```
//!
//! [`check`] returns the violations instead of printing them.

#![forbid(unsafe_code)]

mod builds;
mod cause;
mod error;
mod forbidden;
mod graph;
mod policy;
mod report;
mod rules;
mod workspace;

use std::path::Path;
use std::process::ExitCode;

pub use error::Error;
pub use report::{Report, Violation, ViolationKind};

/// Checks the workspace of `manifest`, or else that of the current directory.
///
/// An existing `Cargo.lock` is never rewritten: a stale one is an error.
pub fn check(manifest: Option<&Path>) -> Result<Report, Error> {
    let workspace = workspace::Workspace::load(manifest)?;
    rules::check(&workspace, &policy::Policy::of(&workspace)?)
}

/// Prints the outcome of [`check`], and gives 0 if the rules hold, 1 if one is broken, and 2 if
/// the policy or the workspace could not be read.
pub fn run(manifest: Option<&Path>) -> ExitCode {
    match check(manifest) {
        Ok(report) => {
            eprint!("{report}");
            ExitCode::from(u8::from(!report.violations.is_empty()))
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
