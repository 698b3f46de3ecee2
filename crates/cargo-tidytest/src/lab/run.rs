//! The lab itself. It chooses where a scenario runs, and what it must not overlap with.
//!
//! An experiment runs in place if it can, with the whole tree read-only: that needs no build, and
//! many can run at once. What an experiment shows about its binary may call for more, such as a
//! copy to write in. The lab then notes that need and runs the experiment again, so a search never
//! sees the attempt.

use std::path::{Path, PathBuf};
use std::sync::RwLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::binaries::{Binary, Harness, Needs};
use super::copy::{Built, Copies, Package};
use super::experiment::Experiment;
use super::outcome::{Experiments, Outcome, Purpose, TestResult};
use super::points::LineCache;
use super::process::Ended;
use super::progress::Progress;
use super::scenario::{Build, Condition, Scenario};
use super::token;
use super::turn::Turns;
use crate::cargo::Cargo;
use crate::evidence::{LaunchRecord, Run};
use crate::locate::Locator;
use crate::paths::{Area, Areas};
use crate::project::Project;

/// How often an experiment is run again because it showed a new need.
const MOST_ATTEMPTS: usize = 20;

pub(crate) struct Lab<'p> {
    project: &'p Project,
    cargo: &'p Cargo,
    areas: Areas,
    binaries: Vec<Binary>,
    has_tracer: bool,
    /// The directory that marks the processes of the ordinary run.
    ordinary_run: Option<PathBuf>,
    /// Experiments that only read a copy share it.
    copies: RwLock<Copies<'p>>,
    lines: LineCache,
    turns: Turns,
    progress: Progress,
}

impl<'p> Lab<'p> {
    /// The lab for the binaries of the ordinary `run`. After `limit` each experiment is an error.
    pub(crate) fn after(
        project: &'p Project,
        cargo: &'p Cargo,
        run: &Run,
        limit: Option<Duration>,
    ) -> Self {
        let mut lab = Self::new(
            project,
            cargo,
            run.areas.clone(),
            Binary::all(cargo, run),
            run.has_tracer,
            limit,
        );
        lab.ordinary_run = Some(run.ipc_dir.clone());
        lab.copies.get_mut().unwrap().note_leftovers(run);
        lab
    }

    /// Has Cargo build the tests in the checkout, and gives the lab for them. No test runs.
    pub(crate) fn without_run(project: &'p Project, cargo: &'p Cargo) -> Result<Self> {
        let (launches, areas) = super::process::build_in_place(project, cargo)?;
        let untimed = |launch: &LaunchRecord| Binary::untimed(cargo, launch);
        Ok(Self::new(
            project,
            cargo,
            areas,
            launches.iter().filter_map(untimed).collect(),
            true,
            None,
        ))
    }

    fn new(
        project: &'p Project,
        cargo: &'p Cargo,
        areas: Areas,
        binaries: Vec<Binary>,
        has_tracer: bool,
        limit: Option<Duration>,
    ) -> Self {
        Self {
            project,
            cargo,
            areas,
            copies: Copies::new(project, cargo, &binaries, has_tracer).into(),
            binaries,
            has_tracer,
            ordinary_run: None,
            lines: LineCache::default(),
            turns: Turns::default(),
            progress: Progress::start(limit),
        }
    }

    pub(crate) fn project(&self) -> &'p Project {
        self.project
    }

    pub(crate) fn cargo(&self) -> &'p Cargo {
        self.cargo
    }

    pub(crate) fn binaries(&self) -> &[Binary] {
        &self.binaries
    }

    /// Lets experiments run the tests that `filter` kept out of the ordinary run.
    pub(crate) fn forget_filter(&mut self, filter: &str) {
        self.binaries.iter_mut().for_each(|binary| binary.forget_filter(filter));
    }

    /// Does `work`, whose experiments may take only half of the time that is left.
    pub(crate) fn in_half_the_time<T>(&self, work: impl FnOnce() -> T) -> T {
        self.progress.in_half_the_time(work)
    }

    /// How many experiments have looked for a failure, to their end.
    pub(crate) fn experiments(&self) -> usize {
        self.progress.finished()
    }

    /// The token that replays `scenario` on `binary`. `held_line` is as for [`token::write`].
    pub(crate) fn token(&self, binary: &Binary, scenario: Scenario, held_line: &str) -> String {
        // A replay makes no ordinary run, so it would not know that the tests write in the tree.
        let scenario = if binary.writes() { scenario.with(Build::CheckoutCopy) } else { scenario };
        token::write(&scenario, &token::profile(&self.cargo.workspace, binary), held_line)
    }

    pub(crate) fn locator(&self) -> Locator<'_> {
        Locator::new(self.project, &self.areas, &self.cargo.workspace.binaries)
    }

    /// What a packager gets of the members whose tests ran.
    pub(crate) fn package(&self) -> Result<std::sync::Arc<Package>> {
        self.copies.write().unwrap().package()
    }

    /// Makes sure that the tests of `binary` can pause at their lines, if need be by building it
    /// again. It gives the number of lines in the library.
    pub(crate) fn find_lines(&self, binary: &Binary) -> Result<usize> {
        let mut lines = self.lines.get(&binary.executable, None, false, self.locator())?;
        if lines.is_empty() {
            binary.needs.lock().unwrap().line_tables = true;
            let builds = [Build::CheckoutCopy, Build::LineTables];
            let built = self.copies.write().unwrap().build(&builds, &binary.id)?;
            let launch = built.launch(&binary.id)?.context("the copy does not have it")?;
            lines =
                self.lines.get(&launch.executable, Some(&built.location), false, self.locator())?;
        }
        ensure!(
            !lines.is_empty(),
            "it has no line tables, even when Cargo is asked for them\n\
             help: take `-C debuginfo=0` and `-C strip` out of the flags for rustc"
        );
        Ok(lines.in_library)
    }

    /// Runs `scenario` once. It gives no outcome if that showed a need which the run did not meet.
    fn attempt(
        &self,
        binary: &Binary,
        scenario: &Scenario,
        purpose: Purpose,
    ) -> Result<Option<Outcome>> {
        let mut needs = *binary.needs.lock().unwrap();
        let builds = builds(scenario, needs);
        // A packager's tests may write in their build at any time.
        needs.writes |= scenario.has(Build::PackageCopy) || scenario.has(Build::CheckoutCopy);
        let experiment = |built: Option<&Built>| {
            let _turn =
                if needs.shares_machine { Some(self.turns.take(&self.progress)?) } else { None };
            let experiment = Experiment {
                project: self.project,
                cargo: self.cargo,
                binary,
                scenario,
                purpose,
                built,
                may_write: needs.writes,
                is_traced: self.has_tracer && binary.is_traced,
                ordinary_run: self.ordinary_run.as_deref(),
                keeps_state: needs.shares_machine && !self.project.settings.servers.is_empty(),
                time_left: self.progress.time_left()?,
            };
            let ended = experiment.run(&self.lines, || self.locator())?;
            // It may have been killed for the limit, which is no hang.
            self.progress.time_left()?;
            anyhow::Ok(ended)
        };
        let (outcome, ended);
        let (mut is_outdated, mut copy_dir) = (false, None);
        if builds.is_empty() {
            (outcome, ended) = experiment(None)?;
        } else if !needs.writes
            && let copies = self.copies.read().unwrap()
            && let Some(built) = copies.built(&builds, &binary.id)
        {
            (outcome, ended) = experiment(Some(&built))?;
            copy_dir = Some(built.location.dir.clone());
        } else {
            let mut copies = self.copies.write().unwrap();
            let built = copies.build(&builds, &binary.id)?;
            (outcome, ended) = experiment(Some(&built)).inspect_err(|_| copies.discard(&builds))?;
            copy_dir = Some(built.location.dir.clone());
            is_outdated = copies.after_experiment(
                &builds,
                ended.as_ref(),
                binary.harness == Harness::Nextest,
            )?;
        }

        let Some(ended) = ended else { return Ok(Some(outcome)) };
        let mut shown = Needs {
            shares_machine: needs.shares_machine || shares_machine(&ended, copy_dir.as_deref()),
            ..needs
        };
        // A copy helps only with what the copy has.
        let is_in_copy = |path: &Path| {
            matches!(self.areas.of(path), Area::Tree | Area::TargetTemp)
                || self.cargo.workspace.is_output(path)
                || copy_dir.as_ref().is_some_and(|dir| path.starts_with(dir))
        };
        shown.writes |= ended.trace.refused.keys().any(|path| is_in_copy(path.as_ref()));
        if shown != needs {
            log::debug!("{} now needs {shown:?}", binary.id);
            let mut known = binary.needs.lock().unwrap();
            known.writes |= shown.writes != needs.writes;
            known.shares_machine |= shown.shares_machine;
        }
        Ok(if shown != needs || is_outdated { None } else { Some(outcome) })
    }

    /// Runs the scenario of a build.
    fn build(&self, scenario: &Scenario) -> Result<Outcome> {
        let (test, builds) = (&scenario.tests[0], builds(scenario, Needs::default()));
        let mut copies = self.copies.write().unwrap();
        let built = copies.build_unit(&builds, &test.binary)?;
        let mut errors = built.failure.clone();
        for condition in &scenario.conditions {
            if let Condition::Features(features) = condition {
                errors = copies.check_unit(&builds, &test.binary, features)?;
            }
        }
        Ok(match errors {
            Some(errors) => super::experiment::unbuilt(test, errors, &built),
            None => Outcome::of([(test.clone(), TestResult::Passed)]),
        })
    }
}

impl Experiments for Lab<'_> {
    fn run(&self, scenario: &Scenario, purpose: Purpose) -> Result<Outcome> {
        self.progress.time_left()?;
        self.progress.begin_experiment(scenario.binary());
        if scenario.tests[0].is_build() {
            return self.build(scenario);
        }
        let binary = self.binaries.iter().find(|binary| binary.id == scenario.binary());
        let binary = binary.context("the lab does not have that binary")?;
        for _ in 0..MOST_ATTEMPTS {
            let started = Instant::now();
            log::debug!("experiment to {purpose:?}: {scenario}");
            if let Some(outcome) = self.attempt(binary, scenario, purpose)? {
                let others =
                    outcome.results.iter().filter(|(_, result)| **result != TestResult::Passed);
                let others: Vec<_> = others.map(|(test, result)| (test.label(), result)).collect();
                log::debug!("after {:?}, all passed but {others:?}: {scenario}", started.elapsed());
                if purpose == Purpose::Check {
                    self.progress.finish_experiment();
                }
                return Ok(outcome);
            }
        }
        bail!("each experiment needed more of the checkout in its copy")
    }
}

/// The conditions on the build of `scenario`, sorted. There are none if it runs in place.
fn builds(scenario: &Scenario, needs: Needs) -> Vec<Build> {
    let mut builds = Vec::new();
    for condition in &scenario.conditions {
        if let Condition::Build(build) = condition {
            builds.push(*build);
        }
    }
    if !builds.contains(&Build::PackageCopy) && (needs.writes || needs.line_tables) {
        builds.push(Build::CheckoutCopy);
        if needs.line_tables {
            builds.push(Build::LineTables);
        }
    }
    builds.sort();
    builds.dedup();
    builds
}

/// Whether an experiment used a fixed port, a server or a shared temp directory.
fn shares_machine(ended: &Ended, copy: Option<&Path>) -> bool {
    let Ended { trace, areas, .. } = ended;
    let mut paths = trace
        .paths
        .iter()
        .filter(|(_, history)| history.touches.iter().any(|touch| touch.action.changes_entry()))
        .map(|(path, _)| path)
        .chain(trace.refused.keys());
    let is_in_copy = |path: &Path| copy.is_some_and(|copy| path.starts_with(copy));
    paths.any(|path| areas.of(path.as_ref()) == Area::SharedTemp && !is_in_copy(path.as_ref()))
        || trace.bindings.keys().any(|binding| binding.namespace != 0)
        || ended.reached_server()
}
