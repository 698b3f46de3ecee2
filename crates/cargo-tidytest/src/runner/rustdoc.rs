//! This program as Cargo's rustdoc.
//!
//! A doctest's binary does not know its own name, so the tracer must see rustdoc start it. And
//! Cargo before 1.89 gives rustdoc no runner, so there rustdoc itself runs in the sandbox.

use std::ffi::OsString;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use testmain::{Env, Status};

use super::config::RunConfig;
use super::launch::Launch;
use super::record;
use super::target_runner::{SUBCOMMAND, binary_id, run_and_record};
use crate::evidence::LaunchRecord;

/// The name of the link through which Cargo starts it, since `RUSTDOC` can hold no argument.
pub(super) const NAME: &str = "tidytest-rustdoc";

pub(crate) fn is_started_as(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name == NAME)
}

pub(crate) fn main(args: Vec<OsString>) -> Result<Status> {
    let config = RunConfig::load()?;
    let (runs_doctests, has_runner) =
        (args.iter().any(|arg| arg == "--test"), args.iter().any(|arg| arg == SUBCOMMAND));
    let launch = Launch {
        config: &config,
        user_runner: &[],
        words: [config.cargo.rustdoc.clone()].into_iter().chain(args).collect(),
        executable: config.cargo.rustdoc.clone().into(),
        binary: binary_id(&config, "rustdoc".as_ref()),
    };
    match (runs_doctests, has_runner) {
        (false, _) => Ok(testmain::try_run(launch.command(), &config.cargo.env_without_us())?),
        (true, true) if config.starts_tests => run_for_names(&launch),
        (true, _) => run_and_record(&launch),
    }
}

fn run_for_names(launch: &Launch<'_>) -> Result<Status> {
    let (record, mut command) = (launch.new_record()?, launch.command());
    if let Some(socket) = launch.config.socket() {
        let mut traced = tidytest_trace::Launch::new(record.id);
        traced.only_names_doctests = true;
        // Without the tracer, only the names are lost.
        let _ = tidytest_trace::attach(&socket, &mut command, traced);
    }
    let status = testmain::try_run(command, &Env::new())?;
    record::save(
        &LaunchRecord {
            runs_tests: false,
            passed: status.passed(),
            ended: SystemTime::now(),
            ..record
        },
        &launch.config.ipc(),
    )?;
    Ok(status)
}
