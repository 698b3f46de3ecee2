//! What the tests wrote to their home.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use testenv::Sandbox;
use treeguard::{Change, Finding, Place, Report};

/// The home starts with small text files, and on Windows with copies of this program.
const LONGEST_COMPARED: u64 = 4096;

/// Unlike the tree, a home is checked whole: a tagged cache would litter the real one too.
pub(crate) struct HomeCheck {
    sandbox: Sandbox,
    initial: HashMap<PathBuf, Option<Vec<u8>>>,
}

impl HomeCheck {
    pub(crate) fn begin(sandbox: Sandbox) -> Self {
        let files = files(sandbox.home()).flatten();
        let initial = files.map(|path| (path.clone(), content(&sandbox.home().join(path))));
        Self { initial: initial.collect(), sandbox }
    }

    /// What changed. The home is then removed.
    pub(crate) fn finish(mut self) -> Report {
        let home = self.sandbox.home();
        let (mut changes, mut warnings) = (Vec::new(), Vec::new());
        for file in files(home) {
            match file.map(|path| (self.initial.remove(&path), path)) {
                Ok((None, path)) => changes.push((Change::Added, path)),
                Ok((Some(old), path)) if old != content(&home.join(&path)) => {
                    changes.push((Change::Modified, path))
                }
                Ok(_) => {}
                Err(error) => warnings.push(format!("cannot check all of the home: {error}")),
            }
        }
        changes.extend(self.initial.into_keys().map(|path| (Change::Deleted, path)));
        let mut report = Report::of(
            changes.into_iter().map(|(change, path)| Finding::new(Place::Home, change, path)),
        );
        report.warnings = warnings;
        report
    }
}

fn files(home: &Path) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let entries = walkdir::WalkDir::new(home).min_depth(1).into_iter();
    entries
        .filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()))
        .map(|entry| Ok(entry?.relative_path().to_owned()))
}

fn content(path: &Path) -> Option<Vec<u8>> {
    let metadata = path.symlink_metadata().ok()?;
    (metadata.is_file() && metadata.len() <= LONGEST_COMPARED).then(|| std::fs::read(path).ok())?
}
