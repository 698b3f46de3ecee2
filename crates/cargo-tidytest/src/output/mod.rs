//! What the user reads: text on stderr, and the reports for programs.

mod allow_glob;
mod diagnostic;
mod findings;
mod github;
mod json;
mod junit;
mod left_out;
mod proofs;
mod repro;
mod screen;
mod snippet;
mod text;
mod warnings;
mod wording;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::cli::Options;
use crate::messages;
use crate::project::Project;
use crate::verdict::Verdict;

/// Refuses a report that could not be written, and removes the last run's.
///
/// Otherwise a run that cannot build would leave that one, green, in place.
pub(crate) fn prepare(options: &Options) -> Result<()> {
    for file in [&options.report_json, &options.report_junit].into_iter().flatten() {
        // Its directory is made later, since that may be the target directory, which cargo must make itself.
        if let Some(blocker) = file.ancestors().skip(1).find(|dir| dir.is_file()) {
            bail!("cannot write the report: {blocker:?} is not a directory");
        }
        ensure!(!file.is_dir(), "cannot write the report: {file:?} is a directory");
        match (
            file.is_file() && !file.starts_with("/dev") && !file.starts_with("/proc"),
            file.is_symlink(),
        ) {
            (true, false) => fs_err::remove_file(file)?,
            (true, true) => fs_err::write(file, "")?,
            (false, _) => {}
        }
    }
    Ok(())
}

/// Gives the verdict in every form that was asked for.
pub(crate) fn emit(verdict: &Verdict<'_>, options: &Options, project: &Project) -> Result<()> {
    let diagnostics = &diagnostic::all(verdict, options, &project.driver);
    let text = text::render(verdict, diagnostics, options, project);
    messages::print(&if github::is_active() { github::defused(&text) } else { text });
    for error in &verdict.errors {
        messages::error(error);
    }
    if let Some(file) = &options.report_json {
        write_report(file, &json::render(verdict, diagnostics, !options.no_blame)?)?;
    }
    if let Some(file) = &options.report_junit {
        write_report(file, &junit::render(verdict, diagnostics)?)?;
    }
    if github::is_active() {
        let _ = std::io::stdout()
            .write_all(github::annotations(verdict, diagnostics, &project.workspace).as_bytes());
        github::append_summary(verdict, diagnostics).context("cannot write the job summary")?;
    }
    Ok(())
}

fn write_report(file: &Path, text: &str) -> Result<()> {
    fs_err::create_dir_all(file.with_file_name(""))
        .and_then(|()| fs_err::write(file, messages::masked(text)))
        .context("cannot write the report")
}
