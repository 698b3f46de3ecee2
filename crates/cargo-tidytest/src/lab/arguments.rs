//! The arguments that make a harness run a scenario's tests, and print what `libtest` can read.

use std::ffi::OsString;

use testmain::libtest;

use super::binaries::Harness;
use super::outcome::Purpose;
use super::scenario::{Process, Scenario};

/// The options that change the output or write a file, and whether each takes a value.
const OUTPUT_OPTIONS: [(&str, bool); 5] =
    [("-q", false), ("--quiet", false), ("--format", true), ("--color", true), ("--logfile", true)];
/// The options that would undo a forced order.
const ORDER_OPTIONS: [(&str, bool); 3] =
    [("--test-threads", true), ("--shuffle", false), ("--shuffle-seed", true)];

/// The arguments for `scenario`, given those that Cargo `gave` the same program.
pub(super) fn of(
    harness: Harness,
    gave: &[OsString],
    scenario: &Scenario,
    purpose: Purpose,
) -> Vec<OsString> {
    let names: Vec<_> = scenario.tests.iter().filter_map(|test| test.name.as_deref()).collect();
    let mut args = gave.to_vec();
    match harness {
        Harness::Rustdoc => {
            if let Some(at) = args.windows(2).position(|pair| pair == ["--test-args", "--quiet"]) {
                args.drain(at..at + 2);
            }
            args.retain(|arg| arg != "--test-args=--quiet");
            if !names.is_empty() {
                args = without_doctest_filters(args);
            }
            // rustdoc splits a filter at spaces, so only the line's number can be given.
            let lines = names.iter().filter_map(|name| name.rsplit(' ').next());
            args.extend(lines.map(|line| format!("--test-args={line}").into()));
            return args;
        }
        // Another harness may take no name, so it always runs whole.
        Harness::Other | Harness::Nextest => return without(args, &OUTPUT_OPTIONS[..2]),
        Harness::Libtest => args = without(args, &OUTPUT_OPTIONS),
    }
    let mut added = Vec::new();
    let is_at_once =
        scenario.plan().is_some() || scenario.hold().is_some() && !scenario.has(Process::OneThread);
    if is_at_once || scenario.has(Process::OneThread) {
        args = without(args, &ORDER_OPTIONS);
        // A schedule needs every test to start at once, each on a thread of its own. Holds overlap so.
        let threads = if is_at_once { names.len().max(2) } else { 1 };
        added.push(format!("--test-threads={threads}"));
    }
    match purpose {
        Purpose::List => added.push("--list".to_owned()),
        Purpose::ListIgnored => added.extend(["--list", "--ignored"].map(str::to_owned)),
        _ => {}
    }
    if !names.is_empty() {
        args = libtest::Args::parse(args).options().iter().map(OsString::from).collect();
        args.extend(["--exact", "--"].iter().chain(&names).map(OsString::from));
    }
    added.into_iter().map(OsString::from).chain(args).collect()
}

/// rustdoc's arguments, with only the options among those that it passes to its harness.
fn without_doctest_filters(args: Vec<OsString>) -> Vec<OsString> {
    let (mut args, mut own, mut passed) = (args.into_iter(), Vec::new(), String::new());
    while let Some(arg) = args.next() {
        match arg.to_string_lossy().strip_prefix("--test-args") {
            Some("") => passed += &format!(" {}", args.next().unwrap_or_default().display()),
            Some(attached) => passed += &format!(" {}", &attached[1..]),
            None => own.push(arg.clone()),
        }
    }
    // The name of a doctest has a lone dash, which is no option.
    let passed = libtest::Args::parse(passed.split_whitespace().filter(|word| *word != "-"));
    own.extend(passed.options().iter().map(|option| format!("--test-args={option}").into()));
    own
}

fn without(args: Vec<OsString>, options: &[(&str, bool)]) -> Vec<OsString> {
    let (mut args, mut kept) = (args.into_iter(), Vec::new());
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        match options.iter().find(|(name, _)| text.split('=').next() == Some(name)) {
            Some((name, true)) if *name == text => drop(args.next()),
            Some(_) => {}
            None => kept.push(arg),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::super::{Plan, TestId};
    use super::*;

    #[test]
    fn the_users_options_stay_unless_they_hide_a_result_or_undo_the_order() {
        let whole = Scenario::new([TestId::whole("app")], Vec::new());
        let named = whole.only(&["a", "f (line 3)"].map(|name| whole.tests[0].sibling(name)));
        let forced = named.with_plan(&Plan::serial([1, 0]));
        for (harness, gave, scenario, expected) in [
            (
                Harness::Libtest,
                "io --quiet --test-threads 4 --format=json",
                &whole,
                "io --test-threads 4",
            ),
            (
                Harness::Libtest,
                "io --skip x --ignored --logfile log",
                &named,
                "--ignored --exact -- a f (line 3)",
            ),
            (
                Harness::Libtest,
                "--test-threads 1 --shuffle",
                &forced,
                "--test-threads=2 --exact -- a f (line 3)",
            ),
            (Harness::Other, "--format x --quiet", &named, "--format x"),
            (
                Harness::Rustdoc,
                "--test --test-args --quiet --test-args --exact --test-args=io --test-args --ignored",
                &named,
                "--test --test-args=--ignored --test-args=a --test-args=3)",
            ),
        ] {
            let gave: Vec<_> = gave.split(' ').map(OsString::from).collect();
            assert_eq!(of(harness, &gave, scenario, Purpose::Check).join(" ".as_ref()), expected);
        }
    }
}
