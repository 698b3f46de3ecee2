//! What `--why` and `--flaky` cost: beside the test itself, beside `cargo test`, and beside a stress run.

use anyhow::Result;

use super::measure::{Row, Side, race, usage};
use super::project::{Project, numbered};
use crate::shell::root;

/// Runs the test again and again until it fails, or for a minute.
const STRESS: &str =
    "timeout 60 cargo nextest run --stress-count infinite; case $? in 100|124) ;; *) exit 1;; esac";

pub(super) fn run() -> Result<()> {
    let sleepy = fs_err::read_to_string(root().join("tests/projects/sleepy/src/lib.rs"))?;
    let project = Project::with_tests("sleepy", &sleepy.replace("//!", "//"))?;
    let why = || Side::exiting(1, project.tidytest("--why reconnects --lib"));
    let [ours, plain] = race(3, [why(), Side::passing([project.cargo("test --lib")])])?;
    let work = "`--why` on a test that sleeps 200 ms for its thread";
    Row { work, peer: "15 runs of that test, and 3 s", target: Some(1.0) }
        .seconds([ours, 15.0 * plain + 3.0]);
    let peer = "nextest's stress run, to one failure or a minute";
    let started = std::time::Instant::now();
    anyhow::ensure!(usage(&project.shell(STRESS))?.status == 0, "the stress run needs nextest");
    Row { work: "the same", peer, target: None }.seconds([ours, started.elapsed().as_secs_f64()]);

    let joins = |n| {
        format!(
            "#[test]\nfn t{n}() {{\n    let text = std::thread::spawn(|| {n}.to_string());\n    assert!(!text.join().unwrap().is_empty());\n}}\n"
        )
    };
    let parses =
        |n| format!("#[test]\nfn t{n}() {{\n    assert_eq!(\"{n}\".parse(), Ok({n}));\n}}\n");
    let mut sizes = Vec::new();
    for count in [200, 2000] {
        let tests = numbered(count, |n| if n % 10 == 0 { joins(n) } else { parses(n) });
        let work = format!("`--flaky` on {count} clean tests, a tenth with a thread");
        sizes.push(beside_cargo_test(&work, &tests, 30.0, 2.0)?);
    }
    let growth = Row { work: "the same on 2,000", peer: "200", target: Some(10.0) };
    growth.seconds([sizes[1][0], sizes[0][0]]);
    growth.kibibytes([sizes[1][1], sizes[0][1]]);

    let sleeps = |n| {
        format!(
            "#[test]\nfn t{n}() {{\n    let pause = std::time::Duration::from_millis(200);\n    std::thread::spawn(move || std::thread::sleep(pause)).join().unwrap();\n}}\n"
        )
    };
    beside_cargo_test("`--flaky` on 20 tests that sleep", &numbered(20, sleeps), 10.0, 0.0)
        .map(drop)
}

/// Prints the row for `--flaky` on `tests`, whose target is so many `runs` and `seconds`. It gives
/// the time and the memory.
fn beside_cargo_test(work: &str, tests: &str, runs: f64, seconds: f64) -> Result<[f64; 2]> {
    let project = Project::with_tests("flaky", tests)?;
    let (ours, plain) = (|| project.tidytest("--flaky --lib"), "test --lib -- --test-threads=1");
    let [time, plain] = race(1, [Side::passing([ours()]), Side::passing([project.cargo(plain)])])?;
    let peer = &format!("{runs} one-thread runs of `cargo test`, and {seconds} s");
    Row { work, peer, target: Some(1.0) }.seconds([time, runs * plain + seconds]);
    Ok([time, usage(&ours())?.peak])
}
