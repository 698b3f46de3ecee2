//! One forced run of one test binary. It gets a sandbox of its own, and leaves the tree as it was.

use std::process::Stdio;

use anyhow::{Context, Result};
use testmain::Status;
use tidytest_trace::{Forced, Schedule, Site, Tracer};

use super::locations::Locator;
use super::sandbox::Sandbox;
use crate::evidence::{LaunchRecord, Location};
use crate::project::Project;
use crate::runner::{self, Manner};
use crate::undo;

/// How a forced run went.
pub(crate) struct Trial {
    pub(crate) status: Status,
    /// The tests that libtest listed as failed.
    pub(crate) failed: Vec<String>,
    pub(crate) forced: Forced,
    tracer: Tracer,
}

/// Runs the binary of `launch` again, with `options` for libtest.
pub(crate) fn trial(
    project: &Project,
    launch: &LaunchRecord,
    options: &[String],
    schedule: Schedule,
    shows_output: bool,
) -> Result<Trial> {
    let (_sandbox, mut config) = Sandbox::new(project)?;
    let mut command =
        runner::command_again(project.cargo().context("it needs cargo")?, launch, &mut config)?;
    command.args(options).arg(format!("--test-threads={}", schedule.tests.len().max(2)));
    command.args(["--exact", "--"]).args(schedule.tests.iter().map(|turns| &turns.test));
    if !shows_output {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    }
    (config.lists_tests, config.manner) = (true, Manner::Forced(schedule));
    let mut tracer = super::start_tracer(project, &mut config)?.context("there is no tracer")?;
    let tests = runner::run_cargo(command, &config);
    let trace = tracer.finish();
    undo::put_back(&project.workspace, &project.state_dir())?;
    let trace = trace?;
    let summary = trace.harnesses.first().map_or("", |harness| &harness.summary);
    let failed = crate::libtest::read(summary, false).failed.into_iter().collect();
    Ok(Trial { status: tests?.status, failed, forced: trace.forced, tracer })
}

impl Trial {
    /// The innermost line of the workspace at each of `sites`, with its text.
    pub(crate) fn lines(
        &mut self,
        locator: &mut Locator<'_>,
        sites: &[Site],
    ) -> Result<Vec<Option<(Location, String)>>> {
        let stacks = self.tracer.call_sites(sites)?;
        let mut line = |stack: &[u32]| {
            let at = stack
                .iter()
                .find_map(|&frame| locator.frame(stacks.frames[frame as usize].clone()).location)?;
            Some((at.clone(), locator.source(&at)))
        };
        Ok(stacks.sites.iter().map(|site| line(&site.stack)).collect())
    }
}
