//! Runs the tests of the copy under some of a packager's conditions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use testmain::process::interrupted;

use super::conditions::{Condition, UMASK};
use super::copy::Copy;
use crate::cargo::{Cargo, Harness};
use crate::cli::Mode;
use crate::collect::{self, Request};
use crate::evidence::Run;
use crate::project::Project;
use crate::runner::{Manner, Packaged};

/// A binary, and one of its tests. There is no test if it failed without listing any.
pub(super) type Test = (String, Option<String>);

pub(super) struct Packager<'p> {
    pub(super) project: &'p Project,
    pub(super) cargo: &'p Cargo,
    pub(super) copy: Copy<'p>,
    pub(super) build_dir: PathBuf,
    pub(super) has_tracer: bool,
    pub(super) progress: ProgressBar,
}

impl Packager<'_> {
    /// Runs all tests, or `only` some.
    pub(super) fn run(
        &self,
        conditions: &[Condition],
        only: Option<&BTreeSet<Test>>,
    ) -> Result<Run> {
        let only = only.map(|tests| {
            let mut by_binary = BTreeMap::<_, Vec<_>>::new();
            tests.iter().for_each(|(binary, test)| {
                by_binary.entry(binary.clone()).or_default().extend(test.clone())
            });
            by_binary
        });
        self.copy.update(conditions, only.as_ref().map(|only| only.keys().collect()))?;
        let harness =
            if self.cargo.nextest.is_some() { Harness::Nextest } else { Harness::CargoTest };
        let mut project = Project::new(Mode::Cargo(
            harness,
            self.cargo.args.for_copy(&self.copy.start()?, &self.build_dir),
        ))?;
        project.settings.no_trace = !self.has_tracer;
        project.settings.levels = Default::default();
        project.tree.repository.extend(self.project.tree.repository.iter().cloned());
        let variable = |condition: &Condition| match condition {
            Condition::Variable(name, value) => {
                Some(((*name).to_owned(), value.map(str::to_owned)))
            }
            _ => None,
        };
        let packaged = Packaged {
            copy: (&self.copy.dir).into(),
            log: (&self.copy.log).into(),
            is_read_only: conditions.contains(&Condition::ReadOnly),
            is_offline: conditions.contains(&Condition::Offline),
            umask: conditions.contains(&Condition::Umask).then_some(UMASK),
            variables: conditions.iter().filter_map(variable).collect(),
            only,
        };
        let run = collect::run(
            &project,
            Request { manner: Manner::Packaged(packaged), ..Request::default() },
        );
        ensure!(interrupted().is_none(), "the search was interrupted");
        self.progress.inc_length(1);
        self.progress.inc(1);
        run
    }

    /// The tests among `tests` that fail under `conditions`. Tests that cannot be built do not
    /// count as failing.
    pub(super) fn failing(
        &self,
        tests: &BTreeSet<Test>,
        conditions: &[Condition],
    ) -> Result<BTreeSet<Test>> {
        Ok(&failures(&self.run(conditions, Some(tests))?) & tests)
    }
}

pub(super) fn was_built(run: &Run) -> bool {
    run.status.passed() || !run.launches.is_empty()
}

pub(super) fn failures(run: &Run) -> BTreeSet<Test> {
    let mut failed = BTreeSet::new();
    for (launch, binary) in
        run.launches.values().filter_map(|launch| Some((launch, launch.binary.as_ref()?)))
    {
        let is_doctest = crate::cargo::binaries::is_doctest(&launch.executable);
        failed.extend(launch.failed.iter().map(|test| (binary.clone(), Some(test.clone()))));
        if !launch.passed && launch.failed.is_empty() && !is_doctest {
            failed.insert((binary.clone(), launch.test.clone().filter(|_| launch.group.is_some())));
        }
    }
    failed
}
