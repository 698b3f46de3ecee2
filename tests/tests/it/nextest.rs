use tidytest_tests::{Project, Run, names};

use crate::{PRELUDE, paste_reruns, suite};

const GUARDS: &str =
    "#[cfg(test)] treeguard::main!(allow = [\"*.log\"]);\n#[cfg(test)] testenv::main!();\n";

/// Forty tests whose files live for different times. Under `LEAK`, one leaves its own.
fn busy_suite() -> String {
    let test = |n| format!("#[test] fn t{n}() {{ work({n}) }}\n");
    let work = r#"fn work(n: u64) {
        let file = format!("file-{n}");
        if n == 17 && env::var_os("LEAK").is_some() {
            return drop(fs::File::create_new(file));
        }
        fs::write(&file, "").unwrap();
        sleep(Duration::from_millis(n * 7 % 23));
        fs::remove_file(file).unwrap();
    }"#;
    format!("{PRELUDE}{GUARDS}{work}\n{}", (0..40).map(test).collect::<String>())
}

/// `NEXTEST_ROUNDS=100` gives the long form.
#[test]
#[ignore = "needs nextest"]
fn parallel_tests_raise_no_false_alarm_and_hide_no_leak() {
    let project = Project::using(&["treeguard", "testenv"], &busy_suite());
    let rounds = std::env::var("NEXTEST_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap());
    for args in ["nextest run -j8", "nextest run -j8 --retries 2"] {
        for _ in 0..rounds {
            project.cargo(args).run_to_end().exits(0).omits("FLAKY").omits("the tests left");
            assert_eq!(names(project.temp()), [""; 0]);
            let ran = project.cargo(args).env("LEAK", "1").run_to_end().exits(100);
            let ran =
                ran.says("added     file-17").says("only be the messenger").says("cargo tidytest");
            let suspects = ran.stderr.lines().find(|line| line.contains("running when")).unwrap();
            assert!(suspects.contains(" t17") || suspects.contains(" more"), "{suspects}");
            std::fs::remove_file(project.dir().join("file-17")).unwrap();
        }
    }
}

#[test]
#[ignore = "needs nextest"]
fn packages_inside_each_other_share_one_check() {
    let inner =
        Project::manifest("nested-inner") + &Project::dev_dependencies(&["treeguard", "testenv"]);
    let project = Project::using(&["treeguard", "testenv"], &busy_suite())
        .with_toml("[workspace]\nmembers = ['inner']")
        .file("inner/Cargo.toml", &inner)
        .file("inner/src/lib.rs", &busy_suite());
    for _ in 0..5 {
        project.cargo("nextest run --workspace -j8").run_to_end().exits(0).says("80 passed");
    }
    let ran =
        project.cargo("nextest run --workspace -j8 --no-fail-fast").env("LEAK", "1").run_to_end();
    ran.exits(100).says("file-17");
}

#[test]
#[ignore = "needs nextest"]
fn a_timeout_is_reported_as_one_and_cleaned_up_after() {
    let source =
        format!("{PRELUDE}{GUARDS}#[test] fn hangs() {{ sleep(Duration::from_secs(600)) }}");
    let project = Project::using(&["treeguard", "testenv"], &source).file(
        ".config/nextest.toml",
        "[profile.default]\nslow-timeout = { period = '1s', terminate-after = 1 }",
    );
    for mut command in [project.cargo("nextest run"), project.tidytest("nextest run")] {
        command.run_to_end().exits(100).says("TIMEOUT");
        assert_eq!(names(project.temp()), [""; 0]);
    }
}

#[test]
#[ignore = "needs nextest"]
fn the_tool_compares_once_and_names_the_tests() {
    let tests = r#"
        #[test] fn leaks() { fs::write("stray", "").unwrap() }
        #[test] fn litters() { fs::write(env::temp_dir().join("litter"), "").unwrap() }"#;
    let project = Project::new(&suite(tests))
        .file("src/main.rs", "fn main() {}\n#[test] fn spawns() { std::process::Command::new(\"sleep\").arg(\"600\").spawn().unwrap(); }")
        .file(".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'");
    project
        .tidytest("nextest run -j8 clean")
        .env("CARGO_TARGET_DIR", project.outside("built"))
        .run_to_end()
        .exits(0);
    let ran = project.tidytest("nextest run -j8 --retries 1").run_to_end().exits(1);
    let expected = [
        "tree added stray by leaks",
        "temp added litter by litters",
        "process added sleep 600 by spawns",
    ];
    assert_eq!(project.findings(), expected);
    let pasted = paste_reruns(&project, &ran);
    assert!(
        pasted.len() == 3 && pasted.iter().all(|said| said.contains("1 test run")),
        "{pasted:?}"
    );
}

#[test]
#[ignore = "needs nextest"]
fn the_tool_works_over_binaries_that_use_the_macros() {
    let project = Project::using(&["treeguard", "testenv"], &busy_suite());
    project.tidytest("nextest run -j8").run_to_end().exits(0);
    project.tidytest("nextest run -j8").env("LEAK", "1").run_to_end().exits(1).says("40 passed");
    assert_eq!(project.findings(), ["tree added file-17 by t17"]);
}

#[test]
#[ignore = "needs nextest"]
fn an_ignored_test_in_a_bench_can_be_rerun() {
    let project = Project::new("").file(
        "benches/b.rs",
        r#"#[test] #[ignore] fn leaks() { std::fs::write("stray", "").unwrap() }"#,
    );
    let ran = project.tidytest("nextest run --benches --run-ignored all").run_to_end().exits(1);
    assert!(paste_reruns(&project, &ran)[0].contains("modified  stray"));
}
