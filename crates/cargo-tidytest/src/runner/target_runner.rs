//! This program as Cargo's target runner: it stands between cargo and each test binary.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use testmain::Status;
use testmain::scratch::SharedDir;

use super::config::{COMMAND, RUNNERS, RunConfig};
use super::launch::Launch;
use super::record;
use crate::cargo::binaries::{crate_name, is_doctest};

/// Followed by the target's triple, the test binary and its arguments.
pub(crate) const SUBCOMMAND: &str = "__runner";
/// What Cargo sets for a build script, and nextest for a set-up script.
const SCRIPT_VARIABLES: [&str; 2] = ["CARGO_CFG_TARGET_ARCH", "NEXTEST_ENV"];

pub(crate) fn main(mut args: impl Iterator<Item = OsString>) -> Result<Status> {
    let config = RunConfig::load()?;
    let triple = args.next().context("the runner needs a target")?;
    let words: Vec<_> = args.collect();
    let program = Path::new(words.first().context("the runner needs a binary")?);

    let target = config.cargo.targets.iter().find(|target| triple == *target.triple);
    let is_bare_wrapper =
        config.cargo.wrappers_without_runner.iter().any(|name| program.ends_with(name));
    let user_runner = match target {
        Some(target) if !is_bare_wrapper => &target.runner[..],
        _ => &[],
    };
    let test_binary = words
        .iter()
        .map(Path::new)
        .find(|word| (crate_name(word).is_some() || is_doctest(word)) && word.is_file());
    let executable = std::path::absolute(test_binary.unwrap_or(program))?;
    let is_test = test_binary.is_some();
    let launch = Launch {
        config: &config,
        user_runner,
        binary: binary_id(&config, &executable),
        executable,
        words,
    };

    // A script's own `cargo run` is part of the build. A variable alone proves nothing, since a
    // build script may forward it to the tests.
    if !is_test && SCRIPT_VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
        return Ok(testmain::try_run(launch.command(), &config.cargo.env_without_us())?);
    }
    run_and_record(&launch)
}

pub(super) fn run_and_record(launch: &Launch<'_>) -> Result<Status> {
    let ipc_dir = launch.config.ipc();
    let _registration = ipc_dir.register(RUNNERS)?;
    if !launch.config.starts_tests {
        record::save(&launch.new_record()?, &ipc_dir)?;
        return Ok(Status::PASSED);
    }
    match &launch.config.confinement {
        Some(confinement) => confinement.restrict_process()?,
        None if launch.runs_tests() => launch.config.take_snapshots_once()?,
        None => {}
    }
    launch.try_to_become_test()?;
    exit_with_command(ipc_dir.clone());
    let (status, record) = launch.run()?;
    record::save(&record, &ipc_dir)?;
    Ok(status)
}

/// Ends this process when the command is gone. nextest puts each test in a process group of its own,
/// which a kill of the user's group misses.
fn exit_with_command(ipc_dir: SharedDir) {
    std::thread::spawn(move || {
        // Waiting on the lock would add a line to `/proc/locks` that some tests cannot parse.
        loop {
            std::thread::sleep(Duration::from_millis(200));
            if ipc_dir.is_empty(COMMAND).unwrap_or(!ipc_dir.path().exists()) {
                std::process::exit(1);
            }
        }
    });
}

pub(super) fn binary_id(config: &RunConfig, executable: &Path) -> Option<String> {
    if config.cargo.uses_nextest
        && let Ok(id) = std::env::var("NEXTEST_BINARY_ID")
    {
        return Some(id);
    }
    let package = std::env::var("CARGO_PKG_NAME").ok();
    Some(config.cargo.binaries.find(executable, package.as_deref())?.id())
}
