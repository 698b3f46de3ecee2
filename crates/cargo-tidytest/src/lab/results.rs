//! Says what became of each test of one process. It does no I/O.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::outcome::TestResult;
use crate::evidence::LaunchRecord;
use crate::libtest::Transcript;

/// What is known of a process that ran tests.
#[derive(Default)]
pub(super) struct Ending<'e> {
    /// The tests that it was asked to run by name.
    pub(super) asked: Vec<&'e str>,
    pub(super) transcript: Transcript,
    pub(super) has_passed: bool,
    /// Whether its harness may be another than libtest, which need not print a word.
    pub(super) may_be_silent: bool,
    /// Whether it was killed, for a deadlock or at its deadline.
    pub(super) was_killed: bool,
    /// The tests that the tracer saw start.
    pub(super) started: Vec<&'e str>,
    /// The test that took the last step of a schedule.
    pub(super) last: Option<&'e str>,
    /// The tests in a deadlock.
    pub(super) deadlocked: Vec<&'e str>,
}

/// The result of each test that has one, and under `None` that of the binary as a whole.
pub(super) fn of(ending: &Ending<'_>) -> BTreeMap<Option<String>, TestResult> {
    let Transcript { passed, failed, ignored, running, announced, summed_up } = &ending.transcript;
    let mut results = BTreeMap::new();
    // The summary counts the tests whose lines are lost among other output.
    let known = if ending.asked.is_empty() { &ending.started } else { &ending.asked };
    if summed_up.is_some_and(|count| count + failed.len() == known.len()) {
        results.extend(known.iter().map(|&name| (Some(name.to_owned()), TestResult::Passed)));
    }
    for (names, result) in
        [(ignored, TestResult::NotRun), (passed, TestResult::Passed), (failed, TestResult::Failed)]
    {
        results.extend(names.iter().map(|name| (Some(name.clone()), result)));
    }

    let has_finished = summed_up.is_some() || announced.is_none() && ending.may_be_silent;
    let mut under_way: Vec<_> = ending.started.iter().copied().chain(running.as_deref()).collect();
    under_way.sort_unstable();
    under_way.dedup();
    under_way.retain(|&name| summed_up.is_none() && !results.contains_key(&Some(name.to_owned())));
    if !ending.deadlocked.is_empty() {
        under_way.retain(|name| ending.deadlocked.contains(name));
    } else if !ending.was_killed
        && let Some(last) = ending.last.or(running.as_deref())
    {
        under_way.retain(|name| *name == last);
    }
    let is_blamed = under_way.len() == 1 || ending.was_killed && !under_way.is_empty();
    let abnormal = if ending.was_killed { TestResult::Hung } else { TestResult::Aborted };
    if is_blamed {
        results.extend(under_way.iter().map(|&name| (Some(name.to_owned()), abnormal)));
    }

    let whole = if is_blamed {
        TestResult::NotRun
    } else if ending.was_killed || !has_finished {
        abnormal
    } else if ending.has_passed || !failed.is_empty() {
        TestResult::Passed
    } else {
        TestResult::Failed
    };
    results.insert(None, whole);
    results
}

/// The same for nextest, which gives each test a launch of its own, or several if it retries.
pub(super) fn of_launches(
    launches: &[LaunchRecord],
    killed_at: Option<SystemTime>,
) -> BTreeMap<Option<String>, TestResult> {
    let mut results = BTreeMap::new();
    for launch in launches.iter().filter(|launch| launch.runs_tests && launch.test.is_some()) {
        let result = match killed_at {
            _ if launch.passed => TestResult::Passed,
            Some(time) if launch.ended >= time => TestResult::Hung,
            _ => TestResult::Failed,
        };
        results.insert(launch.test.clone(), result);
    }
    let whole = if results.is_empty() { TestResult::Aborted } else { TestResult::Passed };
    results.insert(None, whole);
    results
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::libtest;

    #[test]
    fn only_a_test_that_was_seen_to_pass_has_passed() {
        const OK: &str = "test result: ok. 2 passed; 0 failed";
        let both = || Ending { asked: vec!["a", "b"], ..Ending::default() };
        let started = || Ending { started: vec!["a", "b"], ..both() };
        let passed = || Ending { has_passed: true, ..both() };
        for (output, ending, expected) in [
            (
                &*format!("running 2 tests|test a ... ok|noisetest b ... ok|{OK}"),
                passed(),
                "Passed a:Passed b:Passed",
            ),
            (
                "running 1 test|test a ... ok|test result: ok. 1 passed; 0",
                passed(),
                "Passed a:Passed",
            ),
            (
                "running 2 tests|test a ... ignored|test b ... ok|test result: ok. 1 passed; 0",
                passed(),
                "Passed a:NotRun b:Passed",
            ),
            (
                "running 2 tests|test a ... ok|failures:|    b||test result: FAILED. 1 passed; 1",
                both(),
                "Passed a:Passed b:Failed",
            ),
            (
                &*format!("running 2 tests|test a ... ok|tenoisest b ... ok|{OK}"),
                Ending { started: vec!["a", "b"], has_passed: true, ..Ending::default() },
                "Passed a:Passed b:Passed",
            ),
            // The binary dies before its tests, or exits with 0 there, or fails after them.
            ("", both(), "Aborted"),
            ("", passed(), "Aborted"),
            (&format!("running 2 tests|{OK}"), both(), "Failed a:Passed b:Passed"),
            // A test ends the process, even with 0.
            ("running 2 tests|test a ... ", passed(), "NotRun a:Aborted"),
            ("running 2 tests|test a ... ok|", started(), "NotRun a:Passed b:Aborted"),
            ("running 2 tests|", Ending { last: Some("a"), ..started() }, "NotRun a:Aborted"),
            ("running 2 tests|", started(), "Aborted"),
            ("running 2 tests|", Ending { was_killed: true, ..started() }, "NotRun a:Hung b:Hung"),
            (
                "running 2 tests|",
                Ending { was_killed: true, deadlocked: vec!["b"], ..started() },
                "NotRun b:Hung",
            ),
            ("running 2 tests|", Ending { was_killed: true, ..both() }, "Hung"),
            // Another harness.
            (
                "all good",
                Ending { has_passed: true, may_be_silent: true, ..Ending::default() },
                "Passed",
            ),
            ("no good", Ending { may_be_silent: true, ..Ending::default() }, "Failed"),
        ] {
            let transcript = libtest::read(&output.replace('|', "\n"), libtest::Printer::Binary);
            let describe = |(name, result): (Option<String>, TestResult)| {
                format!("{}{result:?}", name.map_or_else(String::new, |name| name + ":"))
            };
            let results: Vec<_> =
                of(&Ending { transcript, ..ending }).into_iter().map(describe).collect();
            assert_eq!(results.join(" "), expected, "{output}");
        }
    }
}
