//! Whole tools, through real cargo runs on small projects.
//!
//! The tests that need more than Rust and git are ignored here, and run by `.ci/run`.

#![cfg(unix)]

mod blame;
mod blame_safety;
mod cargo_test;
mod check_deps;
mod helper_loc;
mod mcp_audit;
mod nextest;
mod runners;
mod settings;

/// Imports for the source of a project.
const PRELUDE: &str =
    "#![allow(unused)]\nuse std::{env, fs, path::*, process::*, thread::sleep, time::*};\n";

/// A library with `tests`, among twenty innocent ones.
fn suite(tests: &str) -> String {
    let innocent = |n| {
        format!(
            "#[test] fn clean_{n}() {{ fs::write(\"t{n}\", \"\").unwrap(); fs::remove_file(\"t{n}\").unwrap(); }}\n"
        )
    };
    format!("{PRELUDE}{tests}\n{}", (0..20).map(innocent).collect::<String>())
}

/// Pastes each rerun command that `ran` printed into a shell, and returns what each then said.
fn paste_reruns(project: &tidytest_tests::Project, ran: &tidytest_tests::Ran) -> Vec<String> {
    use tidytest_tests::Run;
    let commands = ran
        .stderr
        .lines()
        .filter_map(|line| line.split_once("`cargo tidytest ")?.1.strip_suffix('`'));
    let paste = |command| {
        let mut shell = project.enter(std::process::Command::new("sh"));
        shell
            .arg("-c")
            .arg(format!("cargo tidytest --no-blame {command}"))
            .run_to_end()
            .exits(1)
            .stderr
    };
    commands.map(paste).collect()
}
