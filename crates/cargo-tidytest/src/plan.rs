//! How each test binary is run, and what is kept of that.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};

use serde::{Deserialize, Serialize};
use testmain::internal::{remove_all, run_command, supervision};
use testmain::{Env, Status};
use treeguard::internal::{
    Allowance, CLOCK_LAG, OsText, ProcessCheck, append_line, hand_over, handed_allowances,
};

use crate::stage::Relocation;

/// One start of a test binary, complete enough to repeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    /// The user's own target runner, with its arguments.
    pub(crate) runner: Vec<OsText>,
    pub(crate) program: OsText,
    pub(crate) args: Vec<OsText>,
    pub(crate) dir: OsText,
    /// What cargo or nextest added to the environment.
    pub(crate) vars: Vec<(OsText, OsText)>,
}

/// A launch that has ended.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) launch: Launch,
    pub(crate) started: SystemTime,
    pub(crate) ended: SystemTime,
    pub(crate) passed: bool,
    /// The processes that it left, by command line and id.
    pub(crate) leftovers: Vec<(OsText, Option<u32>)>,
    pub(crate) warnings: Vec<String>,
    /// What the guards inside it handed over.
    pub(crate) allowances: Vec<Allowance>,
}

impl Run {
    pub(crate) fn may_have_written_at(&self, timestamp: SystemTime) -> bool {
        (self.started - CLOCK_LAG..=self.ended).contains(&timestamp)
    }
}

/// Where a launch's streams and time limit differ from this process's.
pub(crate) struct Quietly<'p> {
    pub(crate) stdout: &'p Path,
    pub(crate) deadline: Instant,
}

/// The part of an arena that its runners need.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The folder through which the runners report.
    pub(crate) exchange: OsText,
    /// The changes that lead into the arena, but for PATH.
    pub(crate) changes: BTreeMap<String, Option<OsText>>,
    pub(crate) stand_ins: OsText,
    /// What says which processes may stay. With none, as in a rerun, all are ended.
    pub(crate) allowances: Option<Vec<Allowance>>,
    pub(crate) relocation: Option<Relocation>,
}

impl Launch {
    pub(crate) fn var(&self, name: &str) -> Option<&OsText> {
        self.vars.iter().find(|(known, _)| known.as_os_str() == name).map(|(_, value)| value)
    }

    pub(crate) fn is_doctest(&self) -> bool {
        self.program.path().file_stem().is_some_and(|name| name == "rust_out")
    }

    pub(crate) fn command(&self) -> Command {
        let mut words =
            self.runner.iter().chain([&self.program]).chain(&self.args).map(OsText::as_os_str);
        let mut command = Command::new(words.next().expect("there is a program"));
        command.args(words);
        command
    }
}

impl Quietly<'_> {
    pub(crate) fn apply(&self, command: &mut Command, env: &mut Env) -> io::Result<()> {
        supervision(env).deadline = Some(self.deadline);
        let stdout = fs_err::File::create(self.stdout)?.into_file();
        command
            .stdin(std::process::Stdio::null())
            .stdout(stdout)
            .stderr(std::process::Stdio::null());
        Ok(())
    }
}

impl Plan {
    pub(crate) fn runs_file(&self) -> PathBuf {
        self.exchange.path().join("runs")
    }

    fn handover_file(&self) -> PathBuf {
        self.exchange.path().join(format!("allowances-{}", std::process::id()))
    }

    /// Runs `launch` in the arena, ends what it leaves running, and records both.
    pub(crate) fn run(
        &self,
        launch: &Launch,
        env: Env,
        quietly: Option<&Quietly<'_>>,
    ) -> io::Result<Status> {
        let mut env = self.enter(launch, env)?;
        let mut command = launch.command();
        if let Some(quietly) = quietly {
            quietly.apply(&mut command, &mut env)?;
        }
        let (allowances, handover) = (self.allowances.clone(), self.handover_file());
        let processes = ProcessCheck::begin(&mut env, move |command| {
            let handed = handed_allowances(&handover).unwrap_or_default();
            allowances.as_ref().is_some_and(|own| {
                own.iter().chain(&handed).any(|allowance| allowance.spares(command))
            })
        });
        let started = SystemTime::now();
        let status = run_command(command, &env)?;
        let report = processes.finish();
        let allowances = handed_allowances(&self.handover_file())?;
        // A later runner may get the same process id.
        remove_all(&self.handover_file())?;
        let run = Run {
            launch: launch.clone(),
            started,
            ended: SystemTime::now(),
            passed: status.passed(),
            leftovers: report
                .findings
                .iter()
                .map(|found| ((&found.path).into(), found.pid))
                .collect(),
            warnings: report.warnings,
            allowances,
        };
        append_line(&self.runs_file(), &run)?;
        Ok(status)
    }

    fn enter(&self, launch: &Launch, mut env: Env) -> io::Result<Env> {
        for (name, value) in &launch.vars {
            env = env.set(name.as_os_str(), value.as_os_str());
        }
        env = env.in_dir(launch.dir.path());
        if let Some(relocation) = &self.relocation {
            env = relocation.apply(env)?;
        }
        // What the project's own `[env]` table sets is part of its tests; the temp guard needs its folder.
        let is_ours =
            |name: &str| launch.var(name).is_none() || ["TMPDIR", "TMP", "TEMP"].contains(&name);
        for (name, value) in self.changes.iter().filter(|(name, _)| is_ours(name)) {
            env = match value {
                Some(value) => env.set(name, value.as_os_str()),
                None => env.remove(name),
            };
        }
        // Cargo adds to PATH, so it cannot be planned ahead.
        let path = env.get("PATH").unwrap_or_default();
        // The stand-ins of a run further out would overrule `unblock`.
        let rest = std::env::split_paths(&path)
            .filter(|folder| folder.file_name() != self.stand_ins.path().file_name());
        let path = [self.stand_ins.path().to_owned()].into_iter().chain(rest);
        env = env.set("PATH", std::env::join_paths(path).map_err(io::Error::other)?);
        // Given a runner, rustdoc omits this, and merged doctests would share one process.
        if launch.is_doctest() && launch.runner.is_empty() {
            env = env.set("RUSTDOC_DOCTEST_BIN_PATH", launch.program.as_os_str());
        }
        Ok(hand_over(env, launch.program.path(), &self.handover_file()))
    }
}

/// Stands for a variable with its value, so that the user's secrets are not written to a file.
pub(crate) fn fingerprint(variable: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    variable.hash(&mut hasher);
    hasher.finish()
}
