//! Tells the user's files from those that earlier runs left.
//!
//! A test that adds a file modifies or deletes that file on the next run. The baseline must accept that
//! as the same leak, and must not accept it for any other file. So the files that runs add are remembered.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use treeguard::{Change, Finding, Place};

use crate::encoding::{decode, encode};
use crate::evidence::{Provenance, Run};
use crate::paths::{StoredPath, Tree, time_of_writing};
use crate::{git, state};

const FILE: &str = "added";
/// Past this many paths, those that are gone are forgotten. A fixed name comes back, but a random one never does.
const MOST_PATHS: usize = 1000;

pub(super) struct Added {
    state_dir: PathBuf,
    /// Each path that a run added, with its time of writing after the last run that wrote it.
    times: BTreeMap<StoredPath, Option<SystemTime>>,
    /// Whether each of those that are there was still as that run left it, when this run began.
    is_untouched: HashMap<StoredPath, bool>,
}

impl Added {
    /// Reads the stored list. An unreadable one counts as empty, which accepts less.
    pub(super) fn load(state_dir: &Path) -> Self {
        let bytes = std::fs::read(state_dir.join(FILE)).unwrap_or_default();
        let mut times: BTreeMap<StoredPath, Option<SystemTime>> =
            decode(&bytes).unwrap_or_default();
        let now = times
            .iter()
            .filter_map(|(path, then)| Some((path.clone(), time_of_writing(path)? == *then)));
        let is_untouched: HashMap<_, _> = now.collect();
        if times.len() > MOST_PATHS {
            times.retain(|path, _| is_untouched.contains_key(path));
        }
        Self { state_dir: state_dir.to_owned(), times, is_untouched }
    }

    /// Gives each change of `run` its provenance, and remembers what the run added.
    pub(super) fn update(self, run: &mut Run) {
        let mut times = self.times.clone();
        for change in &mut run.changes {
            let finding = &change.finding;
            change.provenance = self.provenance(finding, run.tracked.as_ref());
            let is_lasting = matches!(finding.place, Place::Tree | Place::Outside)
                && finding.change != Change::Blocked;
            let is_by_tests = !change.authors.is_empty() || !change.suspects.is_empty();
            if is_lasting
                && is_by_tests
                && matches!(change.provenance, Provenance::Leftover | Provenance::Rewritten)
                && let Some(time) = time_of_writing(&finding.absolute)
            {
                times.insert((&finding.absolute).into(), time);
            }
        }
        if times != self.times {
            let _ = state::create(&self.state_dir).and_then(|dir| dir.write(FILE, &encode(&times)));
        }
    }

    fn provenance(&self, finding: &Finding, tracked: Option<&HashSet<PathBuf>>) -> Provenance {
        let is_untouched = self.is_untouched.get(&(&finding.absolute).into());
        match (finding.place, finding.change, is_untouched) {
            _ if tracked.is_some_and(|files| files.contains(&finding.absolute)) => {
                Provenance::Tracked
            }
            (_, Change::Added, _) | (Place::Home, Change::Modified, _) | (_, _, Some(true)) => {
                Provenance::Leftover
            }
            (_, _, Some(false)) => Provenance::Rewritten,
            (Place::Tree, _, None) if tracked.is_none() => Provenance::Unknown,
            (_, _, None) => Provenance::Untracked,
        }
    }
}

/// The files that git tracks in `tree`, if it tracks any and `run` changed the tree.
pub(super) fn tracked_files(tree: &Tree, run: &Run) -> Option<HashSet<PathBuf>> {
    if tree.work_trees.is_empty()
        || run.changes.iter().all(|change| change.finding.place != Place::Tree)
    {
        return None;
    }
    let files: HashSet<_> = tree.dirs().flat_map(git::tracked_files).collect();
    if files.is_empty() { None } else { Some(files) }
}
