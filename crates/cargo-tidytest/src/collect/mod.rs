//! Runs the suite, and joins the comparison, the trace and the names into one [`Run`].
//!
//! All the I/O that a verdict rests on happens here.

mod changes;
mod facts;
mod origins;
mod provenance;
mod strays;

use std::time::SystemTime;

use anyhow::{Result, anyhow, bail};
use testmain::process::interrupted;
use testmain::{Env, Status};
use tidytest_trace::Tracer;

use self::provenance::Added;
use self::strays::Strays;
use crate::evidence::Run;
use crate::messages;
use crate::project::{Driver, Project};
use crate::runner::{self, RunConfig, TestRun, tracer};
use crate::sandbox::Sandbox;

/// What a run is to gather, beyond what every run does.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// Whether a search follows, which needs each test's time and each binary's invocation.
    pub(crate) is_searched: bool,
    /// Whether the tests of each binary run one at a time.
    pub(crate) has_one_thread: bool,
    pub(crate) keeps_temp: bool,
    /// Whether a baseline will be checked, or written.
    pub(crate) has_baseline: bool,
    pub(crate) blesses: bool,
}

pub(crate) fn run(project: &Project, request: Request) -> Result<Run> {
    let strays = Strays::load(&project.state_dir);
    let added = if request.has_baseline { Some(Added::load(&project.state_dir)) } else { None };
    let (mut sandbox, mut config) = Sandbox::new(project)?;
    sandbox.watch_home(&config)?;
    config.lists_tests = request.has_baseline || request.is_searched;
    config.keeps_invocations = request.is_searched;
    config.has_one_thread = request.has_one_thread;
    strays.watch(&mut config);

    let started = SystemTime::now();
    let (mut tests, mut tracer) = run_tests(project, &mut config)?;
    if matches!(tests.status, Status::Exited(1..))
        && tests.snapshots.is_none()
        && tests.launches.is_empty()
        && interrupted().is_none()
    {
        bail!("the tests could not be built or started; cargo gives the cause above");
    }
    let teardowns = config.teardowns().map_or(Ok(Vec::new()), |teardowns| teardowns.wait())?;
    let trace = tracer.as_mut().map(crate::runner::tracer::finish).transpose();
    if let Ok(Some(trace)) = &trace {
        tests.add_endings(trace, &config)?;
    }
    let failed_teardowns = tests.add_teardowns(teardowns);
    sandbox.keep_if_needed(request.keeps_temp, &config, &tests.launches)?;
    let trace = trace.map_err(|error| {
        anyhow!(
            "{error}\nhelp: `cargo tidytest --undo` puts back what the tests had changed by then"
        )
    })?;
    let compared = sandbox.compare(&project.tree, &tests)?;
    let saved = tracer::saved(&config)?;

    let mut run = Run::new(project.tree.root.to_path_buf(), config.areas.clone());
    (run.status, run.was_interrupted) = (tests.status, interrupted().is_some());
    (run.has_tracer, run.trace) = (trace.is_some(), trace.unwrap_or_default());
    run.failed_teardowns = failed_teardowns;
    run.cleared_credentials = sandbox.cleared_credentials(&config);
    run.ipc_dir = config.ipc_dir.to_path_buf();
    (run.id, run.gaps) = (config.id, compared.warnings);
    run.gaps.extend(
        saved.error.iter().map(|error| format!("`--undo` will not know all of this run: {error}")),
    );
    facts::add_launches(&mut run, tests.launches)?;
    facts::add_scope(&mut run, project, &config, started);

    let mut changes = changes::find(&run, compared.findings, &saved);
    changes.extend(strays.found_again(&run, &changes));
    origins::add(&mut run, project, tracer.as_mut(), &changes, request.has_baseline)?;
    run.changes = changes::describe(&run, changes, &saved);
    facts::add_side_channels(&mut run, &config);
    run.tracked = provenance::tracked_files(&project.tree, &run);
    if let Some(added) = added {
        added.update(&mut run);
    }
    if request.blesses {
        run.words = facts::words(project, &run);
    }
    strays.update(&run);
    Ok(run)
}

fn run_tests(project: &Project, config: &mut RunConfig) -> Result<(TestRun, Option<Tracer>)> {
    match &project.driver {
        Driver::Cargo(cargo) => {
            let command = runner::cargo_command(cargo, &cargo.args, config)?;
            let tracer = start_tracer(project, config)?;
            Ok((runner::run_cargo(command, config, &Env::new())?, tracer))
        }
        Driver::Command(program, args) => {
            let tracer = start_tracer(project, config)?;
            Ok((runner::run_command(program, args, config)?, tracer))
        }
    }
}

/// Saves `config`, and starts its tracer. There is none where tracing is off or cannot work.
fn start_tracer(project: &Project, config: &mut RunConfig) -> Result<Option<Tracer>> {
    config.save()?;
    let mut reason = "`--no-trace` or `trace = false` turned it off".to_owned();
    if config.is_traced {
        match tracer::start(config) {
            Ok(tracer) => return Ok(Some(tracer)),
            Err(error) => {
                // Where it never works, saying so on each run would be noise.
                if error.kind() != std::io::ErrorKind::Unsupported {
                    messages::note(&format!("the tests run untraced: {error}"));
                }
                config.is_traced = false;
                config.save()?;
                reason = error.to_string();
            }
        }
    }
    match project.settings.levels.denied_by_trace() {
        Some(lints) => bail!("{lints} cannot be checked without tracing: {reason}"),
        None => Ok(None),
    }
}
