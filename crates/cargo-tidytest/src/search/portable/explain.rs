//! Warnings for what failed in the copy. The first run there says what each test was after.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

use treeguard::text;

use super::Subject;
use super::reasons::Reason;
use crate::evidence::{Origin, Proof, TestKind, Warning};
use crate::lab::{
    Access, Build, Condition, Outcome, Process, Refused, Scenario, Target, TestId, Traced,
};
use crate::locate::Locator;
use crate::paths::relative_to;

/// The most characters of a test's own message that a row shows.
const LONGEST_MESSAGE: usize = 160;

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
    pub(super) subject: Subject<'e, 'p>,
    locator: Locator<'e>,
    /// The runs under all conditions.
    surveys: &'e [(Scenario, Outcome)],
    clues: HashMap<&'e TestId, Vec<Clue<'e>>>,
}

impl<'e, 'p> Explainer<'e, 'p> {
    pub(super) fn new(subject: Subject<'e, 'p>, surveys: &'e [(Scenario, Outcome)]) -> Self {
        let mut new =
            Self { subject, locator: subject.lab.locator(), surveys, clues: HashMap::new() };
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
    pub(super) fn read(&self, target: &Target) -> Option<(Condition, String, String)> {
        let (condition, subject) = match target {
            Target::Missing { path, .. } if path.iter().any(|part| part == ".git") => {
                (Build::NoRepository.into(), ".git".to_owned())
            }
            Target::Missing { path, .. } if self.subject.lab.cargo().workspace.is_output(path) => {
                (Build::OtherTargetDir.into(), self.shown(path))
            }
            Target::Missing { path, top } => {
                let subject = self.shown(top) + if top.is_dir() { "/" } else { "" };
                return Some((Build::NoUnshippedFiles.into(), subject, self.shown(path)));
            }
            Target::MissingInHome(path) => {
                return Some((
                    Process::NoHome.into(),
                    "~".to_owned(),
                    format!("~/{}", text::path(path)),
                ));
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
        use Build::{NoRepository, NoUnshippedFiles, OtherTargetDir};
        matches!(
            condition,
            Condition::Build(NoUnshippedFiles | NoRepository | OtherTargetDir)
                | Condition::Traced(Traced::ReadOnlySources)
        ) && self.clues_of(test).all(|clue| clue.condition != *condition)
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

    /// What `test` printed when it first failed.
    pub(super) fn message(&self, test: &TestId) -> Option<&'e str> {
        let printed = self.failed_surveys(test).find_map(|outcome| outcome.messages.get(test));
        printed.map(String::as_str).or_else(|| self.last_words(test))
    }

    /// A warning for each thing that `tests` need. All of the tests fail for this `reason`.
    pub(super) fn warnings(&mut self, reason: &Reason, tests: &[TestId]) -> Vec<Warning> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for test in tests {
            let clue =
                self.clues_of(test).find(|clue| Some(&clue.condition) == reason.condition.as_ref());
            let subject = clue.map(|clue| clue.subject.clone());
            let mut detail =
                clue.map(|clue| clue.detail.clone()).filter(|detail| !detail.is_empty());
            if reason.condition.is_none() {
                detail = self.message(test).map(summary);
            }
            let origin = match clue.map(|clue| (clue.outcome, clue.access.site)) {
                Some((outcome, site)) => outcome.origin(test, site, &mut self.locator),
                None => test.origin(),
            };
            let caption = detail.or(origin.command.clone()).unwrap_or_default();
            groups.entry(subject).or_default().push((origin, caption));
        }
        groups
            .into_iter()
            .map(|(subject, rows)| self.warning(reason, subject, "fail", rows))
            .collect()
    }

    /// The warning for the tests in `rows`, each with its caption. `subject` is what the trace shows them to need.
    pub(super) fn warning(
        &self,
        reason: &Reason,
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
        let mut headline = format!("{who} {verb} {}", reason.when);
        let shows_subject = reason.shows_subject || subject.is_some();
        let subject = subject.unwrap_or_else(|| reason.subject.clone());
        if shows_subject {
            headline += &format!(": {subject}");
        }
        let mut doctests = Vec::new();
        if origins[0].kind == TestKind::Doctest {
            let all = self.surveys.iter().flat_map(|(_, outcome)| outcome.results.keys());
            doctests.extend(
                all.filter(|test| *test.binary == *binary)
                    .filter_map(|test| Some(test.name.as_ref()?.to_string())),
            );
        }
        let tests = origins.iter().filter_map(|origin| origin.test.clone()).collect();
        let proof = Proof {
            captions,
            doctests,
            remedy: reason.remedy,
            ..Proof::new(headline, tests, reason.replay.clone())
        };
        Warning { proof: Some(proof), ..Warning::new(reason.lint, subject, origins) }
    }

    /// `path` as a report shows it, from the workspace's root.
    fn shown(&self, path: &Path) -> String {
        text::path(&relative_to(&self.subject.lab.project().workspace, path))
    }
}

/// The one line of a `message` that says most: that of a panic, or else the first error.
pub(super) fn summary(message: &str) -> String {
    let mut lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
    let panic = lines.clone().skip_while(|line| !line.contains(" panicked at ")).nth(1);
    let error = lines.clone().find(|line| line.to_lowercase().starts_with("error"));
    panic.or(error).or(lines.next()).unwrap_or_default().chars().take(LONGEST_MESSAGE).collect()
}
