//! One test binary, on which plans can be tried.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use testmain::Status;
use testmain::process::interrupted;
use tidytest_trace::{Pause, Points, Schedule, Step, Turns};

use super::plan::Plan;
use crate::collect::{self, Locator, Trial};
use crate::evidence::LaunchRecord;
use crate::project::Project;

/// The status with which libtest ends when a test has failed.
const TESTS_FAILED: Status = Status::Exited(101);
/// A binary pauses in the library too if that can cost no more than so many steps in a round.
const MOST_LIBRARY_STEPS: usize = 2_000;
/// A run hangs if it takes no step for this long, beyond three times what all its tests took.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Suite<'p> {
    pub(super) project: &'p Project,
    pub(super) launch: &'p LaunchRecord,
    /// The tests' names, sorted.
    pub(super) names: Vec<String>,
    pub(super) pauses_in_library: bool,
    points: Points,
}

/// What a run is to do beyond its plan.
#[derive(Clone, Copy, Default)]
pub(super) struct Extras<'e> {
    /// Whether steps get their lines, and are watched for changes to statics.
    pub(super) is_detailed: bool,
    pub(super) shows_output: bool,
    /// The least time from a test's first step to each.
    pub(super) delays: &'e [Duration],
    /// The only points that are needed, if that is known.
    pub(super) points: Option<&'e [u64]>,
}

/// How one test failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Failure {
    Fails,
    Hangs,
    Aborts,
}

/// How a plan went. Its tests are indexes into the suite's names.
pub(super) struct Outcome {
    pub(super) failures: Vec<(usize, Failure)>,
    pub(super) steps: Vec<Step>,
    pub(super) trial: Trial,
}

impl<'p> Suite<'p> {
    /// Reads a binary's tests. Where `pauses_in_library` does not decide, only a small suite pauses
    /// in the library.
    pub(super) fn new(
        project: &'p Project,
        launch: &'p LaunchRecord,
        names: Vec<String>,
        locator: &mut Locator<'_>,
        pauses_in_library: Option<bool>,
    ) -> Result<Self> {
        let program = &launch.executable;
        let crates: BTreeSet<_> = project
            .cargo()
            .iter()
            .flat_map(|cargo| cargo.workspace.binaries.crate_names())
            .collect();
        let crates = Vec::from_iter(crates);
        let mut find = |with_library: bool| {
            let mut in_library = 0;
            let points = tidytest_trace::points(program, &crates, |file, line| {
                let is_test_code = locator.is_test_code(file, line);
                in_library += usize::from(is_test_code == Some(false));
                is_test_code.is_some_and(|is_test_code| is_test_code || with_library)
            });
            points
                .map(|points| (points, in_library))
                .with_context(|| format!("cannot read {}", program.display()))
        };
        let (points, in_library) = find(pauses_in_library == Some(true))?;
        let is_small = pauses_in_library.is_none()
            && in_library > 0
            && in_library * names.len() <= MOST_LIBRARY_STEPS;
        let points = if is_small { find(true)?.0 } else { points };
        Ok(Self {
            project,
            launch,
            names,
            pauses_in_library: pauses_in_library.unwrap_or(is_small),
            points,
        })
    }

    pub(super) fn run(&self, plan: &Plan, extras: Extras<'_>) -> Result<Outcome> {
        let tests = plan.tests();
        let new = |&test: &usize| Turns {
            test: self.names[test].clone(),
            turns: Vec::new(),
            delays: extras.delays.to_vec(),
        };
        let mut turns: Vec<_> = tests.iter().map(new).collect();
        let places: HashMap<_, _> = tests.iter().zip(0..).collect();
        plan.steps
            .iter()
            .zip(0..)
            .for_each(|(test, turn)| turns[places[test] as usize].turns.push(turn));
        let took = self.launch.ended.duration_since(self.launch.started).unwrap_or_default();
        let schedule = Schedule {
            tests: turns,
            points: match extras.points {
                _ if extras.is_detailed => self.points.clone(),
                _ if plan.is_serial => Points::default(),
                Some(needed) => Points {
                    code: needed.iter().map(|point| (*point, self.points.code[point])).collect(),
                    statics: Vec::new(),
                },
                None => self.points.clone(),
            },
            is_serial: plan.is_serial,
            is_detailed: extras.is_detailed,
            patience: PATIENCE + 3 * took + extras.delays.last().copied().unwrap_or_default(),
        };
        let args = self.project.cargo().map(|cargo| cargo.args.harness_args()).unwrap_or_default();
        let mut trial = collect::trial(
            self.project,
            self.launch,
            args.options(),
            schedule,
            extras.shows_output,
        )?;
        ensure!(interrupted().is_none(), "the search was interrupted");

        let mut steps = std::mem::take(&mut trial.forced.steps);
        steps.iter_mut().for_each(|step| step.test = tests[step.test]);
        let failed = trial.failed.iter().filter_map(|name| self.names.binary_search(name).ok());
        let mut failures: Vec<_> = failed.map(|test| (test, Failure::Fails)).collect();
        failures.extend(trial.forced.hung.iter().map(|&place| (tests[place], Failure::Hangs)));
        if failures.is_empty() && !trial.status.passed() {
            // A panic that does not unwind, or a format with no list of failures, leaves only this.
            let last = steps
                .iter()
                .rfind(|step| trial.status != TESTS_FAILED || step.from == Pause::Panic);
            failures.extend(last.map(|step| (step.test, Failure::Aborts)));
        }
        Ok(Outcome { failures, steps, trial })
    }

    /// What a token for `tests` of this binary is tied to.
    pub(super) fn build(launch: &LaunchRecord, tests: &[String]) -> String {
        let profile = launch.executable.iter().nth_back(2).unwrap_or_default();
        format!(
            "{} {} {}",
            launch.binary.as_deref().unwrap_or_default(),
            profile.display(),
            tests.join(" ")
        )
    }
}

impl Outcome {
    pub(super) fn failure(&self, test: usize) -> Option<Failure> {
        self.failures.iter().find(|(failed, _)| *failed == test).map(|(_, failure)| *failure)
    }
}
