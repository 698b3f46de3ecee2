//! The headline and the remedy for the findings of one place.

use super::rows::Row;
use crate::finding::{Change, Finding, Place};
use crate::text;

impl Row<'_> {
    /// The line above the rows of one place.
    pub fn headline(findings: &[Finding]) -> String {
        let counted = |one, many| text::counted(findings.len(), one, many);
        let changed = if all_added(findings) { "" } else { " changed" };
        match findings[0].place {
            Place::Tree => {
                format!("the tests left {}{changed} in the source tree", counted("file", "files"))
            }
            Place::Temp => {
                format!("the tests left {} in the temp directory", counted("entry", "entries"))
            }
            Place::Home => {
                format!(
                    "the tests left {}{changed} in the home directory",
                    counted("file", "files")
                )
            }
            Place::Outside if findings.iter().any(is_blocked) => {
                format!(
                    "the tests tried to change {} outside the source tree",
                    counted("path", "paths")
                )
            }
            Place::Outside => {
                format!(
                    "the tests left {}{changed} outside the source tree",
                    counted("path", "paths")
                )
            }
            Place::Process => {
                format!("the tests left {} running, now killed", counted("process", "processes"))
            }
        }
    }

    /// The advice below those rows.
    pub fn remedy(findings: &[Finding]) -> &'static str {
        let is_in_repository = |finding: &Finding| {
            finding.path.iter().any(|part| [".git", ".jj", ".hg"].iter().any(|name| part == *name))
        };
        match findings[0].place {
            Place::Tree if !all_added(findings) => {
                "write to a `tempfile::tempdir()`, and copy there any file that must change"
            }
            Place::Tree => "write to a `tempfile::tempdir()`",
            Place::Temp => {
                "use a `tempfile::tempdir()` and let it drop; `keep`, a static and `process::exit` all prevent that"
            }
            Place::Home => {
                "plain `cargo test` does this to your real home; pass the directory in, or use `testenv::main!()`"
            }
            Place::Outside if findings.iter().all(is_in_repository) => {
                "this is the project's own repository; run `git init` in a temp directory, and use that one"
            }
            Place::Outside if findings.iter().any(is_blocked) => {
                "without the guard, the tests change these; if a variable leads there, list it in `home-env`, or else allow `outside:PATH`"
            }
            Place::Outside => {
                "write to a temp directory instead of a fixed path, or allow `outside:PATH`"
            }
            Place::Process => "dropping a `Child` leaves it running; `kill` it and `wait` for it",
        }
    }
}

fn all_added(findings: &[Finding]) -> bool {
    findings.iter().all(|finding| finding.change == Change::Added)
}

fn is_blocked(finding: &Finding) -> bool {
    finding.change == Change::Blocked
}
