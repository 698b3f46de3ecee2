//! One run of one scenario, from its command to its outcome.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use testmain::Status;
use tidytest_trace::{Points, Site};

use super::binaries::{Binary, Harness};
use super::copy::{Built, Location};
use super::outcome::{Outcome, Purpose, TestResult};
use super::points::LineCache;
use super::process::{self, Ended, Setup};
use super::results::{self, Ending};
use super::scenario::{Build, Condition, Process, Scenario, TestId, Traced};
use super::{accesses, arguments, steering};
use crate::cargo::{self, Cargo};
use crate::evidence::LaunchRecord;
use crate::libtest::{self, Printer};
use crate::locate::Locator;
use crate::project::Project;
use crate::runner::{self, Confinement};
use crate::sys;

/// The directory to which an end-to-end suite adds its record.
const CALLS_DIR: &str = "TIDYTEST_E2E_CALLS_DIR";
/// The variables `XDG_*_HOME`, which lead into the run's home, and which a packager does not set.
const IN_HOME: [&str; 5] = ["BIN", "CACHE", "CONFIG", "DATA", "STATE"];
/// How many lines of a binary's last words an error shows.
const LAST_LINES: usize = 5;
/// A test that would sleep for longer has hung. A replay waits a little longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct Experiment<'e> {
    pub(super) project: &'e Project,
    pub(super) cargo: &'e Cargo,
    pub(super) binary: &'e Binary,
    pub(super) scenario: &'e Scenario,
    pub(super) purpose: Purpose,
    /// The copy that it runs in, unless it runs in place.
    pub(super) built: Option<&'e Built>,
    /// Whether it has that copy to itself.
    pub(super) may_write: bool,
    pub(super) is_traced: bool,
    pub(super) ordinary_run: Option<&'e Path>,
    /// Whether its tests may leave data in a server, where a later experiment would find it.
    pub(super) keeps_state: bool,
    /// The time that the search has left.
    pub(super) time_left: Duration,
}

impl Experiment<'_> {
    /// Runs it. Nothing has ended if the copy lacks the binary, or there was nothing to start.
    pub(super) fn run<'l>(
        &self,
        lines: &LineCache,
        locator: impl Fn() -> Locator<'l>,
    ) -> Result<(Outcome, Option<Ended>)> {
        let Self { binary, scenario, purpose, .. } = *self;
        let launch = match self.built {
            // That a package does not build is a result. Of any other copy, nothing can then be told.
            Some(built @ Built { failure: Some(errors), .. })
                if scenario.has(Build::PackageCopy) =>
            {
                let mut outcome = unbuilt(&TestId::whole(&binary.id), errors.clone(), built);
                outcome.results.clear();
                return Ok((outcome, None));
            }
            Some(built) => built.launch(&binary.id)?,
            None => binary.launch.as_ref(),
        };
        let can_start =
            launch.is_some() || binary.harness == Harness::Nextest && self.built.is_some();
        if !can_start || self.lists() && binary.harness != Harness::Libtest {
            return Ok((Outcome::of([]), None));
        }
        let mut confinement = self.confinement();
        if let (Some(launch), Some(_)) = (launch, scenario.plan()) {
            let with_library = scenario.has(Traced::LibraryLines);
            let lines = lines.get(&launch.executable, self.location(), with_library, locator())?;
            confinement.schedule = lines.schedule(scenario, purpose, self.built.is_some());
        } else if let Some(seed) = scenario.seed() {
            let program =
                self.built.map_or(Some(&*binary.executable), |built| built.program(&binary.id));
            // A doctest is compiled anew for each run.
            let points = |with_library| match program {
                Some(program) if binary.harness != Harness::Rustdoc => lines
                    .get(program, self.location(), with_library, locator())
                    .map(|lines| lines.points.clone()),
                _ => Ok(Points::default()),
            };
            let mut steering = steering::of(scenario, seed, purpose, points)?;
            // A name that a test takes to be unique must be so in the server too.
            if self.keeps_state {
                (steering.seed, steering.other_seed) = (fastrand::u64(..), None);
            }
            confinement.steering = Some(steering);
        }
        let deadline = binary.deadline(scenario).min(self.time_left);
        let mut setup = Setup::new(confinement, self.is_traced, deadline);
        // A test that is in a long sleep may yet pass.
        if !scenario.tests.iter().any(|test| binary.late_failures.lock().unwrap().contains(test)) {
            setup.longest_sleep = LONGEST_SLEEP.min(self.time_left);
        }
        setup.has_terminal = scenario.has(Build::PackageCopy)
            && !scenario.has(Process::NoTerminal)
            && binary.harness != Harness::Nextest;
        self.check_version(launch)?;
        let started = Instant::now();
        let ended = process::run(self.project, setup, |config| self.command(launch, config));
        self.check_version(launch)?;
        let mut ended = ended?;
        let (forced, steered) = (&ended.trace.forced, &ended.trace.steered);
        // On an overloaded machine the deadline may come while the breakpoints are being set.
        ensure!(
            ended.killed_at.is_some() || !forced.lacks_breakpoints && !steered.lacks_breakpoints,
            "the tracer could not make its tests pause"
        );
        let is_late = started.elapsed() > deadline;
        let outcome = self.outcome(&mut ended)?;
        if is_late {
            binary.late_failures.lock().unwrap().extend(outcome.failures().cloned());
        }
        Ok((outcome, Some(ended)))
    }

    fn lists(&self) -> bool {
        matches!(self.purpose, Purpose::List | Purpose::ListIgnored)
    }

    fn location(&self) -> Option<&Location> {
        self.built.map(|built| &built.location)
    }

    fn check_version(&self, launch: Option<&LaunchRecord>) -> Result<()> {
        if let (None, Some(LaunchRecord { invocation: Some(invocation), executable, .. })) =
            (self.built, launch)
            && invocation.version != cargo::binaries::version(executable)
        {
            bail!(
                "it was rebuilt or removed during the search\nhelp: search again, and build nothing meanwhile"
            );
        }
        Ok(())
    }

    fn confinement(&self) -> Confinement {
        let (scenario, is_offline) = (self.scenario, self.scenario.has(Traced::Offline));
        let mut rules = Confinement {
            outputs: self.cargo.outputs().iter().map(Into::into).collect(),
            ..Confinement::default()
        };
        if !is_offline {
            rules.servers.clone_from(&self.project.settings.servers);
            rules.ordinary_run = self.ordinary_run.map(Into::into);
        }
        if let Some(copy) = self.location() {
            rules.copy = Some((&copy.dir).into());
            rules.leaves_terminal = scenario.has(Build::PackageCopy);
            rules.watches_lookups = matches!(self.purpose, Purpose::Survey | Purpose::Replay);
            if self.may_write {
                rules.writable.push(copy.build_dir().into());
            }
            if self.may_write && !scenario.has(Traced::ReadOnlySources) {
                rules.writable.push(copy.files_dir().into());
            }
        }
        // The tests would inherit what the build was given, and no condition of theirs could be lifted.
        for (name, _) in self.built.iter().flat_map(|built| &built.variables) {
            let own =
                if scenario.has(Build::NoCargoConfig) { None } else { self.cargo.env.get(*name) };
            rules
                .variables
                .push(((*name).to_owned(), own.cloned().or_else(|| std::env::var_os(name))));
        }
        for condition in &scenario.conditions {
            match *condition {
                Condition::Process(Process::Variable(name, value)) => {
                    rules.variables.push((name.to_owned(), value.map(OsString::from)))
                }
                Condition::Process(Process::Umask(mask)) => rules.umask = Some(mask),
                Condition::Process(Process::NoPrivilege) => rules.drops_privileges = true,
                Condition::Process(Process::Nobody) => {
                    (rules.drops_privileges, rules.becomes_nobody) = (true, true)
                }
                Condition::Process(Process::OneCpu) => rules.has_one_cpu = true,
                Condition::Process(Process::NoHome) => {
                    rules.variables.push(("HOME".to_owned(), Some(sys::IMPOSSIBLE_HOME.into())));
                    rules.variables.extend(IN_HOME.map(|name| (format!("XDG_{name}_HOME"), None)));
                }
                _ => {}
            }
        }
        rules
    }

    fn command(
        &self,
        launch: Option<&LaunchRecord>,
        config: &mut runner::RunConfig,
    ) -> Result<std::process::Command> {
        let mut command;
        if let Some(launch) = launch {
            let gave = launch.invocation.as_ref().map_or(&[][..], |invocation| &invocation.args);
            command = runner::command_again(self.cargo, launch, config)?;
            // rustdoc compiles the doctests only now.
            for (name, _) in
                self.built.iter().flat_map(|built| &built.variables).filter(|one| one.1.is_none())
            {
                command.env_remove(name);
            }
            command.args(arguments::of(self.binary.harness, gave, self.scenario, self.purpose));
        } else {
            let built = self.built.context("nextest runs experiments only in a copy")?;
            let mut names: Vec<_> =
                self.scenario.tests.iter().filter_map(|test| test.name.as_deref()).collect();
            if names.is_empty() && built.args.has_doubtful_filterset() {
                names = self.binary.timed_tests().collect();
            }
            let args = built.args.for_binary(&self.binary.id, &names);
            command = runner::cargo_command(self.cargo, &args, config)?;
            built.env.apply(&mut command);
        }
        // An experiment's calls are no part of the suite's record.
        if std::env::var_os(CALLS_DIR).is_some() {
            command.env(CALLS_DIR, config.ipc_dir.join("calls"));
        }
        Ok(command)
    }

    fn outcome(&self, ended: &mut Ended) -> Result<Outcome> {
        let whole = TestId::whole(&self.binary.id);
        let results = match self.binary.harness {
            _ if self.lists() => self.listed(ended),
            Harness::Nextest => results::of_launches(&ended.launches, ended.killed_at),
            _ => results::of(&self.ending(ended)),
        };
        let id = |name: Option<String>| match (name, self.location()) {
            (Some(name), Some(copy)) => whole.sibling(&copy.test_in_checkout(&name)),
            (Some(name), None) => whole.sibling(&name),
            (None, _) => whole.clone(),
        };
        let mut outcome = Outcome::of(results.into_iter().map(|(name, result)| (id(name), result)));
        outcome.accesses = accesses::of(ended, self.scenario, self.location());
        outcome.steps = std::mem::take(&mut ended.trace.forced.steps);
        let steered = std::mem::take(&mut ended.trace.steered);
        outcome.courses =
            steered.tests.into_iter().map(|(name, own)| (id(Some(name)), own)).collect();
        outcome.held = steered.held.into_iter().map(|name| id(Some(name))).collect();
        (outcome.status, outcome.is_in_copy) = (ended.status, self.built.is_some());
        outcome.reached_server = ended.reached_server();
        outcome.is_opaque = self.binary.harness != Harness::Nextest
            && !ended.stdout.lines().any(|line| line.starts_with("running "));
        if self.purpose == Purpose::Replay {
            outcome.output = [std::mem::take(&mut ended.stdout), std::mem::take(&mut ended.stderr)];
        } else if outcome.result(&whole).is_failure() {
            outcome.output[1] = last_words(ended);
        }
        self.add_stacks(&mut outcome, ended)?;
        if let (Some(copy), Purpose::Survey) = (self.location(), self.purpose) {
            for (name, message) in
                libtest::failure_messages(&format!("{}{}", ended.stdout, ended.stderr))
            {
                let test = id(Some(name.to_owned()));
                // The tracer does not follow the compiler of a doctest.
                outcome.accesses.extend(accesses::of_compiler(&test, message, &[], copy));
                outcome.messages.insert(test, message.to_owned());
            }
        }
        Ok(outcome)
    }

    fn listed(&self, ended: &Ended) -> BTreeMap<Option<String>, TestResult> {
        // A list ends with the counts of tests and benchmarks, which a binary that exits early never prints.
        let is_whole =
            ended.status.passed() && ended.stdout.lines().any(|line| line.contains(" benchmark"));
        let tests = testmain::libtest::listed_tests(&ended.stdout)
            .map(|name| (Some(name.to_owned()), TestResult::NotRun));
        tests
            .chain([(None, if is_whole { TestResult::Passed } else { TestResult::Aborted })])
            .collect()
    }

    fn ending<'a>(&'a self, ended: &'a Ended) -> Ending<'a> {
        let (forced, tests) = (&ended.trace.forced, &self.scenario.tests);
        let printer = match ended.status {
            _ if self.binary.harness == Harness::Rustdoc => Printer::Rustdoc,
            Status::Signalled(_) => Printer::KilledBinary,
            Status::Exited(_) => Printer::Binary,
        };
        let mut ending = Ending {
            transcript: libtest::read(&ended.stdout, printer),
            may_be_silent: self.binary.harness == Harness::Other
                || !self.is_traced && tests[0].name.is_none(),
            has_passed: ended.status.passed(),
            was_killed: ended.killed_at.is_some() || !forced.deadlocked.is_empty(),
            last: forced.steps.last().map(|step| tests[step.test].label()),
            deadlocked: forced.deadlocked.iter().map(|&test| tests[test].label()).collect(),
            ..Ending::default()
        };
        if self.binary.harness == Harness::Libtest {
            ending.asked = tests.iter().filter_map(|test| test.name.as_deref()).collect();
        }
        // Under a schedule, a test's thread starts long before the test may.
        if self.scenario.plan().is_some() {
            ending.started = forced.steps.iter().map(|step| tests[step.test].label()).collect();
        } else {
            ending.started = ended
                .trace
                .harnesses
                .iter()
                .flat_map(|harness| &harness.tests)
                .map(String::as_str)
                .filter(|name| self.binary.harness != Harness::Rustdoc || libtest::is_doctest(name))
                .collect();
        }
        ending
    }

    /// Adds the stacks that a report may show. Reading debug information is slow, so no other is read.
    fn add_stacks(&self, outcome: &mut Outcome, ended: &mut Ended) -> Result<()> {
        let mut sites: Vec<Site> = outcome.steps.iter().filter_map(|step| step.site).collect();
        if self.purpose == Purpose::Explain {
            let visits = outcome.courses.values().flat_map(|course| &course.visits);
            sites.extend(visits.map(|visit| visit.site));
        } else if self.purpose == Purpose::Survey
            && self.scenario.plan().is_none()
            && self.scenario.seed().is_none()
        {
            sites.extend(outcome.accesses.iter().map(|access| access.site));
        }
        sites.sort_unstable();
        sites.dedup();
        let (Some(tracer), false) = (&mut ended.tracer, sites.is_empty()) else { return Ok(()) };
        let stacks = tracer.call_sites(&sites)?;
        (outcome.sites, outcome.frames) =
            (sites.into_iter().zip(stacks.sites).collect(), stacks.frames);
        if let Some(copy) = self.location() {
            for file in outcome.frames.iter_mut().filter_map(|frame| frame.file.as_mut()) {
                *file = copy.file_in_checkout(file);
            }
        }
        Ok(())
    }
}

/// The outcome in which `test` fails, since `built` has these `errors`.
pub(super) fn unbuilt(test: &TestId, errors: String, built: &Built) -> Outcome {
    Outcome {
        accesses: accesses::of_compiler(test, &errors, &built.missing, &built.location),
        messages: [(test.clone(), errors)].into(),
        is_unbuilt: true,
        ..Outcome::of([(test.clone(), TestResult::Failed)])
    }
}

/// How a process ended, and the end of what it wrote to stderr.
fn last_words(ended: &Ended) -> String {
    let how = match ended.status {
        _ if ended.killed_at.is_some() => "it missed its deadline".to_owned(),
        Status::Exited(code) => format!("it exited with {code}"),
        Status::Signalled(signal) => format!("signal {signal} ended it"),
    };
    let lines: Vec<_> = ended.stderr.lines().filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(LAST_LINES)..]
        .iter()
        .fold(how, |text, line| text + "\n  " + line)
}
