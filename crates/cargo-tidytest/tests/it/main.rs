//! The command, through real cargo runs on small projects.
//!
//! The tests that need more than Rust and git are ignored here, and run by `.ci/run`.

#![cfg(target_os = "linux")]

mod action;
mod baseline;
mod baseline_properties;
mod cargo_test;
mod clean_up;
mod copies;
mod experiment_properties;
mod experiments;
mod flaky;
mod libraries;
mod lines;
mod lints;
mod manual;
mod naming;
mod nextest;
mod once;
mod operations;
mod outside;
mod package;
mod package_properties;
mod packagers;
mod portable;
mod races;
mod reports;
mod runners;
mod same_results;
mod schedules;
mod screen;
mod settings;
mod store;
mod unchecked;
mod undo;
mod undo_properties;
mod verdict;

use std::process::Command;

use tidytest_tests::{Project, Ran, Run};

/// Imports for the source of a project.
const PRELUDE: &str =
    "#![allow(unused)]\nuse std::{env, fs, path::*, process::*, thread::sleep, time::*};\n";

/// A library with `tests`, which start on its third line, among twenty innocent ones.
fn suite(tests: &str) -> String {
    let innocent = |n| {
        format!(
            "#[test] fn clean_{n}() {{ let f = env::temp_dir().join(\"t{n}\"); fs::write(&f, \"\").unwrap(); fs::remove_file(f).unwrap(); }}\n"
        )
    };
    format!("{PRELUDE}{tests}\n{}", (0..20).map(innocent).collect::<String>())
}

/// Pastes each rerun command that `ran` printed into a shell, and returns what each then said.
fn paste_reruns(project: &Project, ran: &Ran) -> Vec<String> {
    let lines = ran.stderr.lines().filter(|line| !line.starts_with("note:"));
    let commands =
        lines.filter_map(|line| line.split_once("`cargo tidytest ")?.1.strip_suffix('`'));
    let paste = |command| {
        project
            .enter(Command::new("sh"))
            .arg("-c")
            .arg(format!("cargo tidytest {command}"))
            .run_to_end()
            .exits(1)
            .stderr
    };
    commands.map(paste).collect()
}

/// Runs a shell script in the project as root of new user, mount and network namespaces.
fn in_namespaces(project: &Project, script: &str) -> Ran {
    project.enter(Command::new("unshare")).args(["-rmn", "sh", "-ec", script]).run_to_end()
}
