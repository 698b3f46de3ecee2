//! The layers.

use std::path::Path;

use testmain::internal::{canonical, not_run, say, supervision};
use testmain::{Env, Status, Suite};

use crate::allow::{Allowance, sift};
use crate::checks::{ProcessCheck, TempCheck, TreeCheck};
use crate::{Error, Place, Report, handover, nextest};

/// Fails a run that adds, modifies or deletes a file or link under the folder that it runs in.
///
/// Gitignored files count. An empty folder does not, nor does anything in `.git`, in Cargo's
/// target folder or in a folder with a `CACHEDIR.TAG`. Nor do coverage profiles, the files that
/// proptest, insta and trybuild write for a failing test, or snapshots rewritten on request.
pub fn tree<S: Suite>(suite: S) -> Guard<S> {
    Guard { suite, places: &[Place::Tree], globs: Vec::new() }
}

/// Gives a run an empty temp folder, and fails it if any entry is left, even an empty folder.
///
/// The folder is in `TMPDIR`, `TMP` and `TEMP`, and is always removed.
pub fn temp<S: Suite>(suite: S) -> Guard<S> {
    Guard { suite, places: &[Place::Temp], globs: Vec::new() }
}

/// Fails a run that leaves a process alive 100 ms after the test binary ended, and ends it.
///
/// An allowed process is left running. A closure of your own must start its commands through
/// [`Suite::run`] for them to be watched.
pub fn processes<S: Suite>(suite: S) -> Guard<S> {
    Guard { suite, places: &[Place::Process], globs: Vec::new() }
}

/// [`tree`], [`temp`] and [`processes`] in one layer, with one report.
pub fn all<S: Suite>(suite: S) -> Guard<S> {
    Guard { suite, places: &[Place::Tree, Place::Temp, Place::Process], globs: Vec::new() }
}

/// A suite under guard. Running it prints any report to stderr, and turns a leaky pass into 1.
#[derive(Debug)]
#[must_use = "a guard does nothing until it runs"]
pub struct Guard<S> {
    suite: S,
    places: &'static [Place],
    globs: Vec<String>,
}

impl<S: Suite> Guard<S> {
    /// Accepts the leftovers that match `glob`. A bad glob stops the run before any test.
    ///
    /// | glob | matches |
    /// | --- | --- |
    /// | `*.log` | that name at any depth |
    /// | `out/*.csv`, `/notes.txt` | that path from the guarded folder |
    /// | `logs/` | the folder and all that it holds |
    /// | `sccache`, `sleep *` | a process, by its program's name or its whole command line |
    /// | `temp:cache-*` | in one place only: `tree:`, `temp:` or `process:` |
    pub fn allow(mut self, glob: impl Into<String>) -> Self {
        self.globs.push(glob.into());
        self
    }

    /// Runs the suite, and returns its own status with the findings. It prints nothing.
    ///
    /// ```
    /// use treeguard::testmain::{Env, Status};
    ///
    /// let leaky = |env: Env| {
    ///     let temp = std::path::PathBuf::from(env.get("TMPDIR").unwrap());
    ///     std::fs::create_dir(temp.join("work")).unwrap();
    ///     Status::PASSED
    /// };
    /// let (status, report) = treeguard::temp(leaky).check(Env::new())?;
    /// assert!(status.passed());
    /// assert_eq!(report.findings[0].path.to_str(), Some("work"));
    /// # Ok::<(), treeguard::Error>(())
    /// ```
    pub fn check(self, mut env: Env) -> Result<(Status, Report), Error> {
        let root = canonical(&env.dir()?)?;
        let allowances = self.allowances(&root)?;
        let whole_binary = supervision(&mut env).whole_binary;
        if whole_binary && handover::stand_down(&env, &allowances)? {
            return Ok((self.suite.run(env), Report::default()));
        }

        let guards = |place| self.places.contains(&place);
        let temp = guards(Place::Temp).then(|| TempCheck::begin(&mut env)).transpose()?;
        let processes = guards(Place::Process).then(|| {
            let allowances = allowances.clone();
            ProcessCheck::begin(&mut env, move |command| {
                allowances.iter().any(|allowance| allowance.spares(command))
            })
        });
        let (mut alone, mut shared) = (None, None);
        if guards(Place::Tree) {
            match nextest::Test::current(&env).filter(|_| whole_binary) {
                Some(test) => shared = Some(test.join(&root, &env, &allowances)?),
                None => alone = Some(TreeCheck::begin(&root, &env, Vec::new())),
            }
        }

        let status = self.suite.run(env.clone());

        let mut report = Report::default();
        processes.into_iter().for_each(|check| report.merge(check.finish()));
        temp.into_iter().for_each(|check| report.merge(check.findings()));
        alone.into_iter().for_each(|check| report.merge(check.finish(&env, status.passed())));
        sift(&mut report, &allowances, &root);
        if let Some(visit) = shared {
            report.merge(visit.leave(&env, status.passed())?);
        }
        Ok((status, report))
    }

    fn allowances(&self, root: &Path) -> Result<Vec<Allowance>, Error> {
        let mut allowances = Vec::new();
        for glob in &self.globs {
            let allowance = Allowance::parse(glob, root)?;
            allowances.extend(self.places.iter().filter_map(|&place| allowance.only_in(place)));
        }
        Ok(allowances)
    }
}

impl<S: Suite> Suite for Guard<S> {
    fn run(self, env: Env) -> Status {
        match self.check(env) {
            Err(error) => not_run(error),
            Ok((status, report)) if report.is_clean() => {
                say(report);
                status
            }
            Ok((status, report)) => {
                say(format_args!("{report}help: to name the test, run `cargo tidytest`\n"));
                status.and_fail()
            }
        }
    }
}
