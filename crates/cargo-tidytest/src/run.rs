//! One run, from the command line to the exit status.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use testmain::internal::{canonical, interrupted};
use testmain::{Env, Status};
use treeguard::internal::{self, Allowance, TreeCheck};
use treeguard::{Place, Report};

use crate::arena::Arena;
use crate::blame::{self, Case};
use crate::cargo::{Cargo, Harness};
use crate::cli::{Mode, Options};
use crate::output;
use crate::plan::{Launch, Run};
use crate::runner::Tree;
use crate::settings::Settings;
use crate::stage::Stage;

const LEAST_BUDGET: Duration = Duration::from_secs(60);
/// Halving costs about three times the tests that it searches.
const BUDGET_PER_TEST_TIME: u32 = 4;

/// What runs the tests.
pub(crate) enum Subject {
    Cargo(Cargo),
    Command(Launch),
}

pub(crate) fn run(options: &Options, mode: Mode) -> Result<Status> {
    let (subject, tree, mut settings) = match mode {
        Mode::Cargo(harness, args) => prepare_cargo(harness, args)?,
        Mode::Exec(program, args) => prepare_exec(program, &args)?,
    };
    let root = tree.root.path();
    for glob in &options.allow {
        settings.allowances.push(Allowance::parse(glob, root)?);
    }
    if let Some(file) = &options.report_json {
        // Its folder is made later, since that may be the target folder, which cargo must make itself.
        let blocker = file.ancestors().skip(1).find(|folder| folder.is_file());
        blocker.map_or(Ok(()), |blocker| {
            Err(anyhow!("cannot write the JSON report: {blocker:?} is not a folder"))
        })?;
        ensure!(!file.is_dir(), "cannot write the JSON report: {file:?} is a folder");
    }

    let stage = stage_for(options, &tree)?;
    let arena = Arena::new(&settings, stage.as_ref().map(Stage::relocation))?;
    let (status, check) = match &subject {
        Subject::Command(launch) => {
            let check = tree.begin();
            (arena.run(launch, None)?, check)
        }
        Subject::Cargo(cargo) => {
            let status = arena.run_cargo(cargo.command(), &cargo.targets, Some(&tree), None)?;
            match arena.tree_check()? {
                Some(check) => (status, check),
                None => return nothing_ran(status, options),
            }
        }
    };

    let mut report = check.finish(&Env::new(), status.passed());
    stage.iter().for_each(|stage| report.merge(stage.changes(status.passed())));
    let runs = arena.finish(&mut report, root)?;
    sift(&mut report, &subject, &settings, root);

    let write_json = |report: &Report| {
        options.report_json.iter().try_for_each(|file| output::json(file, report, status.passed()))
    };
    let blames =
        !report.is_clean() && !options.no_blame && stage.is_none() && interrupted().is_none();
    if blames {
        // Blame may be killed. A pipe can take only one report.
        if options.report_json.as_ref().is_some_and(|file| file.is_file() || !file.exists()) {
            let _ = write_json(&report);
        }
        name_culprits(&mut report, &subject, &settings, options, &check, &runs);
    }
    output::report(&report);
    write_json(&report)?;
    Ok(match interrupted() {
        Some(signal) if blames => Status::Signalled(signal),
        _ if report.is_clean() => status,
        _ => status.and_fail(),
    })
}

fn prepare_cargo(harness: Harness, args: Vec<OsString>) -> Result<(Subject, Tree, Settings)> {
    let cargo = Cargo::new(harness, args)?;
    let settings = Settings::of(cargo.project.folders_with_settings())?;
    let tree = tree_at(&cargo.project.root, cargo.output_folders());
    Ok((Subject::Cargo(cargo), tree, settings))
}

fn prepare_exec(program: OsString, args: &[OsString]) -> Result<(Subject, Tree, Settings)> {
    let root = canonical(&std::env::current_dir()?)?;
    // A relative path must mean the same file from a copy of the tree; a bare name is for PATH.
    let program = match Path::new(&program).components().count() {
        0 | 1 => program.into(),
        _ => std::path::absolute(program)?,
    };
    let launch = Launch {
        runner: Vec::new(),
        program: (&program).into(),
        args: args.iter().map(Into::into).collect(),
        dir: (&root).into(),
        vars: Vec::new(),
    };
    Ok((Subject::Command(launch), tree_at(&root, Vec::new()), Settings::around(&root)?))
}

fn tree_at(root: &Path, mut skip: Vec<PathBuf>) -> Tree {
    // nextest keeps its reports here even when the target folder is elsewhere.
    skip.push(root.join("target").join("nextest"));
    // CI often puts this inside the checkout, and a nested cargo writes to it.
    skip.extend(std::env::var_os("CARGO_HOME").map(PathBuf::from));
    Tree { root: root.into(), skip: skip.iter().map(Into::into).collect() }
}

fn stage_for(options: &Options, tree: &Tree) -> Result<Option<Stage>> {
    if options.without.is_empty() && options.with_original.is_empty() {
        return Ok(None);
    }
    let inside = |path: &PathBuf| -> Result<PathBuf> {
        let absolute = std::path::absolute(tree.root.path().join(path))?;
        match absolute.strip_prefix(tree.root.path()) {
            Ok(inside) if inside.file_name().is_some() && !inside.starts_with("..") => {
                Ok(inside.into())
            }
            _ => bail!("{path:?} is not a path inside {:?}", tree.root.path()),
        }
    };
    let all_inside = |paths: &[PathBuf]| paths.iter().map(inside).collect::<Result<Vec<_>>>();
    let (without, damaged) = (all_inside(&options.without)?, all_inside(&options.with_original)?);
    Ok(Some(Stage::new(tree.begin().before(), &without, &damaged, || interrupted().is_none())?))
}

fn nothing_ran(status: Status, options: &Options) -> Result<Status> {
    match status {
        Status::PASSED => {
            let report = Report::warning("no test binary ran, so nothing was checked".to_owned());
            output::report(&report);
            options.report_json.iter().try_for_each(|file| output::json(file, &report, true))?;
            Ok(status)
        }
        Status::Exited(_) if interrupted().is_none() => {
            bail!("the tests could not be built or started; cargo gives the cause above")
        }
        _ => Ok(status),
    }
}

fn sift(report: &mut Report, subject: &Subject, settings: &Settings, root: &Path) {
    internal::sift(report, &settings.allowances, root);
    // A script may build before it tests.
    if let Subject::Command(_) = subject {
        report
            .findings
            .retain(|found| (found.place, &*found.path) != (Place::Tree, "Cargo.lock".as_ref()));
    }
    // Interrupted tests had no chance to clean up. Only the tree keeps what they left.
    if interrupted().is_some() {
        report.findings.retain(|finding| finding.place == Place::Tree);
    }
}

fn name_culprits(
    report: &mut Report,
    subject: &Subject,
    settings: &Settings,
    options: &Options,
    check: &TreeCheck,
    runs: &[Run],
) {
    let span = runs.iter().map(|run| run.started).min().zip(runs.iter().map(|run| run.ended).max());
    let test_time =
        span.and_then(|(start, end)| end.duration_since(start).ok()).unwrap_or_default();
    let budget = match options.blame_budget.or(settings.blame_budget) {
        Some(seconds) => Duration::from_secs(seconds.into()),
        None => LEAST_BUDGET.max(test_time * BUDGET_PER_TEST_TIME),
    };
    let case = Case {
        subject,
        settings,
        globs: &options.allow,
        before: check.before(),
        runs,
        test_time,
        budget,
    };
    blame::blame(report, &case);
}
