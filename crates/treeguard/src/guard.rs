//! The layers.

use std::io::Write;
use std::path::Path;

use testmain::{Env, Status, Suite, Tests};

use crate::allow::Allowlist;
use crate::checks::{Checks, ProcessCheck, TempCheck, TreeCheck};
use crate::error::Error;
use crate::finding::Place;
use crate::report::Report;
use crate::tool_output::ToolOutput;
use crate::{deferred, delegate, nextest};

/// Fails a run that adds, modifies or deletes a file or link under the directory that it runs in.
///
/// Gitignored files count, and so does a directory's mode. An empty directory does not, nor does
/// anything in `.git`, in Cargo's target directory or in a directory that already had a
/// `CACHEDIR.TAG`. Nor does [`ToolOutput`], such as snapshots that were rewritten on request.
pub fn tree<S: Suite>(suite: S) -> Guard<S> {
    Guard { suite, places: &[Place::Tree], globs: Vec::new() }
}

/// Gives a run an empty temp directory, and fails it if any entry is left, even an empty directory.
///
/// The directory is in `TMPDIR`, `TMP` and `TEMP`, and is always removed.
pub fn temp<S: Suite>(suite: S) -> Guard<S> {
    Guard { suite, places: &[Place::Temp], globs: Vec::new() }
}

/// Fails a run that leaves a process alive 100 ms after the test binary ended, and kills it.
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
    /// | `out/*.csv`, `/notes.txt` | that path from the guarded directory |
    /// | `logs/` | the directory and all that it holds |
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
        let root = dunce::simplified(&fs_err::canonicalize(env.dir()?)?).to_owned();
        let allowlist = self.allowlist(&root)?;
        if env.outlives_run() {
            let env = deferred::add(env, self.places, &self.globs);
            return Ok((self.suite.run(env), Report::default()));
        }
        if env.is_whole_binary() && delegate::pass_up(&env, &allowlist)? {
            return Ok((self.suite.run(env), Report::default()));
        }

        let (mut checks, mut shared_check) = (Checks::new(), None);
        if self.places.contains(&Place::Temp) {
            checks.add(TempCheck::start(&mut env)?);
        }
        if self.places.contains(&Place::Process) {
            let allowlist = allowlist.clone();
            checks.add(ProcessCheck::start(&mut env, move |command| {
                allowlist.allows_process(command)
            }));
        }
        if self.places.contains(&Place::Tree) {
            match nextest::Test::current(&env) {
                Some(test) => shared_check = Some(test.join(&root, &env, &allowlist)?),
                None => checks.add(TreeCheck::start(&root, &env, &[])?),
            }
        }

        let status = self.suite.run(env.clone());

        let mut report = checks.finish(status);
        report.resolve_doubts_with_git();
        ToolOutput::new(status.passed()).with_env(&env).remove_from(&mut report);
        allowlist.remove_from(&mut report);
        if let Some(shared_check) = shared_check {
            report.merge(shared_check.leave(&env, status.passed())?);
        }
        Ok((status, report))
    }

    fn allowlist(&self, root: &Path) -> Result<Allowlist, Error> {
        let mut allowlist = Allowlist::new();
        for glob in &self.globs {
            allowlist.add(glob, root)?;
        }
        Ok(allowlist.limited_to(self.places))
    }
}

/// Runs one test of a nextest run inside the guards that lie in its `once` layers.
pub(crate) fn apply_deferred(tests: Tests, env: Env) -> Status {
    let (guards, env) = deferred::take(env);
    let mut suite: Box<dyn FnOnce(Env) -> Status> = Box::new(|env| tests.run(env));
    for (places, globs) in guards.into_iter().rev() {
        suite = Box::new(move |env| Guard { suite, places, globs }.run(env));
    }
    suite(env)
}

impl<S: Suite> Suite for Guard<S> {
    fn run(self, env: Env) -> Status {
        let (status, report) = match self.check(env) {
            Ok(checked) => checked,
            Err(error) => return Status::not_run(error),
        };
        let (status, help) = match report.is_clean() {
            true => (status, ""),
            false => (status.and_fail(), "help: to name the test, run `cargo tidytest`\n"),
        };
        let _ = std::io::stderr().write_all(format!("{report}{help}").as_bytes());
        status
    }
}
