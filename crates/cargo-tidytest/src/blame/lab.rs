//! Runs one rerun at a time, in a copy of the tree and a new arena, and sees what it leaves.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use testmain::Status;
use testmain::internal::{Scratch, interrupted};
use treeguard::internal::{Listing, printable, sift};
use treeguard::{Finding, Place, Report};

use super::Case;
use super::unit::Job;
use crate::arena::Arena;
use crate::plan::Quietly;
use crate::stage::{Stage, damaged_files};

/// What one rerun may take beyond the whole run's time, twice. A test may wait for another.
const HANG_MARGIN: Duration = Duration::from_secs(15);

/// Why the reruns ended early.
pub(super) enum Stop {
    OutOfTime,
    Interrupted,
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Lab<'r> {
    case: &'r Case<'r>,
    stage: Stage,
    /// The changes that the stage has been told to overlook.
    overlooked: Vec<PathBuf>,
    last_changes: Vec<PathBuf>,
    /// The real tree, which a compiled-in path still reaches. Only tree findings need it.
    real: Option<Listing>,

    output: Scratch,
    started: Instant,
    progress: ProgressBar,
}

/// What one rerun did.
#[derive(Default)]
pub(super) struct Trial {
    pub(super) passed: bool,
    /// In the copy, the temp folder, the home and the process table.
    pub(super) findings: Vec<Finding>,
    /// In the real tree, where the user may be at work too.
    pub(super) real_findings: Vec<Finding>,
}

impl<'r> Lab<'r> {
    pub(super) fn new(case: &'r Case<'r>, report: &Report) -> Result<Self, Stop> {
        let started = Instant::now();
        let progress = ProgressBar::new_spinner().with_message("copying the tree");
        progress.enable_steady_tick(Duration::from_millis(120));
        let stage = Stage::new(case.before, &[], &damaged_files(report), || {
            check_time(started, case).is_ok()
        });
        let stage = check_time(started, case)
            .and_then(|()| Ok(stage?))
            .inspect_err(|_| progress.finish_and_clear())?;
        let watches_tree = report.findings.iter().any(|finding| finding.place == Place::Tree);
        Ok(Self {
            case,
            stage,
            overlooked: Vec::new(),
            last_changes: Vec::new(),
            real: watches_tree.then(|| case.before.retake().settled()),

            output: Scratch::new()?,
            started,
            progress,
        })
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn show(&self, text: &str) {
        self.progress.set_message(printable(text));
    }

    /// Runs `job` on the tree as it was before the tests.
    pub(super) fn run(&mut self, job: Job<'_>) -> Result<Trial, Stop> {
        self.stage.reset(&std::mem::take(&mut self.overlooked))?;
        self.trial(job)
    }

    /// Runs `job` on what the last rerun left, as the user's own next run would.
    pub(super) fn run_on_strays(&mut self, job: Job<'_>) -> Result<Trial, Stop> {
        self.overlooked.append(&mut self.last_changes);
        self.stage.look_afresh();
        self.trial(job)
    }

    /// What changes in the real tree while nothing runs.
    pub(super) fn idle(&mut self, time: Duration) -> Result<Vec<Finding>, Stop> {
        let until = Instant::now() + time;
        while Instant::now() < until {
            check_time(self.started, self.case)?;
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(self.real_changes())
    }

    /// What the last rerun printed.
    pub(super) fn stdout(&self) -> Result<String, Stop> {
        Ok(String::from_utf8_lossy(&fs_err::read(self.stdout_file())?).into_owned())
    }

    pub(super) fn first_new_part<'p>(&self, path: &'p Path) -> &'p Path {
        self.stage.first_new_part(path)
    }

    fn trial(&mut self, job: Job<'_>) -> Result<Trial, Stop> {
        check_time(self.started, self.case)?;
        let hangs_at = Instant::now() + self.case.test_time * 2 + HANG_MARGIN;
        let stdout = self.stdout_file();
        let quietly =
            Quietly { stdout: &stdout, deadline: hangs_at.min(self.started + self.case.budget) };
        let arena =
            Arena::new(self.case.settings, Some(self.stage.relocation()))?.sparing_nothing();
        let status = match job {
            Job::Direct(launch) => arena.run(&launch, Some(&quietly))?,
            Job::Cargo(command, cargo) => {
                arena.run_cargo(command, &cargo.targets, None, Some(&quietly))?
            }
        };
        check_time(self.started, self.case)?;

        let real_findings = self.real_changes();
        let mut report = self.stage.changes(status.passed());
        self.last_changes = report.findings.iter().map(|finding| finding.path.clone()).collect();
        // A test that was cut off leaves what it would have removed.
        if Instant::now() >= hangs_at {
            return Ok(Trial::default());
        }
        arena.finish(&mut report, self.stage.root())?;
        let (copy, real) = (self.stage.root().display().to_string(), self.case.before.root());
        for finding in report.findings.iter_mut().filter(|finding| finding.place == Place::Process)
        {
            finding.path =
                finding.path.to_string_lossy().replace(&copy, &real.to_string_lossy()).into();
        }
        sift(&mut report, &self.case.settings.allowances, real);
        Ok(Trial { passed: status == Status::PASSED, findings: report.findings, real_findings })
    }

    fn real_changes(&mut self) -> Vec<Finding> {
        let Some(before) = &mut self.real else { return Vec::new() };
        let now = before.retake().settled();
        std::mem::replace(before, now).compare(before).findings
    }

    fn stdout_file(&self) -> PathBuf {
        self.output.path().join("stdout")
    }
}

impl Drop for Lab<'_> {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}

fn check_time(started: Instant, case: &Case<'_>) -> Result<(), Stop> {
    match interrupted() {
        Some(_) => Err(Stop::Interrupted),
        None if started.elapsed() >= case.budget => Err(Stop::OutOfTime),
        None => Ok(()),
    }
}
