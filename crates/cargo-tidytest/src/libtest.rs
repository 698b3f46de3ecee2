//! Reads what libtest, Rust's own test harness, prints about its tests.

use std::collections::BTreeSet;

/// What libtest adds to a test's name in its line, and not in its list of failures.
const MODES: [&str; 3] = [" - should panic", " - compile fail", " - compile"];
const SUMMARY: &str = "test result: ";

/// The results in one harness's output.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Transcript {
    pub(crate) passed: BTreeSet<String>,
    pub(crate) failed: BTreeSet<String>,
    pub(crate) ignored: BTreeSet<String>,
    /// The test that started last and has no result. Only a run on one thread shows it.
    pub(crate) running: Option<String>,
    /// How many tests the harness set out to run, if it got that far.
    pub(crate) announced: Option<usize>,
    /// How many tests passed by the harness's own summary, if it got that far.
    pub(crate) summed_up: Option<usize>,
}

/// What printed an output.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Printer {
    /// A test binary that exited. Only its last summary counts, since an earlier one is of a test
    /// binary that a test started.
    Binary,
    /// A test binary that a signal ended, so that even the last summary may be another's.
    KilledBinary,
    /// rustdoc, which runs several harnesses in a row.
    Rustdoc,
}

/// Reads `output`, in which a child process or `--nocapture` may have written anywhere.
pub(crate) fn read(output: &str, printer: Printer) -> Transcript {
    let lines: Vec<_> = output.lines().collect();
    let (mut all, mut listed, mut unfinished) = (Transcript::default(), BTreeSet::new(), 0_usize);
    // The tests whose result is lost among other output.
    let mut garbled = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        if let Some(count) = announcement(line) {
            *all.announced.get_or_insert(0) += count;
            unfinished += 1;
        } else if let Some(counts) = line.strip_prefix(SUMMARY) {
            if printer != Printer::Rustdoc {
                (all.summed_up, listed) = (None, BTreeSet::new());
            }
            *all.summed_up.get_or_insert(0) += passed_count(counts).unwrap_or(0);
            listed.extend(failures_before(&lines[..index]));
            // A harness that a test started may have died without a summary, but the first has the last word.
            let is_last =
                printer == Printer::Binary && lines[index + 1..].iter().all(|line| line.is_empty());
            unfinished = if is_last { 0 } else { unfinished.saturating_sub(1) };
        } else if let Some((name, result)) = test_line(line) {
            garbled.extend(all.running.take());
            match result {
                "ok" => all.passed.insert(name),
                "FAILED" => all.failed.insert(name),
                _ if result.starts_with("ignored") => all.ignored.insert(name),
                _ => all.running.replace(name).is_some(),
            };
        } else if matches!(*line, "ok" | "FAILED")
            && let Some(name) = all.running.take()
        {
            if *line == "ok" { &mut all.passed } else { &mut all.failed }.insert(name);
        }
    }
    // The summary is written last and in one piece, so it outranks the lines.
    if all.summed_up.is_some() && unfinished == 0 {
        all.passed.extend(garbled.into_iter().chain(all.running.take()));
        all.passed.retain(|name| !listed.contains(name));
        all.failed = listed;
    } else {
        all.summed_up = None;
    }
    all
}

/// The name of each test that failed in `output`, with what it printed. Of two for one name, the later is fuller.
pub(crate) fn failure_messages(output: &str) -> impl Iterator<Item = (&str, &str)> {
    // Where the output is not captured, as under nextest, only a panic shows whose it is.
    let panics = output.split("thread '").skip(1).filter_map(|section| section.split_once('\''));
    panics.chain(output.split("\n---- ").skip(1).filter_map(|section| {
        let (name, rest) = section.split_once(" stdout ----\n")?;
        Some((name, rest.split("\nfailures:\n").next()?.trim()))
    }))
}

/// Whether `name` is a doctest's, such as `src/lib.rs - f (line 3)`. rustdoc's compiler has a named
/// thread too, which the tracer lists among the tests.
pub(crate) fn is_doctest(name: &str) -> bool {
    name.contains(" - ")
}

/// The count in `running 3 tests`.
fn announcement(line: &str) -> Option<usize> {
    let (count, word) = line.strip_prefix("running ")?.split_once(' ')?;
    if matches!(word, "test" | "tests") { count.parse().ok() } else { None }
}

/// The count in `ok. 3 passed; 0 failed`.
fn passed_count(counts: &str) -> Option<usize> {
    counts.split_once(" passed;")?.0.rsplit(' ').next()?.parse().ok()
}

/// The name in `test name ... ok`, and what follows it.
fn test_line(line: &str) -> Option<(String, &str)> {
    // Output with no final line break comes first on the line.
    let (noise, rest) = line.split_once("test ")?;
    let (name, result) = rest
        .split_once(" ... ")
        .filter(|(_, result)| noise.is_empty() || result.starts_with("ok"))?;
    let name = name.trim_end();
    let name = MODES.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name);
    Some((name.to_owned(), result))
}

/// The names in the list of failures with which `lines` end.
fn failures_before(lines: &[&str]) -> Vec<String> {
    let names = lines.iter().rev().skip(1).map_while(|line| line.strip_prefix("    "));
    let names: Vec<_> = names.map(str::to_owned).collect();
    match lines.iter().nth_back(names.len() + 1) {
        Some(&"failures:") => names,
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The passed, the failed and the running tests, and the summary's count.
    fn brief(output: &str, printer: Printer) -> String {
        let Transcript { passed, failed, running, summed_up, .. } =
            read(&output.replace('|', "\n"), printer);
        format!("{passed:?} {failed:?} {running:?} {summed_up:?}").replace('"', "")
    }

    #[test]
    fn each_test_gets_its_result_whatever_else_is_printed() {
        for (output, expected) in [
            (
                "running 3 tests|test a ... ok|test b - should panic ... FAILED|test c ... ignored, slow||failures:||---- b stdout ----|    noise||failures:|    b||test result: FAILED. 1 passed; 1 failed",
                "{a} {b} None Some(1)",
            ),
            (
                "running 1 test|test a ... noise|    more||test result: ok. 1 passed; 0",
                "{a} {} None Some(1)",
            ),
            (
                "running 1 test|50%test a ... ok||test result: ok. 1 passed; 0",
                "{a} {} None Some(1)",
            ),
            ("running 2 tests|test a ... ok|test b ... ", "{a} {} Some(b) None"),
            ("running 3 tests|test a ... noise|FAILED|test b ... noise|ok|", "{b} {a} None None"),
            ("running 3 tests|test a ... noiseFAILED|test b ... ", "{} {} Some(b) None"),
            ("running 2 tests|test a ... FAILED|", "{} {a} None None"),
            ("|failures:|    a|    b c||test result: ", "{} {a, b c} None Some(0)"),
            // A test starts a harness of its own, which fails, or after which the test aborts.
            (
                "running 1 test|running 1 test|test z ... FAILED|failures:|    z||test result: FAILED. 0 passed; 1|test a ... ok||test result: ok. 1 passed; 0",
                "{a} {} None Some(1)",
            ),
            (
                "running 1 test|running 0 tests||test result: ok. 0 passed; 0|test a ... ",
                "{} {} Some(a) None",
            ),
            ("", "{} {} None None"),
        ] {
            assert_eq!(brief(output, Printer::Binary), expected, "{output}");
        }
    }

    #[test]
    fn the_summary_of_a_tests_own_child_does_not_pass_a_test_that_was_killed() {
        let output =
            "running 1 test|test a ... |running 1 test|test z ... ok||test result: ok. 1 passed; 0";
        assert_eq!(brief(output, Printer::KilledBinary), "{z} {} None None");
    }

    #[test]
    fn rustdoc_has_a_summary_for_each_harness() {
        let output = "running 1 test|test f (line 1) ... FAILED|failures:|    f (line 1)||test result: FAILED. 0 passed; 1|\
            running 1 test|test g (line 2) - compile fail ... ok||test result: ok. 1 passed; 0||all doctests ran";
        assert_eq!(brief(output, Printer::Rustdoc), "{g (line 2)} {f (line 1)} None Some(1)");
    }
}
