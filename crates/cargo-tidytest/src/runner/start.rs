//! The command's side: it starts the tests, and collects what the runners report.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use testmain::once::{Teardown, is_keeper};
use testmain::{Env, Status};
use tidytest_trace::Trace;

use super::config::{self, COMMAND, CargoSetup, RUNNERS, RunConfig, fingerprint};
use super::launch::Launch;
use super::target_runner::SUBCOMMAND;
use super::{record, rustdoc, script};
use crate::cargo::{Args, Cargo};
use crate::evidence::LaunchRecord;
use crate::sys;

/// Tests that have run.
pub(crate) struct TestRun {
    pub(crate) status: Status,
    pub(crate) launches: Vec<LaunchRecord>,
    /// The tree as it was before them; `None` if no test was started.
    pub(crate) snapshots: Option<Vec<u8>>,
}

impl TestRun {
    /// Completes the records of the runners that became their tests, with what the tracer saw.
    pub(crate) fn add_endings(&mut self, trace: &Trace, config: &RunConfig) -> Result<()> {
        for launch in &mut self.launches {
            if let Some(ending) = trace.endings.get(&launch.id).cloned() {
                (launch.ended, launch.passed, launch.denied) =
                    (ending.time, ending.passed, ending.denied);
                [launch.killed, launch.survivors] =
                    [ending.leftovers.killed, ending.leftovers.survivors]
                        .map(|all| all.into_iter().map(|one| (one.command, one.pid)).collect());
                launch.allowlist = config.own_allowlist(launch.id)?;
            }
        }
        Ok(())
    }

    /// Adds what the `once` layers left to the launches that started them, and gives their failures.
    pub(crate) fn add_teardowns(&mut self, teardowns: Vec<Teardown>) -> Vec<String> {
        let mut failures = Vec::new();
        for Teardown { keeper, failure, leftovers, .. } in teardowns {
            let started_it =
                |launch: &LaunchRecord| launch.survivors.iter().any(|one| one.1 == keeper);
            let index = self.launches.iter().position(started_it).unwrap_or(0);
            if let Some(launch) = self.launches.get_mut(index) {
                launch.killed.extend(leftovers.into_iter().map(|one| (one.command, one.pid)));
            }
            failures.extend(failure);
        }
        for launch in &mut self.launches {
            launch.survivors.retain(|(command, _)| !is_keeper(command));
        }
        if !failures.is_empty() {
            self.status = self.status.and_fail();
        }
        failures
    }
}

/// The command that runs `cargo` with `args` through our runner. What the runners must know goes into `config`.
pub(crate) fn cargo_command(cargo: &Cargo, args: &Args, config: &mut RunConfig) -> Result<Command> {
    let (runner, env) = connect(cargo, config)?;
    let script_prefix =
        config.confinement.as_ref().map(|_| [runner.clone(), script::SUBCOMMAND.to_owned()]);
    let fallback_runner = vec![runner, SUBCOMMAND.to_owned(), "any".to_owned()];
    let mut command = cargo.command(args, &config.ipc(), fallback_runner, script_prefix)?;
    env.apply(&mut command);
    Ok(command)
}

/// The command that starts the binary or the rustdoc of `launch` through our runner, as Cargo did.
/// The caller adds the arguments.
pub(crate) fn command_again(
    cargo: &Cargo,
    launch: &LaunchRecord,
    config: &mut RunConfig,
) -> Result<Command> {
    let invocation = launch.invocation.as_ref().context("the binary's invocation is not known")?;
    let (_, env) = connect(cargo, config)?;
    let mut command;
    if launch.executable.as_os_str() == cargo.rustdoc {
        command = Command::new(env.get("RUSTDOC").context("there is no rustdoc")?);
    } else {
        command = Command::new(std::env::current_exe()?);
        let triple = invocation.runner_triple.as_deref().unwrap_or("any");
        command.args([SUBCOMMAND, triple]).arg(&*launch.executable);
    }
    command.current_dir(&*launch.dir).envs(invocation.variables.iter().cloned());
    env.apply(&mut command);
    Ok(command)
}

/// Fills in `config` for `cargo`. It gives our runner's name, and the variables that lead to it.
fn connect(cargo: &Cargo, config: &mut RunConfig) -> Result<(String, Env)> {
    let ipc_dir = config.ipc();
    let (runner, mut env) = runner_without_spaces(ipc_dir.path())?;
    let runner = runner.display().to_string();
    for target in &cargo.targets {
        env = env.set(target.variable(), format!("{runner} {SUBCOMMAND} {}", target.triple));
    }
    env = env.set(config::VARIABLE, ipc_dir.path());
    if cargo.nextest.is_none() {
        env = env.set("RUSTDOC", link_to_self(ipc_dir.path(), rustdoc::NAME)?);
    }
    // Cargo adds to PATH, so that one is not put back.
    let replaced = env.changes().map(|(name, _)| name).filter(|name| *name != "PATH");
    config.cargo = CargoSetup {
        uses_nextest: cargo.nextest.is_some(),
        targets: cargo.targets.clone(),
        binaries: cargo.workspace.binaries.clone(),
        rustdoc: cargo.rustdoc.clone(),
        wrappers_without_runner: cargo
            .nextest
            .iter()
            .flat_map(|nextest| nextest.wrappers_without_runner.clone())
            .collect(),
        env: cargo.env.clone(),
        inherited: std::env::vars_os().map(|(name, value)| fingerprint(&name, &value)).collect(),
        replaced: replaced.map(|name| (name.to_owned(), std::env::var_os(name))).collect(),
    };
    Ok((runner, env.set(config::MARKER, ipc_dir.path())))
}

/// Runs that command in the real environment, and the binaries that it starts in the sandbox.
pub(crate) fn run_cargo(command: Command, config: &RunConfig, env: &Env) -> Result<TestRun> {
    let ipc_dir = config.ipc();
    record::reserve_space(&ipc_dir)?;
    let _registration = ipc_dir.register(COMMAND)?;
    // Made now, since a test may fill the disk.
    ipc_dir.wait_until_empty(RUNNERS)?;
    let status = testmain::try_run(command, env)?;
    // An interrupted cargo does not wait for its runners.
    ipc_dir.wait_until_empty(RUNNERS)?;
    Ok(TestRun { status, launches: record::load_all(&ipc_dir)?, snapshots: config.snapshots()? })
}

/// Runs the command of `exec` in the sandbox.
pub(crate) fn run_command(
    program: &OsString,
    args: &[OsString],
    config: &RunConfig,
) -> Result<TestRun> {
    let words = [program].into_iter().chain(args).cloned().collect();
    let launch =
        Launch { config, user_runner: &[], words, executable: program.into(), binary: None };
    let snapshots = config.tree.snapshots()?;
    let (status, record) = launch.run()?;
    Ok(TestRun { status, launches: vec![record], snapshots: Some(snapshots) })
}

/// Cargo splits the runner's variable at spaces, and has no quoting.
fn runner_without_spaces(ipc_dir: &Path) -> Result<(PathBuf, Env)> {
    let own = std::env::current_exe().context("cannot find this program")?;
    if !own.to_string_lossy().contains(char::is_whitespace) {
        return Ok((own, Env::new()));
    }
    let link = link_to_self(ipc_dir, "tidytest-runner")?;
    // First, so that it outranks the link of a run further out.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(
        [link.with_file_name("")].into_iter().chain(std::env::split_paths(&path)),
    )?;
    Ok((link.file_name().unwrap_or_default().into(), Env::new().set("PATH", path)))
}

fn link_to_self(ipc_dir: &Path, name: &str) -> Result<PathBuf> {
    let link = ipc_dir.join("bin").join(name).with_extension(std::env::consts::EXE_EXTENSION);
    fs_err::create_dir_all(ipc_dir.join("bin"))?;
    sys::symlink(&std::env::current_exe()?, &link)?;
    Ok(link)
}
