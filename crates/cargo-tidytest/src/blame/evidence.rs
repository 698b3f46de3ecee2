//! Which findings a rerun reproduced, and who is known to have left each.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use treeguard::{Change, Finding, Place};

use super::shape;

/// The positions of some findings in the report.
pub(super) type Hits = BTreeSet<usize>;

/// A file that was added at first is modified when a rerun finds it there.
type Key<T> = (Place, bool, T);

/// A finding's culprits, or `None` where a note explains it.
type Verdict = Option<Vec<Rc<Suspect>>>;

/// A test that reproduced a finding alone.
#[derive(Default)]
pub(super) struct Suspect {
    pub(super) unit: usize,
    pub(super) name: String,
    /// The harness's arguments that run it alone.
    pub(super) args: Vec<String>,
    /// The strays that must be missing for it to leak again.
    pub(super) without: BTreeSet<PathBuf>,
    /// The files that must be as they were.
    pub(super) originals: BTreeSet<PathBuf>,
    /// Whether it passed alone.
    pub(super) passed: bool,
}

pub(super) struct Evidence {
    entries: Vec<Entry>,
    by_path: HashMap<Key<PathBuf>, Vec<usize>>,
    by_skeleton: HashMap<Key<String>, Vec<usize>>,
    notes: Vec<String>,
    /// The tests that prove nothing, since they fail alone.
    doubts: BTreeSet<String>,
}

#[derive(Default)]
struct Entry {
    name: String,
    exact: Vec<Rc<Suspect>>,
    /// Those who leave a random name that this one fits. They count only if nobody leaves it exactly.
    alike: Vec<Rc<Suspect>>,
    /// It happens with no test running.
    is_explained: bool,
}

impl Evidence {
    pub(super) fn new(findings: &[Finding]) -> Self {
        let (mut by_path, mut by_skeleton) =
            (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (index, finding) in findings.iter().enumerate() {
            by_path.entry(path_key(finding)).or_default().push(index);
            by_skeleton.entry(skeleton_key(finding)).or_default().push(index);
        }
        let entries =
            findings.iter().map(|finding| Entry { name: name(finding), ..Entry::default() });
        Self {
            entries: entries.collect(),
            by_path,
            by_skeleton,
            notes: Vec::new(),
            doubts: BTreeSet::new(),
        }
    }

    /// The findings that `seen` repeats, name for name.
    pub(super) fn exact<'f>(&self, seen: impl IntoIterator<Item = &'f Finding>) -> Hits {
        self.unexplained(
            seen.into_iter().filter_map(|finding| self.by_path.get(&path_key(finding))),
        )
    }

    /// The findings that might be `seen` under another random name.
    pub(super) fn similar(&self, seen: &[Finding]) -> Hits {
        let keys: BTreeSet<_> = self.strangers(seen).map(skeleton_key).collect();
        self.unexplained(keys.iter().filter_map(|key| self.by_skeleton.get(key)))
    }

    /// The findings that two reruns of one test left under other names.
    pub(super) fn alike(&self, first: &[Finding], second: &[Finding]) -> Hits {
        let (first, second) = (self.strange_names(first), self.strange_names(second));
        let mut hits = Hits::new();
        for (key, names) in &first {
            let (Some(others), Some(candidates)) = (second.get(key), self.by_skeleton.get(key))
            else {
                continue;
            };
            let matching = |fits: &dyn Fn(&str) -> bool| {
                Vec::from_iter(candidates.iter().filter(|&&index| fits(&self.entries[index].name)))
            };
            // Both are sorted, so a name meets its own kind.
            for (a, b) in names.iter().zip(others) {
                let close = matching(&|name| shape::fits(name, a, b));
                hits.extend(if close.is_empty() {
                    matching(&|name| shape::differs_only_in_numbers(name, a, b))
                } else {
                    close
                });
            }
        }
        hits
    }

    pub(super) fn doubt(&mut self, test: &str) {
        self.doubts.insert(test.to_owned());
    }

    pub(super) fn is_open(&self, index: usize) -> bool {
        let entry = &self.entries[index];
        entry.exact.is_empty() && entry.alike.is_empty() && !entry.is_explained
    }

    pub(super) fn open_count(&self) -> usize {
        (0..self.entries.len()).filter(|&index| self.is_open(index)).count()
    }

    pub(super) fn accuse(&mut self, suspect: Suspect, exact: &Hits, alike: &Hits) {
        let suspect = Rc::new(suspect);
        exact.iter().for_each(|&index| self.entries[index].exact.push(Rc::clone(&suspect)));
        alike.iter().for_each(|&index| self.entries[index].alike.push(Rc::clone(&suspect)));
    }

    /// Records why `hits` are no test's doing.
    pub(super) fn explain(&mut self, hits: &Hits, why: &str) {
        if let Some(&first) = hits.first() {
            self.note(format!("{} {why}", self.entries[first].name));
        }
        hits.iter().for_each(|&index| self.entries[index].is_explained = true);
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Each finding's verdict, and the notes.
    pub(super) fn close(mut self) -> (Vec<Verdict>, Vec<String>) {
        let mut verdicts = Vec::new();
        for Entry { exact, alike, is_explained, .. } in self.entries {
            let mut culprits = if exact.is_empty() { alike } else { exact };
            // Which tests failed at first is not known, so one that fails alone needs to be the only one.
            if culprits.len() > 1 {
                self.doubts.extend(
                    culprits
                        .extract_if(.., |suspect| !suspect.passed)
                        .map(|suspect| suspect.name.clone()),
                );
            }
            culprits.sort_by(|a, b| a.name.cmp(&b.name));
            verdicts.push((!is_explained).then_some(culprits));
        }
        if !self.doubts.is_empty() && verdicts.iter().flatten().any(Vec::is_empty) {
            let tests = super::list(self.doubts.into_iter());
            self.notes.push(format!(
                "these fail when rerun alone in a copy of the tree, so they prove nothing: {tests}"
            ));
        }
        (verdicts, self.notes)
    }

    fn unexplained<'i>(&self, indices: impl Iterator<Item = &'i Vec<usize>>) -> Hits {
        indices.flatten().copied().filter(|&index| !self.entries[index].is_explained).collect()
    }

    fn strangers<'f>(&self, seen: &'f [Finding]) -> impl Iterator<Item = &'f Finding> {
        seen.iter().filter(|finding| !self.by_path.contains_key(&path_key(finding)))
    }

    fn strange_names(&self, seen: &[Finding]) -> HashMap<Key<String>, Vec<String>> {
        let mut names = HashMap::<_, Vec<_>>::new();
        self.strangers(seen).for_each(|finding| {
            names.entry(skeleton_key(finding)).or_default().push(name(finding))
        });
        names
    }
}

fn name(finding: &Finding) -> String {
    finding.path.display().to_string()
}

fn path_key(finding: &Finding) -> Key<PathBuf> {
    (finding.place, finding.change == Change::Deleted, finding.path.clone())
}

fn skeleton_key(finding: &Finding) -> Key<String> {
    (finding.place, finding.change == Change::Deleted, shape::skeleton(&name(finding)))
}
