//! Runs one test binary in the sandbox, under the tracer if it can be.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use testmain::{Env, Status, libtest};
use tidytest_trace::Tracing;
use treeguard::{Check, ProcessCheck, TempCheck, ToolOutput};

use super::config::{RunConfig, fingerprint};
use super::record;
use crate::cargo::binaries::{self, is_doctest};
use crate::evidence::{Invocation, LaunchRecord, Untraced};
use crate::sys;

/// The longest that a file's timestamp lags behind the clock.
const CLOCK_LAG: Duration = Duration::from_millis(20);

/// One start of a test binary, of rustdoc or of the command of `exec`.
pub(super) struct Launch<'c> {
    pub(super) config: &'c RunConfig,
    /// The user's own target runner, with its arguments.
    pub(super) user_runner: &'c [OsString],
    /// The program and its arguments. A wrapper script of nextest's may come first.
    pub(super) words: Vec<OsString>,
    /// The test binary among those words.
    pub(super) executable: PathBuf,
    pub(super) binary: Option<String>,
}

impl Launch<'_> {
    /// A record of it that says nothing yet of how it went.
    pub(super) fn new_record(&self) -> Result<LaunchRecord> {
        // A process is the runner of one launch. Ids of processes are used again, so they would not do.
        static ID: LazyLock<u64> =
            LazyLock::new(|| RandomState::new().hash_one(std::process::id()));
        Ok(LaunchRecord {
            test: if self.binary.is_some() { self.only_test() } else { None },
            runs_tests: self.runs_tests(),
            group: if self.config.cargo.uses_nextest {
                Some(std::env::var("NEXTEST_TEST_GROUP").unwrap_or_else(|_| "@global".to_owned()))
            } else {
                None
            },
            dir: crate::paths::current_dir()?.into(),
            snapshot_variables: self.snapshot_variables(),
            executable: (&self.executable).into(),
            invocation: self.invocation(),
            ..LaunchRecord::new(*ID, self.binary.clone(), SystemTime::now())
        })
    }

    /// How to start it again, if that is wanted. nextest and rustdoc start their own launches again.
    fn invocation(&self) -> Option<Invocation> {
        let RunConfig { cargo, keeps_invocations, .. } = self.config;
        if !keeps_invocations || cargo.uses_nextest || is_doctest(&self.executable) {
            return None;
        }
        let is_cargos = |(name, value): &(OsString, OsString)| {
            !cargo.inherited.contains(&fingerprint(name, value))
        };
        let mut with_runner = cargo.targets.iter().filter(|target| !target.runner.is_empty());
        let target = with_runner.find(|target| target.runner == self.user_runner);
        Some(Invocation {
            runner_triple: target.map(|target| target.triple.clone()),
            args: self.words[1..].to_vec(),
            variables: std::env::vars_os().filter(is_cargos).collect(),
            version: binaries::version(&self.executable),
        })
    }

    /// False for nextest's listing, which comes before its set-up scripts.
    pub(super) fn runs_tests(&self) -> bool {
        !(self.config.cargo.uses_nextest && self.harness_args().runs_no_test())
    }

    pub(super) fn command(&self) -> Command {
        let mut words = self.user_runner.iter().chain(&self.words);
        let mut command = Command::new(words.next().expect("there is a program"));
        command.args(words);
        command
    }

    /// Becomes the test, if there are many such launches and the tracer can take over from this runner.
    ///
    /// That saves two processes for each of nextest's tests and for each experiment. It returns only
    /// if the launch must [`run`](Self::run).
    pub(super) fn try_to_become_test(&self) -> Result<()> {
        let RunConfig { cargo, confinement, .. } = self.config;
        let is_one_of_many =
            cargo.uses_nextest || confinement.is_some() && !is_doctest(&self.executable);
        let Some(socket) = self.config.socket() else { return Ok(()) };
        if !is_one_of_many || !self.runs_tests() || self.reason_not_to_trace().is_some() {
            return Ok(());
        }
        let (record, mut command) = (self.new_record()?, self.command());
        self.env(record.id)?.apply(&mut command);
        // Saved first, since from `enter` on each write of this process would count as the test's.
        record::save(&record, &self.config.ipc())?;
        if testmain::process::interrupted().is_none()
            && tidytest_trace::enter(&socket, command.get_program(), self.traced(record.id)).is_ok()
        {
            let error = sys::replace_process(&mut command);
            bail!("cannot run {:?}: {error}", command.get_program());
        }
        Ok(())
    }

    /// Runs it to the end.
    pub(super) fn run(&self) -> Result<(Status, LaunchRecord)> {
        let mut record =
            LaunchRecord { untraced: self.reason_not_to_trace(), ..self.new_record()? };
        let mut env = self.env(record.id)?;
        let processes = ProcessCheck::start(&mut env, self.config.process_rule(record.id)?);
        if self.config.is_exec() {
            env = self.config.awaiting_teardowns(env);
        }

        let mut command = self.command();
        let mut socket = if record.untraced.is_none() && record.runs_tests {
            self.config.socket()
        } else {
            None
        };
        if let Some(Err(error)) = socket
            .as_ref()
            .map(|socket| tidytest_trace::attach(socket, &mut command, self.traced(record.id)))
        {
            // Otherwise an untraced test would change files that nobody protects or saves.
            if error.kind() != io::ErrorKind::Other {
                bail!("the tests were not started, since the tracer is gone: {error}");
            }
            (socket, record.untraced) = (None, Some(Untraced::Because(error.to_string())));
        }
        if self.config.confinement.is_some() && self.config.is_traced && record.untraced.is_some() {
            let reason = match &record.untraced {
                Some(Untraced::Because(reason)) => reason,
                _ => "the `untraced` setting names it",
            };
            bail!("the binary must run untraced, so an experiment could do harm: {reason}");
        }
        if socket.is_none() {
            wait_for_file_clock(&self.config.ipc_dir, record.started);
        }
        // nextest may kill the runner with its test, and still count that as a pass.
        if self.config.cargo.uses_nextest {
            record::save(&record, &self.config.ipc())?;
        }

        let status = testmain::try_run(command, &env)?;

        (record.ended, record.passed) = (SystemTime::now(), status.passed());
        let report = processes.finish();
        record.killed = report
            .findings
            .iter()
            .filter_map(|found| Some((found.path_text(), found.pid?)))
            .collect();
        record.survivors = processes
            .survivors()
            .into_iter()
            .map(|process| (process.command, process.pid))
            .collect();
        record.warnings = report.warnings;
        record.allowlist = self.config.own_allowlist(record.id)?;
        match socket.map(|socket| tidytest_trace::outcome(&socket, record.id)).transpose()? {
            Some(Tracing::Traced { denied }) => record.denied = denied,
            Some(Tracing::Untraced(reason)) => record.untraced = Some(Untraced::Because(reason)),
            None => {}
        }
        Ok((status, record))
    }

    /// What the tracer is to know of it.
    fn traced(&self, id: u64) -> tidytest_trace::Launch {
        let mut traced = tidytest_trace::Launch::new(id);
        if self.config.cargo.uses_nextest {
            traced.test = self.only_test();
        }
        traced.lists_tests = self.config.lists_tests && traced.test.is_none();
        let with_strays = &self.config.binaries_with_strays;
        traced.watches_lookups =
            with_strays.contains(&self.binary) || self.binary.is_none() && !with_strays.is_empty();
        if let Some(confinement) = &self.config.confinement {
            traced.watches_lookups = confinement.watches_lookups;
            traced.schedule.clone_from(&confinement.schedule);
            traced.steering.clone_from(&confinement.steering);
        }
        traced
    }

    fn reason_not_to_trace(&self) -> Option<Untraced> {
        if !self.config.is_traced {
            return Some(Untraced::NoTracer);
        }
        if self.binary.as_ref().is_some_and(|binary| self.config.untraced.contains(binary)) {
            return Some(Untraced::OnRequest);
        }
        if !self.user_runner.is_empty() {
            return Some(Untraced::Because("it has a target runner".to_owned()));
        }
        None
    }

    fn env(&self, id: u64) -> Result<Env> {
        let mut env = self.sandboxed_env()?;
        if let Some(teardowns) = self.config.teardowns() {
            env = teardowns.request(env);
        }
        Ok(self.config.delegation(id).request(env, &self.executable))
    }

    fn sandboxed_env(&self) -> Result<Env> {
        let RunConfig { cargo, sandbox, home, temp, .. } = self.config;
        let outer = cargo.env_without_us();
        // What the project sets for its tests is part of them: by `[env]`, a build script or a
        // set-up script.
        let mut own: Vec<_> =
            cargo.env.iter().map(|(name, value)| (OsString::from(name), value.clone())).collect();
        if !cargo.inherited.is_empty() {
            own.extend(
                outer
                    .vars()
                    .filter(|(name, value)| !cargo.inherited.contains(&fingerprint(name, value))),
            );
        }
        let mut env = sandbox.builder().enter(home, outer.clone())?;
        let is_replaced = |name: &OsString, env: &Env| {
            env.get(name) != outer.get(name) && !name.eq_ignore_ascii_case("PATH")
        };
        own.retain(|(name, _)| is_replaced(name, &env));
        env = own.into_iter().fold(env, |env, (name, value)| env.set(name, value));
        // Given a runner, rustdoc omits this, and merged doctests would share one process.
        if is_doctest(&self.executable) && self.user_runner.is_empty() {
            env = env.set("RUSTDOC_DOCTEST_BIN_PATH", &self.executable);
        }
        if self.config.has_one_thread && !is_doctest(&self.executable) {
            env = env.set("RUST_TEST_THREADS", "1");
        }
        if let Some(confinement) = &self.config.confinement {
            // The kernel writes a core file with no call that could be refused.
            sys::forbid_core_dumps();
            if let Some(mask) = confinement.umask {
                sys::set_umask(mask);
            }
            env = confinement
                .variables
                .iter()
                .fold(env, |env, (name, value)| env.change(name, value.as_ref()));
        }
        Ok(TempCheck::enter(temp, env))
    }

    fn only_test(&self) -> Option<String> {
        self.harness_args().exact_test().map(str::to_owned)
    }

    fn harness_args(&self) -> libtest::Args {
        libtest::Args::parse(
            self.words.iter().skip_while(|word| !self.executable.ends_with(word)).skip(1),
        )
    }

    /// The variables that ask for new snapshots, from the environment and from a command such as
    /// `env UPDATE_EXPECT=1 cargo test`.
    fn snapshot_variables(&self) -> Vec<(String, OsString)> {
        let inherited = ToolOutput::variables()
            .filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?)));
        let words =
            self.words.iter().filter_map(|word| word.to_str()).flat_map(str::split_whitespace);
        let spelled = words
            .filter_map(|word| word.split_once('='))
            .filter(|(name, _)| ToolOutput::variables().any(|known| known == *name));
        inherited.chain(spelled.map(|(name, value)| (name.to_owned(), value.into()))).collect()
    }
}

/// Waits until a file that is written gets a timestamp after `time`, so that timestamps tell this
/// launch's files from those of the one before.
fn wait_for_file_clock(dir: &Path, time: SystemTime) {
    let Ok(mut file) = std::fs::File::create(dir.join("clock")) else { return };
    while time.elapsed().is_ok_and(|waited| waited < CLOCK_LAG) {
        let stamp =
            io::Write::write_all(&mut file, b".").and_then(|()| file.metadata()?.modified());
        if stamp.is_ok_and(|stamp| stamp >= time) {
            return;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}
