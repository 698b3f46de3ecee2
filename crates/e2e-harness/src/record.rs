//! This process's shard: its run line first, and each call once its test has a verdict.

use std::collections::HashSet;
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::SystemTime;

use e2ecalls::{Call, Line, Purpose, Run, Skip, TestStatus, Writer, mask_text, run_id};
use helper_loc::{T, Verdict};

use crate::Suite;

/// libtest's flags that take a value, other than `--skip`.
const VALUE_FLAGS: [&str; 6] =
    ["--test-threads", "--format", "--color", "--logfile", "--shuffle-seed", "-Z"];

static RECORD: OnceLock<Result<Record, String>> = OnceLock::new();

pub(crate) struct Record {
    pub(crate) writer: Writer,
    pub(crate) suite: Suite,
    /// The tests that made a call.
    callers: Mutex<HashSet<String>>,
}

impl Record {
    /// The record, which the first caller starts.
    pub(crate) fn of(suite: &Suite) -> Result<&'static Self, String> {
        let record = RECORD.get_or_init(|| Self::start(suite)).as_ref()?;
        if record.suite.0 != suite.0 {
            return Err(format!(
                "the tests of one binary must share one `Suite`, but an earlier one had {:?}",
                record.suite
            ));
        }
        Ok(record)
    }

    /// The same, under any suite.
    pub(crate) fn current() -> Result<&'static Self, String> {
        Ok(RECORD.get_or_init(|| Self::start(&Suite::new())).as_ref()?)
    }

    fn start(suite: &Suite) -> Result<Self, String> {
        let writer = Writer::from_env().map_err(|error| error.to_string())?;
        if writer.is_on() {
            writer
                .write(&Line::Run(describe(suite)))
                .map_err(|error| format!("cannot start the record: {error}"))?;
        }
        Ok(Self { writer, suite: suite.clone(), callers: Mutex::default() })
    }

    /// A line that is lost would make the audit lie, so that fails the run.
    pub(crate) fn write(&self, t: &T, line: &Line) {
        self.writer.write_or_report(line, |error: &e2ecalls::Error| {
            t.error(format_args!("cannot record: {error}"))
        });
    }

    /// Notes a test that did not pass. Without a line, an earlier run's pass could hide a failure.
    pub(crate) fn end(&self, t: &T, verdict: &Verdict) {
        let test = mask_text(t.name()).into_owned();
        match verdict {
            Verdict::Passed => {}
            Verdict::Skipped(reason) => self.skip(t, reason),
            _ if self.callers.lock().expect("no panic").contains(&test) => {}
            _ => {
                let (purpose, test_status) = (Purpose::Raw, TestStatus::Failed);
                self.write(t, &Line::Call(Call { test, purpose, test_status, ..Call::default() }));
            }
        }
    }

    fn skip(&self, t: &T, reason: &str) {
        let [test, reason] = [t.name(), reason].map(|text| mask_text(text).into_owned());
        self.write(t, &Line::Skip(Skip { test, reason }));
    }

    /// Keeps `call` until the test ends. A test that is killed writes none.
    pub(crate) fn hold(&'static self, t: &T, session: &e2ecalls::Session, call: Call) {
        if !self.writer.is_on() {
            return;
        }
        let t = t.clone();
        let top = t.ancestors().last().unwrap_or(&t).clone();
        let e2ecalls::Session { label, surface, mode, capabilities, credential, .. } =
            session.clone();
        let (test, requirement) =
            (mask_text(top.name()).into_owned(), self.suite.0.requirement.clone());
        self.callers.lock().expect("no panic").insert(test.clone());
        let call = Call {
            test,
            session: label,
            surface,
            mode,
            capabilities,
            credential,
            requirement,
            ..call
        };
        top.on_end(move |own| {
            // The outermost test that did not pass decides, so a skipped subtest earns no credit.
            let verdict = t
                .ancestors()
                .map(T::verdict)
                .filter(|verdict| *verdict != Some(Verdict::Passed))
                .last();
            let test_status = match verdict {
                None => TestStatus::Passed,
                Some(Some(Verdict::Skipped(reason))) => {
                    if *own == Verdict::Passed {
                        self.skip(&t, &reason);
                    }
                    TestStatus::Skipped
                }
                Some(_) => TestStatus::Failed,
            };
            self.write(&t, &Line::Call(Call { test_status, ..call }));
        });
    }
}

fn describe(suite: &Suite) -> Run {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let executable = std::env::current_exe().unwrap_or_default();
    let binary = executable.file_stem().unwrap_or_default().to_string_lossy();
    let binary = binary.rsplit_once('-').map_or(&*binary, |(name, _hash)| name);
    // Two binaries of a package may each have a test of the same name.
    let package = variable("CARGO_PKG_NAME")
        .map_or_else(|| binary.to_owned(), |package| format!("{package}::{binary}"));
    let nextest_run = variable("NEXTEST_RUN_ID");
    Run {
        run_id: match variable(run_id::VARIABLE) {
            Some(id) => format!("{id}-{package}"),
            None => run_id::mint(SystemTime::now(), nextest_run.as_deref(), &package),
        },
        commit: variable("E2E_COMMIT").or_else(git_commit).unwrap_or_default(),
        // nextest names one test to each process, and does not tell its own filter.
        filter: if nextest_run.is_some() {
            String::new()
        } else {
            filter(std::env::args_os().skip(1).map(|arg| arg.display().to_string()))
        },
        selection: variable(e2ecalls::SELECTION_VARIABLE).unwrap_or_default(),
        reason: mask_text(&suite.0.reason).into_owned(),
        package,
        ..suite.0.clone()
    }
}

fn git_commit() -> Option<String> {
    let output =
        Command::new("git").args(["rev-parse", "HEAD"]).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The arguments that leave tests out.
fn filter(mut args: impl Iterator<Item = String>) -> String {
    let mut words = Vec::new();
    while let Some(arg) = args.next() {
        if VALUE_FLAGS.contains(&arg.as_str()) {
            args.next();
        } else if !arg.starts_with('-') || arg.starts_with("--skip") || arg == "--ignored" {
            words.push(arg);
        }
    }
    mask_text(&words.join(" ")).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_leaves_tests_out_is_a_filter() {
        let filter = |line: &str| super::filter(line.split(' ').map(String::from));
        assert_eq!(filter("--test-threads 2 --nocapture --include-ignored --format=terse"), "");
        assert_eq!(
            filter("notes --exact --skip slow --color never --ignored"),
            "notes --skip slow --ignored"
        );
    }
}
