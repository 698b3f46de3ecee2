//! The command over a suite that uses testenv.

use tidytest_tests::{Project, Run};

#[test]
fn a_leak_in_a_test_with_its_own_home_is_named() {
    let source = "#![cfg(test)]\n#[test] fn idle() {}\n#[testenv::test]\nfn leaks() {\n\
        std::fs::write(\"stray\", \"\").unwrap();\n\
        std::fs::write(std::env::home_dir().unwrap().join(\".rc\"), \"\").unwrap();\n}";
    let project = Project::using(&["testenv"], source);
    project.tidytest("--lib").run_to_end().exits(1).says("src/lib.rs:5");
    assert_eq!(project.findings(), ["tree added stray by leaks"]);
}

#[test]
fn a_credential_is_cleared_and_named_unless_it_is_kept() {
    let project =
        Project::new(r#"#[test] fn t() { std::env::var("AWS_SECRET_ACCESS_KEY").unwrap(); }"#);
    let run = |project: &Project| {
        project.tidytest("--lib").env("AWS_SECRET_ACCESS_KEY", "decoy").run_to_end()
    };
    run(&project).exits(101).says("AWS_SECRET_ACCESS_KEY").says("keep-env").omits("decoy");
    let project = project.with_toml("[package.metadata.tidytest]\nkeep-env = ['AWS_*']");
    run(&project).exits(0).omits("credentials");
}

#[test]
fn a_race_is_found_under_layers() {
    let project = crate::races::project(crate::races::RACE);
    let source = project.read("src/lib.rs") + "#[cfg(test)] testenv::main!();";
    let project = Project::using(&["testenv"], &source);
    let ran = crate::races::races(&project, "").exits(1);
    assert_eq!(crate::races::proved(&project), ["race [fires,resets]"], "{ran}");
}
