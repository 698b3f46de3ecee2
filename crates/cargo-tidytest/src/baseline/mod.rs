//! The baseline: which tests are known to leak, and where. It lets those through, and no others.

mod file;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use treeguard::{Finding, Origin, Report};

use self::file::{ANY_TEST, Entry, Kind};
use crate::attribution::Attribution;
use crate::levels::Levels;
use crate::lints::Warning;

const MOST_STALE: usize = 5;

pub(crate) struct Baseline {
    path: PathBuf,
    entries: BTreeSet<Entry>,
    /// Whether all that this run found is to be added.
    blesses: bool,
    /// The entries that this run has needed.
    used: BTreeSet<Entry>,
}

/// What the baseline accepted in one run.
#[derive(Default)]
pub(crate) struct Baselined {
    pub(crate) findings: Vec<Finding>,
    pub(crate) warnings: Vec<Warning>,
}

/// How much of the suite a run can speak for.
#[derive(Clone, Copy)]
pub(crate) struct Coverage<'l> {
    pub(crate) tests_passed: bool,
    /// Whether every test of the workspace ran.
    pub(crate) is_whole: bool,
    /// Whether every test of the binaries that ran did.
    pub(crate) is_unfiltered: bool,
    pub(crate) levels: &'l Levels,
}

impl Baseline {
    /// `None` if the workspace has none, and none is to be written.
    pub(crate) fn load(workspace: &Path, blesses: bool) -> Result<Option<Self>> {
        let path = workspace.join(file::NAME);
        let entries = file::read(&path)?.or_else(|| blesses.then(BTreeSet::new));
        Ok(entries.map(|entries| Self { path, entries, blesses, used: BTreeSet::new() }))
    }

    /// Takes what it accepts out of `report` and `warnings`, and notes the debt that is left.
    pub(crate) fn apply(
        mut self,
        report: &mut Report,
        warnings: &mut Vec<Warning>,
        attribution: &mut Attribution<'_>,
        coverage: Coverage<'_>,
    ) -> Result<Baselined> {
        let before = self.entries.len();
        let accepts_warning =
            |warning: &mut Warning| self.accepts_each(&warning.origins, Kind::Lint(warning.lint));
        let warnings = warnings.extract_if(.., accepts_warning).collect();
        let findings = report
            .findings
            .extract_if(.., |finding| self.accepts_finding(finding, attribution))
            .collect();
        let baselined = Baselined { findings, warnings };
        let stale = self.stale(attribution, coverage)?;
        let name = file::NAME;
        if self.blesses {
            let added = self.entries.len() - before;
            self.entries.retain(|entry| !stale.contains(entry));
            file::write(&self.path, &self.entries)?;
            let size = counted(self.entries.len(), "entry", "entries");
            report
                .notes
                .push(format!("wrote {name} with {size}: {added} added, {} dropped", stale.len()));
            return Ok(baselined);
        }
        if !self.entries.is_empty() {
            let Baselined { findings, warnings } = &baselined;
            report.notes.push(format!(
                "{name} has {} left, and let through {} and {}",
                counted(self.entries.len(), "entry", "entries"),
                counted(findings.len(), "finding", "findings"),
                counted(warnings.len(), "warning", "warnings"),
            ));
        }
        if !stale.is_empty() {
            let mut names: Vec<_> = stale.iter().take(MOST_STALE).map(Entry::to_string).collect();
            if stale.len() > MOST_STALE {
                names.push(format!("and {} more", stale.len() - MOST_STALE));
            }
            report.notes.push(format!(
                "stale in {name}, since they ran clean: {}; `--bless` drops them",
                names.join(", ")
            ));
        }
        Ok(baselined)
    }

    fn accepts_finding(&mut self, finding: &Finding, attribution: &Attribution<'_>) -> bool {
        let kind = Kind::Place(finding.place);
        let untraced: BTreeSet<_> = attribution
            .suspects(finding)
            .into_iter()
            .filter(|launch| launch.untraced.is_some())
            .map(|launch| &launch.binary)
            .collect();
        if untraced.is_empty() {
            return self.accepts_each(&finding.origins, kind);
        }
        // Untraced, any test of any binary that was running may have done it.
        let known = self
            .entries
            .iter()
            .filter(|entry| entry.kind == kind && untraced.contains(&entry.binary));
        let mut matching: Vec<_> = known.cloned().collect();
        if matching.is_empty() && self.blesses {
            matching.extend(untraced.into_iter().map(|binary| Entry {
                binary: binary.clone(),
                test: Some(ANY_TEST.to_owned()),
                kind,
            }));
            self.entries.extend(matching.clone());
        }
        self.used.extend(matching.clone());
        !matching.is_empty()
    }

    /// Whether each origin has an entry. What has no origin needs an entry with no names.
    fn accepts_each(&mut self, origins: &[Origin], kind: Kind) -> bool {
        let unknown = [Origin::default()];
        let mut accepts = true;
        for origin in if origins.is_empty() { &unknown } else { origins } {
            let own = Entry {
                binary: origin.binary.clone(),
                test: origin.test.as_deref().map(stable_name),
                kind,
            };
            if self.blesses {
                self.entries.insert(own.clone());
            }
            let any = Entry { test: Some(ANY_TEST.to_owned()), ..own.clone() };
            match [own, any].into_iter().find(|entry| self.entries.contains(entry)) {
                Some(entry) => self.used.extend([entry]),
                None => accepts = false,
            }
        }
        accepts
    }

    /// The entries whose test is known to have run, passed and left nothing there.
    fn stale(
        &self,
        attribution: &mut Attribution<'_>,
        coverage: Coverage<'_>,
    ) -> Result<BTreeSet<Entry>> {
        let mut ran: HashMap<&Option<String>, HashSet<String>> = HashMap::new();
        let mut stale = BTreeSet::new();
        for entry in self.entries.difference(&self.used).filter(|_| coverage.tests_passed) {
            let mut launches = attribution
                .launches
                .iter()
                .filter(|launch| {
                    launch.runs_tests && (launch.binary.is_none() || launch.binary == entry.binary)
                })
                .peekable();
            let ran_traced =
                launches.peek().is_some() && launches.all(|launch| launch.untraced.is_none());
            // A lint may need a second test, and several doctests may share one entry.
            let could_fire = match entry.kind {
                Kind::Lint(lint) => coverage.is_whole && !coverage.levels.is_allowed(lint),
                Kind::Place(_) => {
                    coverage.is_unfiltered
                        || entry
                            .test
                            .as_ref()
                            .is_some_and(|test| test != ANY_TEST && !test.contains(" -"))
                }
            };
            if !ran_traced || !could_fire {
                continue;
            }
            if !ran.contains_key(&entry.binary) {
                ran.insert(
                    &entry.binary,
                    attribution
                        .tests_run_in(entry.binary.as_deref())?
                        .iter()
                        .map(|test| stable_name(test))
                        .collect(),
                );
            }
            if entry
                .test
                .as_ref()
                .is_none_or(|test| test == ANY_TEST || ran[&entry.binary].contains(test))
            {
                stale.insert(entry.clone());
            }
        }
        if !stale.is_empty() {
            for origin in attribution.idle_writers()? {
                let test = origin.test.as_deref().map(stable_name);
                stale.retain(|entry| {
                    entry.binary != origin.binary
                        || entry.test != test && entry.test.as_deref() != Some(ANY_TEST)
                });
            }
        }
        Ok(stale)
    }
}

/// A test's name, less the line of a doctest such as `src/lib.rs - save (line 6)`.
fn stable_name(test: &str) -> String {
    test.rsplit_once(" (line ")
        .filter(|(item, _)| item.contains(" -"))
        .map_or(test, |(item, _)| item)
        .to_owned()
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
