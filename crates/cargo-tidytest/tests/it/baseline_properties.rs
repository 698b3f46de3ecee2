//! The baseline after a random leaky suite. `TIDYTEST_SEQUENCES` sets how many suites are tried.

use proptest::prelude::*;
use proptest::sample::select;
use tidytest_tests::{Project, Run};

use crate::PRELUDE;
use crate::operations::config;

/// The test runs a script from outside the project, so one build serves every suite.
const TEST: &str = r#"#[test] fn t() { Command::new("sh").arg("../script").status().unwrap(); }
    // The words of the fixed names: a b c d e new data out csv"#;
const DIRS: &[&str] = &[".", "data", "data/new", "new", "$TMPDIR", "$HOME"];
/// `$$` and `$(date +%N)` differ on each run.
const NAMES: &[&str] =
    &["a", "b", "c", "d", "e", "out-$$.csv", "$(date +%N)", "$(seq 25 | tr 0-9 a-j)"];
/// Tracked files, with names that the leaks' patterns would cover.
const TRACKED: &[&str] = &["README.md", "out-1.csv", "data/out-2.csv", "data/17"];
const UNTRACKED: &[&str] = &[".env", "out-3.csv", "data/out-4.csv", "data/18"];

fn leak() -> impl Strategy<Value = String> {
    (select(DIRS), select(NAMES)).prop_map(|(dir, names)| {
        format!("mkdir -p {dir}; for name in {names}; do date +%N >{dir}/$name; done")
    })
}

/// Any change to a tracked file, or a kind of change that no leak is.
fn harm() -> impl Strategy<Value = String> {
    let to_tracked =
        (select(&["rm ", "echo junk >", "echo junk >>", "chmod 700 "][..]), select(TRACKED));
    let to_untracked = (Just("rm "), select(UNTRACKED));
    prop_oneof![to_tracked, to_untracked].prop_map(|(verb, path)| format!("{verb}{path}"))
}

#[test]
fn a_blessed_suite_stays_green_until_it_does_another_kind_of_harm() {
    let project =
        TRACKED.iter().fold(Project::new(&format!("{PRELUDE}{TEST}")), |project, path| {
            project.file(path, "ours")
        });
    let project = project.file(".gitignore", "target\nCargo.lock").committed();
    let suites = (
        prop::collection::vec(leak(), 1..8),
        harm(),
        any::<bool>(),
        select(&["", "--no-trace"][..]),
    );
    let result = proptest::test_runner::TestRunner::new(config(12)).run(
        &suites,
        |(leaks, harm, runs_plain, options)| {
            project.shell(&format!(
                "git checkout -q .; git clean -fdq; rm -rf .git/tidytest; touch {}",
                UNTRACKED.join(" ")
            ));
            let run = |script: &str, more: &str| {
                tidytest_tests::write(project.outside("script"), script);
                project.tidytest(&format!("--lib {options} {more}")).run_to_end()
            };
            let leaks = leaks.join("\n");
            run(&leaks, "--bless").exits(0);
            if runs_plain {
                project.shell("sh ../script");
            }
            let (same, worse) = (run(&leaks, ""), run(&format!("{leaks}\n{harm}"), ""));
            let baseline = project.read("tidytest-baseline.toml");
            prop_assert!(same.status.success(), "{same}\n{baseline}");
            prop_assert!(
                worse.status.code() == Some(1) && project.findings().len() == 1,
                "{worse}\n{baseline}"
            );
            Ok(())
        },
    );
    result.unwrap();
}
