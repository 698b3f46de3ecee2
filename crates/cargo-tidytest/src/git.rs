//! The questions that this program asks git, and what a test's own git command does.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The options of git itself that take a value.
const WITH_VALUE: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

/// What git prints in `dir`; `None` if it is missing or fails.
pub(crate) fn output(dir: &Path, args: &[&str]) -> Option<String> {
    let output =
        Command::new("git").args(args).current_dir(dir).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The paths that git lists for `args`, which must include `-z`, made absolute.
pub(crate) fn paths(dir: &Path, args: &[&str]) -> HashSet<PathBuf> {
    output(dir, args)
        .unwrap_or_default()
        .split_terminator('\0')
        .map(|name| dir.join(name))
        .collect()
}

/// The commit that is checked out in `dir`, if git knows of one.
pub(crate) fn head(dir: &Path) -> Option<String> {
    dir.ancestors().find(|dir| dir.join(".git").exists())?;
    Some(output(dir, &["rev-parse", "--verify", "--quiet", "HEAD"])?.trim().to_owned())
}

/// The files under `dir` that are in git's index.
pub(crate) fn tracked_files(dir: &Path) -> HashSet<PathBuf> {
    paths(dir, &["ls-files", "-z"])
}

/// Whether the command line `argv` is a git that only reads, though it tries to refresh the index.
pub(crate) fn only_reads(argv: &[String]) -> bool {
    matches!(subcommand(argv), Some("status" | "diff" | "describe"))
}

/// Whether the command line `argv` is a git that does no more than refresh the index.
pub(crate) fn only_refreshes(argv: &[String]) -> bool {
    subcommand(argv) == Some("update-index")
        && argv.last().is_some_and(|last| last.starts_with('-'))
        && argv.iter().any(|arg| arg.ends_with("-refresh"))
}

fn subcommand(argv: &[String]) -> Option<&str> {
    let (program, args) = argv.split_first()?;
    if !Path::new(program).ends_with("git") {
        return None;
    }
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        if WITH_VALUE.contains(&arg) {
            args.next();
        } else if !arg.starts_with('-') {
            return Some(arg);
        }
    }
    None
}
