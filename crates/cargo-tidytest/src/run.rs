//! One run, from the command line to the exit status.

use std::time::SystemTime;

use anyhow::{Result, bail};
use testmain::Status;
use testmain::process::interrupted;
use testmain::scratch::Scratch;
use tidytest_trace::Tracer;
use treeguard::{Checks, Place, SnapshotOptions, TempCheck, TreeCheck};

use crate::baseline::Baseline;
use crate::cli::{Mode, Options};
use crate::levels::{Level, Lint};
use crate::project::{Driver, Project};
use crate::runner::{self, CargoSetup, LaunchRecord, RunnerConfig, Untraced};
use crate::tracing::{self, Areas};
use crate::verdict::{self, Evidence};
use crate::{messages, output};

pub(crate) fn run(options: &Options, mode: Mode) -> Result<Status> {
    output::prepare(options)?;
    let subject = subject_with(options, mode)?;
    let baseline = Baseline::load(&subject.workspace, options.bless)?;

    let sandbox = subject.settings.sandbox.builder().build()?;
    let mut env = sandbox.env().clone();
    let (scratch, temp) = (env.scratch()?, TempCheck::start(&mut env)?);
    let home = SnapshotOptions::new().complete().without_waiting().take(sandbox.home())?;
    let areas = Areas::new(&subject, scratch.path(), temp.dir(), sandbox.home());
    let mut config = RunnerConfig {
        ipc_dir: scratch.subdir("ipc")?.into(),
        temp: temp.dir().into(),
        home: sandbox.home().into(),
        state_dir: subject.state_dir().into(),
        tree: subject.tree.clone(),
        sandbox: subject.settings.sandbox.clone(),
        allowlist: subject.settings.allowlist.to_bytes(),
        tracer: None,
        untraced: subject.settings.untraced.clone(),
        cargo: CargoSetup::default(),
    };
    let mut checks = Checks::new();
    checks.add(temp);
    checks.add(TreeCheck::from(home).reporting_as(Place::Home, sandbox.home()));
    let tracer = start_tracer(&subject, &mut config, &areas)?;

    let started = SystemTime::now();
    let run = match &subject.driver {
        Driver::Cargo(cargo) => runner::run_cargo(cargo, &mut config)?,
        Driver::Command(program, args) => runner::run_command(program, args, &config)?,
    };
    match run.status {
        Status::Exited(1..)
            if run.launches.is_empty() && run.snapshots.is_none() && interrupted().is_none() =>
        {
            bail!("the tests could not be built or started; cargo gives the cause above")
        }
        _ => keep_scratch(&scratch, options, &config, &run.launches)?,
    }
    if let Some(snapshots) = &run.snapshots {
        subject.tree.add_checks(snapshots, &mut checks)?;
    }

    let recording = tracer.map(|tracer| tracing::finish(tracer, &config)).transpose()?;
    let (launches, tests_passed) = (&run.launches[..], run.status.passed());
    let evidence = Evidence {
        options,
        subject: &subject,
        areas: &areas,
        ipc_dir: &config.ipc_dir,
        launches,
        tests_passed,
    };
    let mut verdict = evidence.judge(checks.finish(run.status), recording, baseline)?;
    if let Some(cargo) = subject.cargo().filter(|_| tests_passed) {
        verdict.errors.extend(verdict::unguarded(cargo, launches, &config.ipc(), started));
        if launches.is_empty() && verdict.errors.is_empty() {
            verdict.report.warnings.push("no test binary ran, so nothing was checked".to_owned());
        }
    }
    verdict.errors.extend(unchecked_lints(&subject, launches));
    output::publish(options, &verdict, &subject.workspace)?;
    Ok(match run.status {
        Status::PASSED if !verdict.errors.is_empty() => Status::NOT_RUN,
        status if verdict.is_red() => status.and_fail(),
        status => status,
    })
}

/// The subject, with the options added to its settings.
fn subject_with(options: &Options, mode: Mode) -> Result<Project> {
    let mut subject = Project::new(mode)?;
    messages::choose_colour(
        subject.cargo().and_then(|cargo| cargo.args.values("--color").last()).map(AsRef::as_ref),
    );
    for glob in &options.allow {
        subject.settings.allowlist.add(glob, &subject.tree.root)?;
    }
    for &lint in &options.deny {
        subject.settings.levels.set(lint, Level::Deny);
    }
    subject.settings.no_trace |= options.no_trace;
    Ok(subject)
}

/// `None` where tracing is off or cannot work, unless a denied lint needs it.
fn start_tracer(
    subject: &Project,
    config: &mut RunnerConfig,
    areas: &Areas,
) -> Result<Option<Tracer>> {
    let denies_network = subject.settings.levels.is_denied(Lint::Network);
    let reason = match (!subject.settings.no_trace)
        .then(|| tracing::start(config, &subject.workspace, areas, denies_network))
    {
        Some(Ok(tracer)) => return Ok(Some(tracer)),
        // Where it never works, saying so on each run would be noise.
        Some(Err(error)) if error.kind() == std::io::ErrorKind::Unsupported => error.to_string(),
        Some(Err(error)) => {
            messages::note(&format!("the tests run untraced: {error}"));
            error.to_string()
        }
        None => "`--no-trace` or `trace = false` turned it off".to_owned(),
    };
    match denied_lints(subject) {
        Some(lints) => bail!("{lints} cannot be checked without tracing: {reason}"),
        None => Ok(None),
    }
}

/// An error if a lint is denied and a binary ran where it could not fire.
fn unchecked_lints(subject: &Project, launches: &[LaunchRecord]) -> Option<String> {
    let lints = denied_lints(subject)?;
    let launch = launches.iter().find(|launch| launch.runs_tests && launch.untraced.is_some())?;
    let reason = match &launch.untraced {
        Some(Untraced::Because(reason)) => reason,
        _ => "the `untraced` setting names it",
    };
    Some(format!("{lints} cannot be checked, since {} ran untraced: {reason}", launch.name()))
}

fn denied_lints(subject: &Project) -> Option<String> {
    let denied: Vec<_> = Lint::ALL
        .into_iter()
        .filter(|&lint| subject.settings.levels.is_denied(lint))
        .map(Lint::name)
        .collect();
    (!denied.is_empty()).then(|| {
        format!("the denied lint{} {}", if denied.len() > 1 { "s" } else { "" }, denied.join(", "))
    })
}

/// Keeps the run's directories on request, or for as long as an allowed process may need them.
fn keep_scratch(
    scratch: &Scratch,
    options: &Options,
    config: &RunnerConfig,
    launches: &[LaunchRecord],
) -> Result<()> {
    if options.keep_temp {
        scratch.keep()?;
        messages::note(&format!(
            "kept the temp directory at {} and the home at {}",
            config.temp.display(),
            config.home.display()
        ));
    }
    let survivors: Vec<_> =
        launches.iter().flat_map(|launch| &launch.survivors).map(|(_, pid)| *pid).collect();
    Ok(scratch.keep_while(&survivors)?)
}
