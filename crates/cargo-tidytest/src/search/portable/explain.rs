//! Warnings for what failed in the copy. The first run there says what each test was after.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use treeguard::text;

use super::conditions;
use crate::evidence::{Origin, Proof, TestKind, Warning};
use crate::lab::{
    Access, Build, Condition, Lab, Outcome, Package, Process, Refused, Scenario, Target, TestId,
    Traced,
};
use crate::locate::Locator;
use crate::paths::relative_to;

/// What a test reached for, and did not get because of a condition.
struct Clue<'o> {
    condition: Condition,
    /// What the tests that are shown together have in common.
    subject: String,
    detail: String,
    access: &'o Access,
    outcome: &'o Outcome,
}

pub(super) struct Explainer<'e, 'p> {
    lab: &'e Lab<'p>,
    locator: Locator<'e>,
    /// The runs under all conditions.
    surveys: &'e [(Scenario, Outcome)],
    clues: HashMap<&'e TestId, Vec<Clue<'e>>>,
}

impl<'e, 'p> Explainer<'e, 'p> {
    pub(super) fn new(lab: &'e Lab<'p>, surveys: &'e [(Scenario, Outcome)]) -> Self {
        let mut new = Self { lab, locator: lab.locator(), surveys, clues: HashMap::new() };
        for (_, outcome) in surveys {
            for access in &outcome.accesses {
                if let Some((condition, subject, detail)) = new.read(&access.target) {
                    let clue = Clue { condition, subject, detail, access, outcome };
                    new.clues.entry(&access.test).or_default().push(clue);
                }
            }
        }
        new
    }

    /// The condition that kept a test from `target`, with a subject and a detail for the report.
    fn read(&self, target: &Target) -> Option<(Condition, String, String)> {
        let (condition, subject) = match target {
            Target::Missing { path, .. } if path.iter().any(|part| part == ".git") => {
                (Build::NoRepository.into(), ".git".to_owned())
            }
            Target::Missing { path, .. } if self.lab.cargo().workspace.is_output(path) => {
                (Build::OtherTargetDir.into(), self.shown(path))
            }
            Target::Missing { path, top } => {
                let subject = self.shown(top) + if top.is_dir() { "/" } else { "" };
                return Some((Build::NoUnshippedFiles.into(), subject, self.shown(path)));
            }
            Target::ReadOnlySource(path) => (Traced::ReadOnlySources.into(), self.shown(path)),
            Target::Refused(Refused::Server(address)) => {
                (Traced::Offline.into(), address.to_string())
            }
            _ => return None,
        };
        Some((condition, subject, String::new()))
    }

    /// The clues of `test`, and then those of its binary that no test is known for.
    fn clues_of(&self, test: &TestId) -> impl Iterator<Item = &Clue<'e>> {
        let all = [self.clues.get(test), self.clues.get(&TestId::whole(&test.binary))];
        all.into_iter().flatten().flatten()
    }

    /// Whether `condition` keeps tests from paths, and `test` was not seen to reach for one.
    pub(super) fn lacks_clue(&self, test: &TestId, condition: &Condition) -> bool {
        !matches!(condition, Condition::Process(_) | Condition::Traced(Traced::Offline))
            && self.clues_of(test).all(|clue| clue.condition != *condition)
    }

    /// `conditions`, with those first that kept `test` from something.
    pub(super) fn likeliest_first(
        &self,
        test: &TestId,
        conditions: &[Condition],
    ) -> Vec<Condition> {
        let mut sorted = conditions.to_vec();
        sorted
            .sort_by_key(|condition| self.clues_of(test).all(|clue| clue.condition != *condition));
        sorted
    }

    fn failed_surveys(&self, test: &TestId) -> impl Iterator<Item = &'e Outcome> {
        self.surveys
            .iter()
            .map(|(_, outcome)| outcome)
            .filter(|outcome| outcome.result(test).is_failure())
    }

    /// What the lab refused `test` when it first failed.
    pub(super) fn refusal(&self, test: &TestId) -> Option<&'e Refused> {
        self.failed_surveys(test).find_map(|outcome| outcome.refusals(test).next())
    }

    /// How the binary ended, if `test` stands for a whole binary that failed with no test to blame.
    pub(super) fn last_words(&self, test: &TestId) -> Option<&'e str> {
        if test.name.is_some() {
            return None;
        }
        self.failed_surveys(test).next().map(|outcome| outcome.output[1].as_str())
    }

    /// A warning for each thing that `tests` need. All of the tests fail under `cause`.
    pub(super) fn warnings(&mut self, cause: &[Condition], tests: &[TestId]) -> Vec<Warning> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for test in tests {
            let clue = self.clues_of(test).find(|clue| clue.condition == cause[0]);
            let subject = clue.map(|clue| clue.subject.clone());
            let detail = clue.map(|clue| clue.detail.clone()).filter(|detail| !detail.is_empty());
            let origin = match clue.map(|clue| (clue.outcome, clue.access.site)) {
                Some((outcome, site)) => outcome.origin(test, site, &mut self.locator),
                None => test.origin(),
            };
            let caption = detail.or(origin.command.clone()).unwrap_or_default();
            groups.entry(subject).or_default().push((origin, caption));
        }
        groups
            .into_iter()
            .map(|(subject, rows)| self.warning(cause, subject, "fail", rows))
            .collect()
    }

    /// A warning for each file, directory or dependency without which the tests cannot be built.
    pub(super) fn build_warnings(&self, package: &Package, cause: &Condition) -> Vec<Warning> {
        let members = &self.lab.cargo().workspace.packages;
        let mut groups = BTreeMap::<_, BTreeSet<&str>>::new();
        if *cause == Build::NoUnshippedSources.into() {
            let mut in_dir = HashMap::<_, BTreeSet<_>>::new();
            for (file, _) in &package.unshipped_sources {
                in_dir.entry(file.parent()).or_default().insert(file);
            }
            for (file, binary) in &package.unshipped_sources {
                let subject = match file.parent() {
                    Some(dir) if in_dir[&Some(dir)].len() > 1 => self.shown(dir) + "/",
                    _ => self.shown(file),
                };
                groups.entry(Some(subject)).or_default().insert(binary);
            }
        } else if *cause == Build::NoPathDependencies.into() {
            for member in members {
                for name in Package::path_dependencies(member) {
                    groups.entry(Some(name.to_owned())).or_default().insert(&member.name);
                }
            }
        } else {
            groups
                .insert(None, members.iter().take(1).map(|member| member.name.as_str()).collect());
        }
        let warning = |(subject, binaries): (_, BTreeSet<&str>)| {
            let rows =
                binaries.into_iter().map(|binary| (TestId::whole(binary).origin(), String::new()));
            self.warning(std::slice::from_ref(cause), subject, "fail to build", rows.collect())
        };
        groups.into_iter().map(warning).collect()
    }

    /// The origin of an access in one of the surveys.
    pub(super) fn origin(&mut self, outcome: &Outcome, access: &Access) -> Rc<Origin> {
        outcome.origin(&access.test, access.site, &mut self.locator).into()
    }

    fn warning(
        &self,
        cause: &[Condition],
        subject: Option<String>,
        verb: &str,
        rows: Vec<(Origin, String)>,
    ) -> Warning {
        let (origins, captions): (Vec<_>, Vec<_>) =
            rows.into_iter().map(|(origin, caption)| (Rc::new(origin), caption)).unzip();
        let binary = origins[0].binary.as_deref().unwrap_or_default();
        let (who, verb) = match (&origins[..], &origins[0].test) {
            ([_], Some(test)) => (format!("{test} ({binary})"), verb.replacen("fail", "fails", 1)),
            ([_], None) => (format!("the tests of {binary}"), verb.to_owned()),
            (all, Some(_)) => (format!("{} tests", all.len()), verb.to_owned()),
            (all, None) => {
                (format!("the tests of {binary} and {} more", all.len() - 1), verb.to_owned())
            }
        };
        let when = cause.iter().map(conditions::words).collect::<Vec<_>>().join(" and ");
        let headline = match &subject {
            Some(subject) => format!("{who} {verb} {when}: {subject}"),
            None => format!("{who} {verb} {when}"),
        };
        let subject = subject.unwrap_or_else(|| match cause[0] {
            Condition::Process(Process::Variable(name, _)) => name.to_owned(),
            Condition::Process(Process::Umask(_)) => "umask".to_owned(),
            Condition::Build(Build::NoRepository) => ".git".to_owned(),
            Condition::Build(Build::OtherTargetDir) => self.shown(&self.lab.project().target_dir),
            _ => "unknown".to_owned(),
        });
        let mut doctests = Vec::new();
        if origins[0].kind == TestKind::Doctest {
            let all = self.surveys.iter().flat_map(|(_, outcome)| outcome.results.keys());
            doctests.extend(
                all.filter(|test| *test.binary == *binary)
                    .filter_map(|test| Some(test.name.as_ref()?.to_string())),
            );
        }
        let tests = origins.iter().filter_map(|origin| origin.test.clone()).collect();
        let proof =
            Proof { captions, doctests, ..Proof::new(headline, tests, conditions::replay(cause)) };
        Warning {
            proof: Some(proof),
            ..Warning::new(conditions::lint(&cause[0]), subject, origins)
        }
    }

    /// `path` as a report shows it, from the workspace's root.
    fn shown(&self, path: &Path) -> String {
        text::path(&relative_to(&self.lab.project().workspace, path))
    }
}
