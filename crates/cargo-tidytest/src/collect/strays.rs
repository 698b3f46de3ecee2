//! What earlier runs left, so that the same leak gives the same verdict while its file is still there.
//!
//! A test that makes a file only when it is missing changes nothing the second time. So the files
//! that a run added are remembered, and a later run watches for the test that looks for one.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tidytest_trace::{Action, Effect, Site, Touch, inside};
use treeguard::{Change, Finding, Place};

use super::changes::Found;
use crate::encoding::{decode, encode};
use crate::evidence::{Observed, Run};
use crate::paths::{StoredPath, time_of_writing};
use crate::runner::RunConfig;
use crate::{git, state};

const FILE: &str = "strays";

pub(super) struct Strays {
    state_dir: PathBuf,
    /// The leaked files that are still as an earlier run left them.
    known: BTreeMap<StoredPath, Stray>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stray {
    /// The time of writing of a file. One that the user has edited is theirs.
    modified: Option<SystemTime>,
    /// The outermost directory that was made for it.
    new_dir: Option<StoredPath>,
    binary: Option<String>,
    /// `None` if any test of the binary may be the one to make it.
    test: Option<String>,
}

impl Strays {
    /// Reads the stored list. The list is only a hint, so an unreadable one counts as empty.
    pub(super) fn load(state_dir: &Path) -> Self {
        let bytes = std::fs::read(state_dir.join(FILE)).unwrap_or_default();
        let mut known: BTreeMap<StoredPath, Stray> = decode(&bytes).unwrap_or_default();
        known.retain(|path, stray| time_of_writing(path) == Some(stray.modified));
        Self { state_dir: state_dir.to_owned(), known }
    }

    /// Has the tracer record the calls that look for one.
    pub(super) fn watch(&self, config: &mut RunConfig) {
        for (path, stray) in &self.known {
            config.strays.extend([path].into_iter().chain(&stray.new_dir).cloned());
            config.binaries_with_strays.insert(stray.binary.clone());
        }
    }

    /// The earlier leaks that a test found instead of making them, and that are not among `changes`.
    pub(super) fn found_again(&self, run: &Run, changes: &[Found]) -> Vec<Found> {
        if self.known.is_empty() {
            return Vec::new();
        }
        let changed: HashSet<_> =
            changes.iter().map(|found| found.finding.absolute.as_path()).collect();
        let untouched = self.known.iter().filter(|(path, stray)| {
            !changed.contains(&***path) && time_of_writing(path) == Some(stray.modified)
        });
        let mut found: Vec<_> = untouched
            .map(|(path, stray)| (&**path, stray.finders(run, path)))
            .filter(|(_, sites)| !sites.is_empty())
            .collect();
        if !found.is_empty() {
            // A file that the user has added to git is a fixture now.
            let tracked = git::tracked_files(&run.root);
            found.retain(|(path, _)| !tracked.contains(*path));
        }
        let describe = |(path, authors)| {
            let finding = run.areas.as_finding(path, &run.root, Change::Added);
            let finding = if finding.place == Place::Outside {
                Finding::added_whole(Place::Outside, "/".as_ref(), path)
            } else {
                finding
            };
            Found { finding, authors, content_authors: Vec::new(), is_from_earlier_run: true }
        };
        found.into_iter().map(describe).collect()
    }

    /// Remembers what `run` added. One that it wrote again shows by itself, and is forgotten.
    pub(super) fn update(self, run: &Run) {
        let mut known = self.known.clone();
        for Observed { finding, authors, .. } in
            run.changes.iter().filter(|change| !change.is_from_earlier_run)
        {
            let is_stray = finding.change == Change::Added
                && matches!(finding.place, Place::Tree | Place::Outside);
            let path = StoredPath::from(&finding.absolute);
            known.remove(&path);
            if is_stray
                && let Some(author) = authors.first()
                && let Some(modified) = time_of_writing(&path)
            {
                let new_dir = finding.new_dir.as_ref().map(|dir| run.root.join(dir).into());
                let test = if author.setup.is_none() { author.test.clone() } else { None };
                known
                    .insert(path, Stray { modified, new_dir, binary: author.binary.clone(), test });
            }
        }
        if known != self.known {
            let _ = state::create(&self.state_dir).and_then(|dir| dir.write(FILE, &encode(&known)));
        }
    }
}

impl Stray {
    /// The calls that would have gone on to make it.
    fn finders(&self, run: &Run, path: &Path) -> Vec<Site> {
        let is_own_test = |touch: &Touch| {
            let caller = run.trace.caller(touch.site);
            let binary = run.launches.get(&caller.launch).and_then(|launch| launch.binary.as_ref());
            binary.is_none_or(|binary| Some(binary) == self.binary.as_ref())
                && (self.test.is_none() || caller.test == self.test)
        };
        let finds = |touch: &&Touch| match (touch.action, touch.effect) {
            (_, Effect::Taken | Effect::Idle) | (Action::LookUp, Effect::Done) => {
                is_own_test(touch)
            }
            _ => false,
        };
        // A test that still works in the directory has a reason to look for that.
        let is_in_use = |dir: &&StoredPath| {
            let mut touches =
                inside(&run.trace.paths, dir).flat_map(|(_, history)| &history.touches);
            touches.any(|touch| touch.effect == Effect::Done && touch.action.changes_entry())
        };
        let dir = self
            .new_dir
            .iter()
            .filter(|dir| !is_in_use(dir))
            .flat_map(|dir| run.trace.touches(dir));
        run.trace.touches(path).iter().chain(dir).filter(finds).map(|touch| touch.site).collect()
    }
}
