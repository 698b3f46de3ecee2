//! Warnings for what failed in the copy. The trace of that run says what each test was after.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tidytest_trace::{Effect, Site};
use treeguard::text;

use super::conditions::Condition;
use super::copy::Copy;
use super::packager::{Packager, Test};
use crate::evidence::{Location, Origin, Proof, Run, TestKind, Warning};
use crate::output::repro;
use crate::paths::relative_to;

/// What a test reached for and did not get.
pub(super) struct Clue {
    pub(super) condition: Condition,
    /// What the tests that are shown together have in common.
    subject: String,
    detail: String,
    site: Site,
    /// The file or the directory of the checkout that would serve it.
    pub(super) wanted: Option<PathBuf>,
}

pub(super) struct Explainer<'e> {
    pub(super) packager: &'e Packager<'e>,
    /// The run under all conditions.
    pub(super) run: &'e Run,
}

impl Explainer<'_> {
    pub(super) fn clues(&self) -> Vec<Clue> {
        let (trace, copy) = (&self.run.trace, &self.packager.copy);
        let mut clues = Vec::new();
        let mut add = |condition,
                       subject: String,
                       detail: String,
                       sites: &[Site],
                       wanted: Option<PathBuf>| {
            clues.extend(sites.iter().map(|&site| Clue {
                condition,
                subject: subject.clone(),
                detail: detail.clone(),
                site,
                wanted: wanted.clone(),
            }))
        };
        for (path, history) in trace.paths.iter().map(|(path, history)| (Path::new(path), history))
        {
            let Some(real) = copy.original(path).filter(|real| real.exists() && !path.exists())
            else {
                continue;
            };
            let sites: Vec<_> = history
                .touches
                .iter()
                .filter(|touch| touch.effect == Effect::Missing)
                .map(|touch| touch.site)
                .collect();
            let top = path
                .ancestors()
                .take_while(|dir| !dir.exists())
                .last()
                .and_then(|top| copy.original(top))
                .unwrap_or(real.clone());
            if real.iter().any(|part| part == ".git") {
                add(Condition::NoRepository, ".git".to_owned(), String::new(), &sites, None);
            } else if copy.cargo.workspace.is_output(&real) {
                add(Condition::OtherTargetDir, self.shown(&real), String::new(), &sites, None);
            } else {
                let subject = self.shown(&top) + if top.is_dir() { "/" } else { "" };
                add(Condition::NoUnshippedFiles, subject, self.shown(&real), &sites, Some(top));
            }
        }
        for (path, sites) in &trace.refused {
            copy.original(path.as_ref()).inspect(|real| {
                add(Condition::ReadOnly, self.shown(real), String::new(), sites, None)
            });
        }
        let remote = trace.connections.iter().map(|(address, sites)| (address.to_string(), sites));
        for (address, sites) in remote.chain(
            trace.refused_servers.iter().map(|(address, sites)| (address.to_string(), sites)),
        ) {
            add(Condition::Offline, address, String::new(), sites, None);
        }
        clues
    }

    /// A warning for each thing that `tests` need. All of the tests fail under `cause`.
    pub(super) fn warnings(
        &self,
        cause: &[Condition],
        tests: &BTreeSet<Test>,
        clues: &[Clue],
    ) -> Vec<Warning> {
        let key =
            |origin: &Origin| (origin.binary.clone().unwrap_or_default(), origin.test.clone());
        let own = clues.iter().rev().filter(|clue| clue.condition == cause[0]);
        let by_test: HashMap<_, _> =
            own.map(|clue| (key(self.run.origin(clue.site)), clue)).collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for test in tests {
            let clue = by_test.get(test).or_else(|| by_test.get(&(test.0.clone(), None)));
            let traced = clue.map(|clue| self.run.origin(clue.site));
            let origin = Origin {
                binary: Some(test.0.clone()),
                test: test.1.clone(),
                ..traced.map(|origin| Origin::clone(origin)).unwrap_or_default()
            };
            let caption = clue
                .map(|clue| clue.detail.clone())
                .filter(|detail| !detail.is_empty())
                .or(origin.command.clone());
            groups
                .entry(clue.map(|clue| clue.subject.clone()))
                .or_default()
                .push((self.in_checkout(&origin), caption.unwrap_or_default()));
        }
        groups
            .into_iter()
            .map(|(subject, rows)| self.warning(cause, subject, "fail", rows))
            .collect()
    }

    /// A warning for each file, directory or dependency without which the tests cannot be built.
    pub(super) fn build_warnings(&self, cause: Condition) -> Vec<Warning> {
        let packages = &self.packager.cargo.workspace.packages;
        let mut groups = BTreeMap::<_, BTreeSet<String>>::new();
        let mut in_dir = HashMap::<_, usize>::new();
        for file in
            BTreeSet::from_iter(self.packager.copy.unshipped_sources.iter().map(|(file, _)| file))
        {
            *in_dir.entry(file.parent()).or_default() += 1;
        }
        for (file, binary) in self
            .packager
            .copy
            .unshipped_sources
            .iter()
            .filter(|_| cause == Condition::NoUnshippedSources)
        {
            let dir = file.parent().filter(|dir| in_dir[&Some(*dir)] > 1);
            let subject = dir.map_or_else(|| self.shown(file), |dir| self.shown(dir) + "/");
            groups.entry(Some(subject)).or_default().insert(binary.clone());
        }
        for package in packages.iter().filter(|_| cause == Condition::NoPathDependencies) {
            for name in Copy::path_dependencies(package) {
                groups.entry(Some(name.to_owned())).or_default().insert(package.name.to_string());
            }
        }
        if groups.is_empty() {
            groups.insert(
                None,
                packages.iter().take(1).map(|package| package.name.to_string()).collect(),
            );
        }
        let row =
            |binary| (Rc::new(Origin { binary: Some(binary), ..Origin::default() }), String::new());
        groups
            .into_iter()
            .map(|(subject, binaries)| {
                self.warning(
                    &[cause],
                    subject,
                    "fail to build",
                    binaries.into_iter().map(row).collect(),
                )
            })
            .collect()
    }

    /// `origin`, with the names that the checkout has for its files and its doctest.
    pub(super) fn in_checkout(&self, origin: &Origin) -> Rc<Origin> {
        let file = |file: &str| {
            self.packager
                .copy
                .original(file.as_ref())
                .map_or_else(|| file.to_owned(), |real| self.shown(&real))
        };
        let moved = |at: &Option<Location>| {
            at.as_ref().map(|at| Location { file: file(&at.file), line: at.line })
        };
        let doctest = origin
            .test
            .as_ref()
            .and_then(|test| test.split_once(" - "))
            .map(|(source, rest)| format!("{} - {rest}", file(source)));
        Rc::new(Origin {
            kind: if doctest.is_some() { TestKind::Doctest } else { origin.kind },
            test: doctest.or(origin.test.clone()),
            location: moved(&origin.location),
            called_from: moved(&origin.called_from),
            thread_start: moved(&origin.thread_start),
            ..origin.clone()
        })
    }

    fn warning(
        &self,
        cause: &[Condition],
        subject: Option<String>,
        verb: &str,
        rows: Vec<(Rc<Origin>, String)>,
    ) -> Warning {
        let (origins, captions): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let binary = origins[0].binary.as_deref().unwrap_or_default();
        let (who, verb) = match (&origins[..], &origins[0].test) {
            ([_], Some(test)) => (format!("{test} ({binary})"), verb.replacen("fail", "fails", 1)),
            ([_], None) => (format!("the tests of {binary}"), verb.to_owned()),
            (all, Some(_)) => (format!("{} tests", all.len()), verb.to_owned()),
            (all, None) => {
                (format!("the tests of {binary} and {} more", all.len() - 1), verb.to_owned())
            }
        };
        let when = cause.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
        let headline = format!(
            "{who} {verb} {when}{}",
            subject.as_ref().map(|subject| format!(": {subject}")).unwrap_or_default()
        );
        let subject = subject.unwrap_or_else(|| match cause[0] {
            Condition::Variable(name, _) => name.to_owned(),
            Condition::Umask => "umask".to_owned(),
            Condition::NoRepository => ".git".to_owned(),
            Condition::OtherTargetDir => self.shown(&self.packager.project.target_dir),
            _ => "unknown".to_owned(),
        });
        let prefix = if let [only] = cause { only.shell_prefix() } else { None };
        let siblings =
            self.run.tests.get(&origins[0].binary).into_iter().flat_map(|results| &results.started);
        let replay = repro::for_packager(
            &self.packager.project.driver,
            prefix,
            &origins[0],
            &Vec::from_iter(siblings.cloned()),
        );
        let tests = origins.iter().filter_map(|origin| origin.test.clone()).collect();
        Warning {
            proof: Some(Proof { headline, tests, captions, replay }),
            ..Warning::new(cause[0].lint(), subject, origins)
        }
    }

    /// `path` as a report shows it, from the workspace's root.
    fn shown(&self, path: &Path) -> String {
        text::path(&relative_to(&self.packager.project.workspace, path))
    }
}
