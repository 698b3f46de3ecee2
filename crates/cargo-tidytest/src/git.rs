//! The questions that this program asks git.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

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
