//! One run, from the command line to the exit status: collect, decide, act.

use anyhow::Result;
use testmain::Status;
use treeguard::Change;

use crate::baseline::Baseline;
use crate::cli::{Mode, Options};
use crate::collect::{self, Request};
use crate::levels::Level;
use crate::project::Project;
use crate::verdict::{self, Disposition, Rules, Verdict};
use crate::{messages, output, undo};

pub(crate) fn run(options: &Options, mode: Mode) -> Result<Status> {
    output::prepare(options)?;
    let project = project_with(options, mode)?;
    let baseline =
        Baseline::load(&project.workspace)?.or_else(|| options.bless.then(Baseline::default));
    let request = Request {
        keeps_temp: options.keep_temp,
        has_baseline: baseline.is_some(),
        blesses: options.bless,
    };
    let rules = Rules {
        allowlist: &project.settings.allowlist,
        passing_globs: &options.allow,
        levels: &project.settings.levels,
        baseline: baseline.as_ref(),
        blesses: options.bless,
        names_tests: !options.no_blame,
    };

    let run = collect::run(&project, request)?;
    let verdict = verdict::decide(&run, rules);

    if let Some(blessed) = &verdict.blessed {
        blessed.save(&project.workspace)?;
    }
    keep_wanted_changes(&project, &verdict);
    output::emit(&verdict, options, &project)?;
    Ok(verdict.status())
}

/// The project, with the options added to its settings.
fn project_with(options: &Options, mode: Mode) -> Result<Project> {
    let mut project = Project::new(mode)?;
    messages::choose_colour(
        project.cargo().and_then(|cargo| cargo.args.values("--color").last()).map(AsRef::as_ref),
    );
    for glob in &options.allow {
        project.settings.allowlist.add(glob, &project.tree.root)?;
    }
    for &lint in &options.deny {
        project.settings.levels.set(lint, Level::Deny);
    }
    project.settings.no_trace |= options.no_trace;
    Ok(project)
}

/// Tells `--undo` to leave what the user allowed or asked for.
fn keep_wanted_changes(project: &Project, verdict: &Verdict<'_>) {
    let is_wanted = |disposition: &Disposition| {
        matches!(
            disposition,
            Disposition::Allowed(_) | Disposition::Artifact | Disposition::Snapshot
        )
    };
    let wanted = verdict
        .changes
        .iter()
        .filter(|(_, disposition)| is_wanted(disposition))
        .map(|(change, _)| &change.finding);
    let paths: Vec<_> = wanted
        .filter(|finding| finding.change != Change::Deleted && finding.pid.is_none())
        .map(|finding| finding.absolute.clone())
        .collect();
    if let Err(error) = undo::forget(&project.state_dir(), &paths) {
        messages::note(&format!("`--undo` may take back what you allowed: {error:#}"));
    }
}
