//! Which paths the user has committed since a run, and so made their own.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::journal::Run;

/// The commit that is checked out in `dir`, if git knows of one.
pub(super) fn head(dir: &Path) -> Option<String> {
    Some(git(dir, &["rev-parse", "--verify", "--quiet", "HEAD"])?.trim().to_owned())
}

/// The paths that commits have changed since each run. git is asked once for each.
#[derive(Default)]
pub(super) struct Commits(HashMap<String, HashSet<PathBuf>>);

impl Commits {
    pub(super) fn have_changed(&mut self, path: &Path, since: &Run) -> bool {
        let (Some(head), dir) = (&since.head, &*since.workspace) else { return false };
        let list = || {
            let args = ["diff", "--name-only", "--no-renames", "--relative", "-z", head, "HEAD"];
            let names = git(dir, &args).unwrap_or_default();
            names.split_terminator('\0').map(|name| dir.join(name)).collect()
        };
        self.0.entry(head.clone()).or_insert_with(list).contains(path)
    }
}

fn git(dir: &Path, args: &[&str]) -> Option<String> {
    let output =
        Command::new("git").args(args).current_dir(dir).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
