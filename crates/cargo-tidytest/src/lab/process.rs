//! Runs the command of one experiment: in a sandbox of its own, confined by a tracer, with a deadline.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use testmain::process::{Descendants, interrupted};
use testmain::{Env, Status};
use tidytest_trace::{Address, Trace, Tracer};
use treeguard::{ProcessCheck, TempCheck};

use super::capture::Capture;
use crate::cargo::Cargo;
use crate::evidence::LaunchRecord;
use crate::paths::{Areas, remove_all};
use crate::project::Project;
use crate::runner::{self, Confinement, RunConfig, tracer};
use crate::sandbox::Sandbox;
use crate::sys;

/// A deadline is put off while a test compiles, since its build is cold in a copy, but for no longer than this.
pub(super) const LONGEST_BUILD: Duration = Duration::from_secs(3600);

/// How an experiment's command is run.
pub(super) struct Setup {
    pub(super) confinement: Confinement,
    pub(super) is_traced: bool,
    pub(super) deadline: Duration,
    /// For how long the deadline is put off while a test is in a long sleep.
    pub(super) longest_sleep: Duration,
    /// Whether it gets a terminal of its own for each stream that is one in this process.
    pub(super) has_terminal: bool,
}

impl Setup {
    pub(super) fn new(confinement: Confinement, is_traced: bool, deadline: Duration) -> Self {
        Self {
            confinement,
            is_traced,
            deadline,
            longest_sleep: Duration::ZERO,
            has_terminal: false,
        }
    }
}

/// A command that has ended, with all that it started.
pub(super) struct Ended {
    pub(super) status: Status,
    /// When it was killed, if it missed its deadline.
    pub(super) killed_at: Option<SystemTime>,
    pub(super) stdout: String,
    pub(super) stderr: String,
    pub(super) launches: Vec<LaunchRecord>,
    pub(super) trace: Trace,
    /// The tracer, which can still be asked for stacks.
    pub(super) tracer: Option<Tracer>,
    pub(super) areas: Areas,
}

impl Ended {
    /// Whether it reached a server that it did not start.
    pub(super) fn reached_server(&self) -> bool {
        let was_refused = |address| self.trace.refused_servers.contains_key(&Address::Ip(address));
        !self.trace.foreign_sockets.is_empty()
            || self.trace.connections.keys().any(|&address| !was_refused(address))
    }
}

/// Runs the command that `command` makes for a new configuration.
pub(super) fn run(
    project: &Project,
    setup: Setup,
    command: impl FnOnce(&mut RunConfig) -> Result<Command>,
) -> Result<Ended> {
    let (_sandbox, mut config) = Sandbox::new(project)?;
    let Confinement { is_build, watches_lookups, .. } = setup.confinement;
    (config.is_traced, config.lists_tests) = (setup.is_traced, true);
    (config.starts_tests, config.keeps_invocations) = (!is_build, is_build);
    config.confinement = Some(setup.confinement);
    let mut command = command(&mut config)?;
    config.save()?;
    let mut tracer = None;
    if let Some(socket) = config.socket() {
        tracer = Some(tracer::start(&config).context("cannot trace an experiment")?);
        if is_build {
            let mut launch = tidytest_trace::Launch::new(0);
            launch.watches_lookups = watches_lookups;
            tidytest_trace::attach(&socket, &mut command, launch)?;
        }
    }

    let [reads, prints, warns] = if setup.has_terminal { sys::terminals() } else { [false; 3] };
    let ((stdout, to_stdout), (stderr, to_stderr)) =
        (Capture::start(prints)?, Capture::start(warns)?);
    let (_keyboard, from_keyboard) = if reads {
        Capture::start(true).map(|(own, end)| (Some(own), end))?
    } else {
        (None, Stdio::null())
    };
    command.stdin(from_keyboard).stdout(to_stdout).stderr(to_stderr);
    // What rustdoc, nextest or a build keeps in temp must go too, even if they are killed.
    let tools_temp = config.ipc_dir.join("tmp");
    fs_err::create_dir(&tools_temp)?;
    let (killed_at, env) = (Arc::new(OnceLock::new()), TempCheck::enter(&tools_temp, Env::new()));
    let mut env =
        env.while_running(enforce(setup.deadline, setup.longest_sleep, killed_at.clone()));
    ProcessCheck::start(&mut env, |_| false);
    let tests = runner::run_cargo(command, &config, &config.awaiting_teardowns(env));

    let trace = tracer.as_mut().map(crate::runner::tracer::finish).transpose();
    // The sandbox would keep a file that is older than itself, but a traced test can only have moved it from the copy.
    if setup.is_traced {
        let _ = remove_all(&config.temp).and_then(|()| remove_all(&config.home));
    }
    ensure!(interrupted().is_none(), "the search was interrupted");
    let (mut tests, trace) = (tests?, trace?.unwrap_or_default());
    tests.add_endings(&trace, &config)?;
    Ok(Ended {
        status: tests.status,
        killed_at: killed_at.get().copied(),
        stdout: stdout.finish(),
        stderr: stderr.finish(),
        launches: tests.launches,
        trace,
        tracer,
        areas: config.areas,
    })
}

/// Has Cargo build the tests in the checkout, as the user asked, and gives the launches that it would start.
pub(super) fn build_in_place(
    project: &Project,
    cargo: &Cargo,
) -> Result<(Vec<LaunchRecord>, Areas)> {
    let (_sandbox, mut config) = Sandbox::new(project)?;
    (config.starts_tests, config.keeps_invocations) = (false, true);
    // Our runners start no test, but nextest would still run its set-up scripts.
    let args = if cargo.nextest.is_some() { &cargo.args.for_build_only() } else { &cargo.args };
    let command = runner::cargo_command(cargo, args, &mut config)?;
    config.save()?;
    let tests = runner::run_cargo(command, &config, &Env::new())?;
    ensure!(tests.status.passed(), "the tests could not be built; cargo gives the cause above");
    Ok((tests.launches, config.areas))
}

/// A watcher that kills everything at the deadline, or after an interrupt.
fn enforce(
    deadline: Duration,
    longest_sleep: Duration,
    killed_at: Arc<OnceLock<SystemTime>>,
) -> impl Fn(&mut Descendants<'_>) + Send + Sync {
    let started = Instant::now();
    // When the deadline began to count, and how far a build had come by then.
    let last = Mutex::new((started, Vec::new()));
    move |descendants| {
        let (mut last, is_interrupted) = (last.lock().unwrap(), interrupted().is_some());
        if last.0.elapsed() < deadline && !is_interrupted {
            return;
        }
        let all = descendants.list().unwrap_or_default();
        let compilers = all.iter().filter(|process| is_compiler(&process.command));
        let progress: Vec<_> =
            compilers.map(|one| (one.pid, sys::processor_ticks(one.pid))).collect();
        let is_building = progress.iter().any(|one| one.1.is_none() || !last.1.contains(one));
        let left = longest_sleep.saturating_sub(started.elapsed());
        let is_asleep = || all.iter().any(|one| tidytest_trace::has_long_timeout(one.pid, left));
        if !is_interrupted && (is_building && started.elapsed() < LONGEST_BUILD || is_asleep()) {
            *last = (Instant::now(), progress);
            return;
        }
        killed_at.get_or_init(SystemTime::now);
        all.iter().for_each(|process| descendants.kill(process));
    }
}

/// Whether a command line is that of `rustc` or of a build script.
fn is_compiler(command: &str) -> bool {
    let program = Path::new(command.split(' ').next().unwrap_or_default());
    let name = program.file_stem().unwrap_or_default().to_string_lossy();
    name == "rustc" || name.starts_with("build-script-")
}
