//! This program as rustdoc, so that a rerun compiles the doctests of one package only.
//!
//! `-p` would do that too, but would lose the features that the other packages turn on.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Command;

use testmain::internal::{canonical, run_command};
use testmain::{Env, Status};

const REAL: &str = "TIDYTEST_RUSTDOC";
const PACKAGE: &str = "TIDYTEST_RUSTDOC_PACKAGE";

/// Makes `cargo` pass over the doctests of all but the package in `folder`.
pub(crate) fn limit_to(cargo: &mut Command, folder: &Path, rustdoc: &OsStr) {
    if let Ok(own) = std::env::current_exe() {
        cargo.env("RUSTDOC", own).env(REAL, rustdoc).env(PACKAGE, folder);
    }
}

/// Does rustdoc's job, if this process was started for that.
pub(crate) fn stand_in(args: impl Iterator<Item = OsString>) -> Option<io::Result<Status>> {
    let (real, wanted) = std::env::var_os(REAL).zip(std::env::var_os(PACKAGE))?;
    let folder =
        std::env::var_os("CARGO_MANIFEST_DIR").and_then(|folder| canonical(folder.as_ref()).ok());
    if folder.is_some_and(|folder| folder != wanted) {
        return Some(Ok(Status::PASSED));
    }
    let mut rustdoc = Command::new(&real);
    rustdoc.args(args);
    Some(run_command(rustdoc, &Env::new().remove(REAL).remove(PACKAGE).set("RUSTDOC", real)))
}
