//! The sets of tests that can be rerun together: one test binary, or one package's doctests.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use treeguard::internal::{CLOCK_LAG, OsText, last_touched};
use treeguard::{Finding, Place};

use super::libtest::{self, Selection};
use super::{Case, doctests};
use crate::cargo::{self, Cargo, Harness};
use crate::plan::{Launch, Run};
use crate::run::Subject;

pub(super) struct Unit<'r> {
    pub(super) kind: Kind<'r>,
    pub(super) launch: &'r Launch,
    pub(super) selection: Selection,
    /// Whether all of it passed in the run itself.
    pub(super) passed: bool,
    /// Whether it was running when something was left.
    is_suspect: bool,
}

pub(super) enum Kind<'r> {
    Binary,
    /// A binary that nextest started once for each test.
    Nextest {
        launches: BTreeMap<String, &'r Launch>,
        suspects: Vec<String>,
    },
    Doctests(&'r Cargo),
}

/// One rerun.
pub(super) enum Job<'r> {
    Direct(Launch),
    Cargo(Command, &'r Cargo),
}

/// The units of the run, the likeliest first.
pub(super) fn units<'r>(case: &Case<'r>, findings: &[Finding]) -> Vec<Unit<'r>> {
    let in_tree = findings.iter().filter(|finding| finding.place == Place::Tree);
    let mut times: Vec<SystemTime> = in_tree
        .filter_map(|finding| last_touched(&case.before.root().join(&finding.path)))
        .collect();
    times.sort();
    let is_suspect = |run: &Run| {
        let first_after = times.partition_point(|&time| time < run.started - CLOCK_LAG);
        !run.leftovers.is_empty() || times.get(first_after).is_some_and(|&time| time <= run.ended)
    };

    let mut groups: BTreeMap<&OsText, Vec<&Run>> = BTreeMap::new();
    let lists = |run: &&Run| run.launch.args.iter().any(|arg| arg.as_os_str() == "--list");
    for run in case.runs.iter().filter(|run| !lists(run)) {
        let key = if run.launch.is_doctest() { &run.launch.dir } else { &run.launch.program };
        groups.entry(key).or_default().push(run);
    }
    let unit = |runs: Vec<&'r Run>| {
        let launch = &runs[0].launch;
        let mut selection = selection_of(launch);
        let kind = match case.subject {
            Subject::Command(_) if !libtest::is_test_binary(launch.program.path()) => return None,
            Subject::Cargo(cargo) if launch.is_doctest() => {
                selection = Selection::parse(cargo.args.for_harness().map(AsRef::as_ref));
                Kind::Doctests(cargo)
            }
            Subject::Cargo(cargo) if cargo.harness == Harness::Nextest => {
                let name = |run: &Run| selection_of(&run.launch).filters.pop();
                let suspects: HashSet<_> =
                    runs.iter().filter(|run| is_suspect(run)).filter_map(|run| name(run)).collect();
                selection.flags = vec!["--include-ignored".to_owned()];
                Kind::Nextest {
                    launches: runs
                        .iter()
                        .filter_map(|run| Some((name(run)?, &run.launch)))
                        .collect(),
                    suspects: suspects.into_iter().collect(),
                }
            }
            _ => Kind::Binary,
        };
        let (passed, is_suspect) =
            (runs.iter().all(|run| run.passed), runs.iter().any(|run| is_suspect(run)));
        Some(Unit { kind, launch, selection, passed, is_suspect })
    };
    let mut units: Vec<_> = groups.into_values().filter_map(unit).collect();
    // Doctests are compiled again for each rerun.
    units.sort_by_key(|unit| (!unit.is_suspect, matches!(unit.kind, Kind::Doctests(_))));
    units
}

fn selection_of(launch: &Launch) -> Selection {
    Selection::parse(launch.args.iter().map(OsText::as_os_str))
}

impl<'r> Unit<'r> {
    /// The binary's name without its hash, or the package's.
    pub(super) fn name(&self) -> String {
        let stem = |path: &Path| path.file_stem().unwrap_or_default().display().to_string();
        match self.kind {
            Kind::Doctests(_) => format!("the doctests of {}", stem(self.launch.dir.path())),
            _ => {
                let stem = stem(self.launch.program.path());
                stem.rsplit_once('-').map_or(&*stem, |(name, _hash)| name).to_owned()
            }
        }
    }

    pub(super) fn listing(&self) -> Job<'r> {
        self.with_args(vec!["--list".to_owned()])
    }

    /// What ran at first, for a binary that cannot list its tests.
    pub(super) fn whole(&self) -> Job<'r> {
        Job::Direct(self.launch.clone())
    }

    /// The binary with no test. Doctests share no code that could run without one.
    pub(super) fn no_test(&self) -> Option<Job<'r>> {
        let args = self.selection.only(&["no test has this name".to_owned()]);
        (!matches!(self.kind, Kind::Doctests(_))).then(|| self.with_args(args))
    }

    /// At least `tests`, out of `all`.
    pub(super) fn several(&self, tests: &[String], all: &[String]) -> Job<'r> {
        self.with_args(match self.kind {
            Kind::Doctests(_) => {
                [self.selection.flags.clone(), doctests::cover(tests, all)].concat()
            }
            _ => self.selection.only(tests),
        })
    }

    /// The harness's arguments that run `test` and no other, if there are any.
    pub(super) fn args_for(&self, test: &str, all: &[String]) -> Option<Vec<String>> {
        Some(match self.kind {
            Kind::Doctests(_) => {
                [self.selection.flags.clone(), doctests::isolate(test, all)?].concat()
            }
            Kind::Nextest { .. } => Selection::default().only(&[test.to_owned()]),
            Kind::Binary => self.selection.only(&[test.to_owned()]),
        })
    }

    pub(super) fn alone(&self, test: &str, args: &[String]) -> Job<'r> {
        match &self.kind {
            Kind::Nextest { launches, .. } => Job::Direct(launches[test].clone()),
            _ => self.with_args(args.to_vec()),
        }
    }

    fn with_args(&self, args: Vec<String>) -> Job<'r> {
        let Kind::Doctests(cargo) = self.kind else {
            return Job::Direct(Launch {
                args: args.iter().map(OsText::from).collect(),
                ..self.launch.clone()
            });
        };
        let mut command = cargo::program();
        command.args(["test", "--doc"]).args(cargo.args.build_flags(false));
        command.arg("--").args(args);
        cargo::rustdoc::limit_to(&mut command, self.launch.dir.path(), &cargo.rustdoc);
        Job::Cargo(command, cargo)
    }
}
