//! Which paths the user has committed since a run, and so made their own.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::journal::Run;
use crate::git;

/// The commit that is checked out in `dir`, if git knows of one.
pub(super) fn head(dir: &Path) -> Option<String> {
    Some(git::output(dir, &["rev-parse", "--verify", "--quiet", "HEAD"])?.trim().to_owned())
}

/// The paths that commits have changed since each run. git is asked once for each.
#[derive(Default)]
pub(super) struct Commits(HashMap<String, HashSet<PathBuf>>);

impl Commits {
    pub(super) fn have_changed(&mut self, path: &Path, since: &Run) -> bool {
        let (Some(head), dir) = (&since.head, &*since.workspace) else { return false };
        let list = || {
            let args = ["diff", "--name-only", "--no-renames", "--relative", "-z", head, "HEAD"];
            git::paths(dir, &args)
        };
        self.0.entry(head.clone()).or_insert_with(list).contains(path)
    }
}
