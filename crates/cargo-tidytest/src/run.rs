//! One run, from the command line to the exit status: collect, search, decide, act.

use std::time::SystemTime;

use anyhow::Result;
use testmain::Status;
use treeguard::{Change, Place};

use crate::baseline::Baseline;
use crate::cli::{Mode, Options};
use crate::collect::{self, Request};
use crate::evidence::{Content, Observed};
use crate::levels::{Level, SearchKind};
use crate::project::Project;
use crate::verdict::{self, Disposition, Rules, Verdict};
use crate::{messages, output, search, undo};

pub(crate) fn run(options: &Options, mode: Mode) -> Result<Status> {
    output::prepare(options)?;
    let project = project_with(options, mode)?;
    if let Some(token) = &options.replay {
        return search::replay(&project, token);
    }
    undo::relocate(&project.target_dir, &project.workspace, &project.state_dir);
    let mut baseline = Baseline::load(&project.workspace)?;
    if options.bless {
        baseline.get_or_insert_default();
    }
    let request = Request {
        is_searched: !project.settings.levels.searches.is_empty(),
        has_one_thread: project.settings.levels.searches.contains(&SearchKind::Races),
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
    let searched = search::all(&project, options, &run);
    let verdict = verdict::decide(&run, &searched, rules);

    if let Some(blessed) = &verdict.blessed {
        blessed.save(&project.workspace)?;
    }
    close_journal(&project, &verdict);
    output::emit(&verdict, options, &project)?;
    Ok(verdict.status())
}

/// The project, with the options added to its settings.
fn project_with(options: &Options, mode: Mode) -> Result<Project> {
    let mut project = Project::new(mode)?;
    messages::choose_colour(
        project.cargo().and_then(|cargo| cargo.args.values("--color").last()).map(AsRef::as_ref),
    );
    if let Some(cargo) = project.cargo() {
        messages::add_secrets(cargo.env.iter().map(|(name, value)| (name.into(), value.clone())));
    }
    for glob in &options.allow {
        project.settings.allow(glob, &project.tree.root)?;
    }
    for &lint in &options.deny {
        project.settings.levels.set(lint, Level::Deny);
    }
    project.settings.no_trace |= options.no_trace;
    search::prepare(&mut project, options)?;
    Ok(project)
}

/// Tells `--undo` what is to stay, and of the findings that it may not know.
fn close_journal(project: &Project, verdict: &Verdict<'_>) {
    let is_lasting = |change: &Observed| {
        matches!(change.finding.place, Place::Tree | Place::Outside)
            && change.finding.change != Change::Blocked
    };
    let mut closing = undo::Closing {
        run: verdict.run.id,
        wanted: Vec::new(),
        ended: verdict
            .run
            .launches
            .values()
            .map(|one| one.ended)
            .max()
            .unwrap_or_else(SystemTime::now),
        findings: Vec::new(),
    };
    for (change, disposition) in verdict.changes.iter().filter(|(change, _)| is_lasting(change)) {
        let (path, kind) = (change.finding.absolute.as_path(), change.finding.change);
        match disposition {
            Disposition::Allowed(_)
            | Disposition::Artifact
            | Disposition::Snapshot { is_certain: true }
                if kind != Change::Deleted =>
            {
                closing.wanted.push(path)
            }
            Disposition::Finding
                if verdict.run.is_traced()
                    && !change.is_from_earlier_run
                    && change.content != Content::Same =>
            {
                closing.findings.push((path, kind == Change::Added && !change.authors.is_empty()))
            }
            _ => {}
        }
    }
    if let Err(error) = undo::close_run(&project.workspace, &project.state_dir, closing) {
        messages::note(&format!("cannot update the undo journal: {error:#}"));
    }
}
