//! A target runner that the user already has.

use std::process::Command;

use tidytest_tests::{Project, Run, tool};

use crate::PRELUDE;

const CHECK: &str = r#"assert_eq!(std::env::var("WRAPPED").unwrap(), "yes"); std::fs::write("stray", "").unwrap();"#;

fn project() -> Project {
    Project::new(&format!(
        "//! ```\n//! {CHECK}\n//! ```\n{PRELUDE}#[test] fn unit() {{ {CHECK} }}"
    ))
}

fn host() -> String {
    Command::new("rustc")
        .args(["--print", "host-tuple"])
        .run_to_end()
        .exits(0)
        .stdout
        .trim()
        .to_owned()
}

/// Under a runner the tests are not traced, so only the last writer's binary is known.
fn assert_both_ran(project: &Project, command: &mut Command) {
    let ran = command.run_to_end().exits(1).says("ran untraced: it has a target runner");
    assert_eq!(ran.stdout.matches("ok. 1 passed").count(), 2, "{ran}");
    assert_eq!(project.report().origins(), ["stray: app::doc/app - -:- -"]);
}

#[test]
fn a_runner_that_cargo_finds_through_an_include_or_through_rustflags_still_runs() {
    let runner = "runner = ['env', 'WRAPPED=yes']";
    let included = project().file(".cargo/config.toml", "include = ['more/extra.toml']");
    let included =
        included.file(".cargo/more/extra.toml", &format!("[target.{}]\n{runner}", host()));
    let by_flags = format!(
        "[target.'cfg(unix)']\nrustflags = ['--cfg', 'wrapped']\n[target.'cfg(wrapped)']\n{runner}"
    );
    for project in [included, project().file(".cargo/config.toml", &by_flags)] {
        assert_both_ran(&project, &mut project.tidytest(""));
    }
}

#[test]
fn a_runner_from_a_config_file_still_runs() {
    for key in [host(), "'cfg(unix)'".to_owned()] {
        let project = project().file(
            ".cargo/config.toml",
            &format!("[target.{key}]\nrunner = ['env', 'WRAPPED=yes']"),
        );
        assert_both_ran(&project, &mut project.tidytest(""));
    }
}

#[test]
fn a_runner_from_the_environment_still_runs_with_an_explicit_target() {
    let (project, host) = (project(), host());
    let variable = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace('-', "_"));
    assert_both_ran(
        &project,
        project.tidytest(&format!("--target {host}")).env(variable, "env WRAPPED=yes"),
    );
}

#[test]
fn a_runner_from_the_command_line_still_runs() {
    for key in [host(), "'cfg(unix)'".to_owned()] {
        let (project, setting) = (project(), format!("target.{key}.runner='env WRAPPED=yes'"));
        assert_both_ran(&project, project.tidytest("--config").arg(setting));
    }
}

#[test]
#[ignore = "needs nextest"]
fn under_nextest_a_cfg_runner_from_the_command_line_runs_inside_the_guards() {
    let setting = "target.'cfg(unix)'.runner='env WRAPPED=yes'";
    let project = project().file("extra.toml", setting);
    let run = |argument| project.tidytest("nextest run --config").arg(argument).run_to_end();
    run("extra.toml").exits(2).says("cannot be combined with the guards").omits("passed");
    run(setting).exits(1).says("1 passed").says("ran untraced: it has a target runner");
}

#[test]
fn a_runner_that_would_displace_the_guards_is_refused() {
    let project = project().file("extra.toml", &format!("target.{}.runner = 'env'", host()));
    project
        .tidytest("--config extra.toml")
        .run_to_end()
        .exits(2)
        .says("cannot be combined with the guards");
}

#[test]
fn it_works_when_installed_under_a_path_with_a_space() {
    let project = project();
    let installed = project.outside("my tidytest");
    Command::new("cp").arg(tool()).arg(&installed).run_to_end().exits(0);
    let mut command = project.enter(Command::new(installed));
    command.args(["--report-json", "../report.json"]).env("WRAPPED", "yes").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added stray by src/lib.rs - (line 1), unit"]);
}
