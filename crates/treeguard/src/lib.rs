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
//!   added     out/report.csv
//! help: a relative path lands in the package folder; write to a `tempfile::tempdir()` instead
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
//! A [`Snapshot`] tells what any piece of code changed in a folder.

#![forbid(unsafe_code)]

mod allow;
mod checks;
mod error;
mod guard;
mod handover;
mod imp;
mod nextest;
mod render;
mod report;
mod snapshot;
mod stored;

pub use error::Error;
pub use guard::{Guard, all, processes, temp, tree};
pub use report::{Change, Finding, Place, Report};
pub use snapshot::Snapshot;
pub use testmain;

/// What `cargo tidytest` builds on. It is not public API, and changes freely.
#[doc(hidden)]
pub mod internal {
    pub use crate::allow::{Allowance, sift};
    pub use crate::checks::{CLOCK_LAG, ProcessCheck, TempCheck, TreeCheck, last_touched};
    pub use crate::handover::{hand_over, handed_allowances};
    pub use crate::render::{path_text, printable};
    pub use crate::report::Culprit;
    pub use crate::snapshot::Listing;
    pub use crate::stored::{OsText, append_line, read_lines};
}

/// Guards this test binary with [`tree`], [`temp`] and [`processes`].
///
/// `main!(allow = [..])` takes globs for [`Guard::allow`].
#[macro_export]
macro_rules! main {
    ($(allow = [$($glob:expr),* $(,)?] $(,)?)?) => {
        $crate::testmain::main!(|suite| $crate::all(suite) $($(.allow($glob))*)?);
    };
}
