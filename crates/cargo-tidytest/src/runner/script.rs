//! This program in front of a set-up script of nextest's, so that an experiment confines that too.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use testmain::Status;

use super::config::RunConfig;
use crate::sys;

/// Followed by the directory that a relative program starts from, the program and its arguments.
pub(crate) const SUBCOMMAND: &str = "__script";

pub(crate) fn main(mut args: impl Iterator<Item = OsString>) -> Result<Status> {
    let config = RunConfig::load()?;
    let (base, program) = args.next().zip(args.next()).context("the script needs a program")?;
    let mut command = Command::new(Path::new(&base).join(program));
    command.args(args);
    // A server that the script starts is for the tests, so the tracer must not end it with the script.
    if let Some(socket) = config.socket() {
        sys::forbid_core_dumps();
        let launch = tidytest_trace::Launch::new(std::process::id().into());
        tidytest_trace::attach(&socket, &mut command, launch)?;
    }
    Ok(command.status().with_context(|| format!("cannot run {:?}", command.get_program()))?.into())
}
