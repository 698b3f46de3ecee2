//! This program as the tracer: it chooses the policy, and ends the processes that tests leave.

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use testmain::process::{self, end_leftovers};
use testmain::{Secrets, Status};
use tidytest_trace::{
    FilePolicy, Leftovers, NetworkPolicy, Observer, Policy, Process, ProcessPolicy, Trace, Tracer,
};
use treeguard::ProcessCheck;

use super::config::RunConfig;
use super::confinement::ExperimentPolicy;
use super::policy::{RunPolicy, SAVED};
use crate::encoding::decode;
use crate::messages;
use crate::undo::Saved;

/// Followed by the directory that holds the run's configuration.
pub(crate) const SUBCOMMAND: &str = "__tracer";

struct Processes {
    config: Arc<RunConfig>,
    /// Those of the user's environment, and of Cargo's `[env]`.
    secrets: Secrets,
    /// Those of earlier processes, since a parent may pass its own to a child as an argument.
    seen_secrets: std::sync::Mutex<Secrets>,
}

/// Starts the tracer for `config`, which has been saved.
pub(crate) fn start(config: &RunConfig) -> io::Result<Tracer> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(SUBCOMMAND).arg(&*config.ipc_dir);
    Tracer::start(command, &config.socket().unwrap_or_default())
}

/// Ends the recording, and masks the secrets of the traced processes in all later output.
pub(crate) fn finish(tracer: &mut Tracer) -> io::Result<Trace> {
    let mut trace = tracer.finish()?;
    messages::add_secret_values(std::mem::take(&mut trace.secrets));
    Ok(trace)
}

/// What the tracer saved for `--undo`, once it has finished.
pub(crate) fn saved(config: &RunConfig) -> Result<Saved> {
    Ok(config.ipc().read(SAVED)?.map(|bytes| decode(&bytes)).transpose()?.unwrap_or_default())
}

/// The tracer's own `main`.
pub(crate) fn main(ipc_dir: &Path) -> Result<Status> {
    let config = Arc::new(RunConfig::read(ipc_dir)?);
    let policy = match config.confinement.clone() {
        Some(rules) => policy(ExperimentPolicy::new(config.clone(), rules), config),
        None => policy(RunPolicy::new(config.clone())?, config),
    };
    tidytest_trace::serve(policy)?;
    Ok(Status::PASSED)
}

fn policy(
    rules: impl FilePolicy + NetworkPolicy + Observer + Clone,
    config: Arc<RunConfig>,
) -> Policy {
    let mut secrets = Secrets::of_environment();
    secrets.add(config.cargo.env.iter().map(|(name, value)| (name.into(), value.clone())));
    Policy {
        files: Box::new(rules.clone()),
        network: Box::new(rules.clone()),
        observer: Box::new(rules),
        is_strict: config.confinement.is_some(),
        processes: Box::new(Processes { config, secrets, seen_secrets: Default::default() }),
    }
}

impl ProcessPolicy for Processes {
    fn end_leftovers(
        &self,
        launch: u64,
        was_interrupted: bool,
        alive_after: &mut dyn FnMut(Duration) -> Vec<Process>,
    ) -> Leftovers {
        let ours = |one: Process| process::Process::new(one.pid, one.parent, one.command);
        let theirs = |all: Vec<process::Process>| {
            let one = |one: process::Process| Process {
                pid: one.pid,
                parent: one.parent,
                command: one.command,
            };
            all.into_iter().map(one).collect()
        };
        let rule = self.config.process_rule(launch);
        let ended = end_leftovers(
            ProcessCheck::grace(was_interrupted),
            |limit| Ok(alive_after(limit).into_iter().map(ours).collect()),
            |command| rule.as_ref().is_ok_and(|allows| allows(command)),
        );
        let ended = ended.expect("the tracer's list cannot fail");
        Leftovers { killed: theirs(ended.killed), survivors: theirs(ended.allowed) }
    }

    fn describe(&self, pid: u32, line: String) -> String {
        let mut seen = self.seen_secrets.lock().unwrap();
        seen.add_process(pid);
        let masked = self.secrets.mask_command(&seen.mask_command(&line));
        seen.forget_short_values();
        masked
    }

    fn secrets(&self) -> Vec<String> {
        self.seen_secrets.lock().unwrap().clone().into_values()
    }

    /// Removes the run's directories, which were kept while allowed processes lived.
    fn after_survivors(&self) {
        // The last one is reported a moment before it is gone.
        for pause in [5, 50, 500] {
            if !self.config.ipc_dir.exists() {
                return;
            }
            std::thread::sleep(Duration::from_millis(pause));
            testmain::scratch::sweep();
        }
    }
}
