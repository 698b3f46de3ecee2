//! The baseline: the leaks and warnings that are known. It accepts those, and no others.
//!
//! Only `file` does I/O.

mod bless;
mod claims;
mod entry;
mod file;
pub(crate) mod pattern;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use treeguard::Allowlist;
use treeguard::text::{counted, listed};

use self::entry::{ANY_TEST, Claim, Entry, Kind, Who, stable_name};
use crate::evidence::{Observed, Run, Searched, Warning};
use crate::levels::{Levels, Lint, SearchKind};

const MOST_STALE: usize = 5;

#[derive(Clone, Debug, Default)]
pub(crate) struct Baseline {
    entries: BTreeSet<Entry>,
}

/// What a baseline is held against.
#[derive(Clone, Copy)]
pub(crate) struct Input<'i> {
    pub(crate) run: &'i Run,
    pub(crate) searched: &'i Searched,
    pub(crate) findings: &'i [&'i Observed],
    pub(crate) warnings: &'i [Warning],
    pub(crate) allowlist: &'i Allowlist,
    pub(crate) levels: &'i Levels,
}

/// What a baseline says of one run.
#[derive(Default)]
pub(crate) struct Review {
    /// Whether it accepts each finding, and each warning.
    pub(crate) accepted_findings: Vec<bool>,
    pub(crate) accepted_warnings: Vec<bool>,
    pub(crate) notes: Vec<String>,
    /// The baseline to write.
    pub(crate) blessed: Option<Baseline>,
}

impl Baseline {
    /// `None` if the workspace has none.
    pub(crate) fn load(workspace: &Path) -> Result<Option<Self>> {
        Ok(file::read(&workspace.join(file::NAME))?.map(|entries| Self { entries }))
    }

    pub(crate) fn save(&self, workspace: &Path) -> Result<()> {
        file::write(&workspace.join(file::NAME), &self.entries)
    }

    /// Checks a run against the baseline. If `blesses` is set, it accepts everything and gives the
    /// new baseline.
    pub(crate) fn review(&self, input: Input<'_>, blesses: bool) -> Review {
        let Input { run, findings, warnings, allowlist, .. } = input;
        let added = claims::EarlierLeaks::new(findings, &self.entries);
        let of_findings = claims::of_findings(&added, findings);
        let of_warnings: Vec<_> = warnings.iter().map(claims::of_warning).collect();
        let hidden = claims::hidden_by_other_tests(run, findings, allowlist);

        let in_place = claims::found_in_place(run);
        // An entry with no kind of change is written afresh, if this run shows all that it stands for.
        let is_outdated = |entry: &&Entry| {
            blesses
                && entry.lacks_change()
                && was_checked(entry, input)
                && !in_place.iter().any(|claim| entry.matches(claim))
        };
        let entries: BTreeSet<_> =
            self.entries.iter().filter(|entry| !is_outdated(entry)).cloned().collect();
        let mut matcher = Matcher::new(&entries);
        let mut missing: Vec<&Claim> = Vec::new();
        let mut accepts = |claims| {
            let before = missing.len();
            missing.extend(<[Claim]>::iter(claims).filter(|claim| !matcher.accepts(claim)));
            missing.len() == before
        };
        let mut accepted_findings: Vec<_> =
            of_findings.iter().map(|claims| accepts(claims)).collect();
        let accepted_warnings: Vec<_> = of_warnings.iter().map(|claims| accepts(claims)).collect();
        accepts(&hidden);
        let mut unmatched = Vec::new();
        // Untraced, any test of any binary that was running may have done it.
        for (change, accepted) in findings.iter().zip(&mut accepted_findings) {
            let suspects = claims::of_suspects(&added, change);
            if !suspects.is_empty() && !matcher.accepts_any_of(&suspects) {
                *accepted = false;
                unmatched.extend(suspects);
            }
        }
        for claim in &in_place {
            matcher.accepts(claim);
        }
        let unused = matcher.unused().filter(|entry| was_checked(entry, input));
        // A search for flaky tests may miss one, so its silence proves nothing.
        let is_flaky = |entry: &&Entry| matches!(entry.kind, Kind::Lint(lint) if lint.is_flaky());
        let (missed, stale): (BTreeSet<_>, BTreeSet<_>) = unused.partition(is_flaky);
        let missed = note_on_missed(&missed);

        if blesses {
            missing.extend(&unmatched);
            let kept = entries.iter().filter(|entry| !stale.contains(entry)).cloned();
            let entries: BTreeSet<_> = kept.chain(bless::entries(&missing, &run.words)).collect();
            let size = counted(entries.len(), "entry", "entries");
            let (name, new, old) = (
                file::NAME,
                entries.difference(&self.entries).count(),
                self.entries.difference(&entries).count(),
            );
            let wrote = format!("wrote {name} with {size}: {new} added, {old} dropped");
            return Review {
                accepted_findings: vec![true; findings.len()],
                accepted_warnings: vec![true; warnings.len()],
                notes: [wrote].into_iter().chain(missed).collect(),
                blessed: Some(Self { entries }),
            };
        }
        let mut review = Review { accepted_findings, accepted_warnings, ..Review::default() };
        review.notes = self.notes(&review, &stale);
        review.notes.extend(missed);
        review
    }

    fn notes(&self, review: &Review, stale: &BTreeSet<&Entry>) -> Vec<String> {
        let (name, count) =
            (file::NAME, |accepted: &[bool]| accepted.iter().filter(|accepted| **accepted).count());
        let debt = format!(
            "{name} has {} left, and let through {} and {}",
            counted(self.entries.len(), "entry", "entries"),
            counted(count(&review.accepted_findings), "finding", "findings"),
            counted(count(&review.accepted_warnings), "warning", "warnings"),
        );
        let names = listed(stale.iter().map(ToString::to_string), MOST_STALE);
        let stale = if stale.is_empty() {
            None
        } else {
            Some(format!(
                "stale in {name}, since their leaks did not happen: {names}; `--bless` drops them"
            ))
        };
        if self.entries.is_empty() {
            return Vec::from_iter(stale);
        }
        [debt].into_iter().chain(stale).collect()
    }
}

fn note_on_missed(missed: &BTreeSet<&Entry>) -> Option<String> {
    if missed.is_empty() {
        return None;
    }
    let names = listed(missed.iter().map(ToString::to_string), MOST_STALE);
    Some(format!(
        "these entries of {} stay, though this search did not find their faults: {names}; delete each one that you have fixed",
        file::NAME
    ))
}

/// Matches claims to entries, and keeps track of the entries that were needed.
struct Matcher<'b> {
    entries: &'b BTreeSet<Entry>,
    /// The entries by their test, and under `None` those that other tests may match too.
    by_test: HashMap<Option<&'b str>, Vec<&'b Entry>>,
    /// The entries for one fixed file, by its path.
    by_path: HashMap<&'b str, Vec<&'b Entry>>,
    used: HashSet<*const Entry>,
}

impl<'b> Matcher<'b> {
    fn new(entries: &'b BTreeSet<Entry>) -> Self {
        let mut matcher = Self {
            entries,
            by_test: HashMap::new(),
            by_path: HashMap::new(),
            used: HashSet::new(),
        };
        for entry in entries {
            let is_literal =
                |path: &&str| !path.contains(['*', '?', '[', '{', '\\']) && !path.ends_with('/');
            let is_for_anyone = entry.path.as_deref().is_some_and(|path| !entry::is_pattern(path));
            match (entry.path.as_deref().filter(is_literal), &entry.who) {
                (Some(path), _) => matcher.by_path.entry(path).or_default(),
                (None, Who::Test(test)) if test != ANY_TEST && !is_for_anyone => {
                    matcher.by_test.entry(Some(test)).or_default()
                }
                _ => matcher.by_test.entry(None).or_default(),
            }
            .push(entry);
        }
        matcher
    }

    fn accepts(&mut self, claim: &Claim) -> bool {
        let by_test = claim
            .origin
            .test
            .as_deref()
            .and_then(|test| self.by_test.get(&Some(stable_name(test))));
        let by_path = claim.path.as_deref().and_then(|path| self.by_path.get(path));
        let candidates =
            [by_test, by_path, self.by_test.get(&None)].into_iter().flatten().flatten();
        let matching: Vec<_> = candidates.copied().filter(|entry| entry.matches(claim)).collect();
        self.mark(matching)
    }

    fn accepts_any_of(&mut self, suspects: &[Claim]) -> bool {
        self.mark(
            self.entries
                .iter()
                .filter(|entry| suspects.iter().any(|claim| entry.may_match(claim)))
                .collect(),
        )
    }

    fn mark(&mut self, matching: Vec<&'b Entry>) -> bool {
        self.used.extend(matching.iter().map(|&entry| std::ptr::from_ref(entry)));
        !matching.is_empty()
    }

    fn unused(&self) -> impl Iterator<Item = &'b Entry> {
        self.entries.iter().filter(|&entry| !self.used.contains(&std::ptr::from_ref(entry)))
    }
}

/// Whether only `--portable` can tell that `lint` no longer fires.
fn needs_portable(lint: Lint, run: &Run, levels: &Levels) -> bool {
    match lint {
        // The ordinary run does not warn of a local server, but a packager lacks that too.
        Lint::Network if !run.trace.foreign_sockets.is_empty() => true,
        Lint::Network | Lint::TreeWrite => levels.searches.contains(&SearchKind::Portable),
        _ => lint.search() == Some(SearchKind::Portable),
    }
}

/// Whether the run would have needed `entry` if its leak were still there.
fn was_checked(entry: &Entry, Input { run, searched, levels, .. }: Input<'_>) -> bool {
    let results = run.tests.get(&entry.binary);
    let has_run = |test: &str| {
        results.is_some_and(|results| results.started.iter().any(|name| stable_name(name) == test))
    };
    let binary_ran = results.is_some() || entry.binary.is_none();
    let is_covered = match (entry.kind, &entry.who) {
        // A lint may need a second test.
        (Kind::Lint(lint), _) if !run.scope.is_whole || levels.is_allowed(lint) => false,
        (Kind::Lint(lint), who) if entry.is_by_portable() || needs_portable(lint, run, levels) => {
            let is_own = |(binary, test): &(String, Option<String>)| {
                Some(binary) == entry.binary.as_ref()
                    && match who {
                        Who::Test(own) if own != ANY_TEST => {
                            test.as_deref().map(stable_name) == Some(own)
                        }
                        _ => test.is_none(),
                    }
            };
            searched.portable.iter().any(is_own)
        }
        // Several doctests may share one entry.
        (_, Who::Test(test)) if test != ANY_TEST => {
            has_run(test) && (run.scope.is_unfiltered || !test.contains(" -"))
        }
        _ if entry.binary.is_none() => run.scope.is_whole,
        _ => run.scope.is_unfiltered,
    };
    let ran_untraced = || {
        run.untraced().any(|launch| {
            launch.binary.is_none() || entry.binary.is_none() || launch.binary == entry.binary
        })
    };
    run.status.passed() && run.has_tracer && binary_ran && is_covered && !ran_untraced()
}
