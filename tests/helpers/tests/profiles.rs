//! helper-loc's table of shapes, in other profiles and under other runners.

#![cfg(unix)]

use std::path::Path;
use std::process::Command;

use tidytest_tests::{Ran, Run, cargo, workspace};

/// Cargo on the shapes, in a target directory of their own.
fn shapes(subcommand: &str, args: &str) -> Command {
    let mut command = cargo();
    command
        .current_dir(workspace())
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("shapes"));
    command
        .args(subcommand.split(' '))
        .args(["--locked", "-p", "helper-loc", "--test", "shapes"])
        .args(args.split_whitespace());
    command
}

/// Each shape with the line that it wants.
fn wanted() -> Vec<(String, usize)> {
    let source =
        std::fs::read_to_string(workspace().join("crates/helper-loc/tests/shapes/main.rs"))
            .unwrap();
    let lines: Vec<_> = source.lines().collect();
    let starts =
        (1..lines.len()).filter(|&index| ["#[test]", "#[tokio::test]"].contains(&lines[index - 1]));
    let shape = |start: usize| {
        let name = lines[start].split_once("fn ").unwrap().1.split('(').next().unwrap();
        (name.to_owned(), (start..).find(|&index| lines[index].ends_with("// here")).unwrap() + 1)
    };
    starts.map(shape).collect()
}

fn all_pass(ran: Ran) {
    ran.exits(0).prints(&format!("ok. {} passed", wanted().len()));
}

#[test]
#[ignore = "builds the shapes again"]
fn every_shape_is_exact_with_v0_mangling() {
    all_pass(shapes("test", "").env("RUSTFLAGS", "-Csymbol-mangling-version=v0").run_to_end());
}

#[test]
#[ignore = "builds the shapes again, in six profiles"]
fn no_profile_gives_a_wrong_line_as_certain() {
    for (level, debug) in [
        (0, "'line-tables-only'"),
        (0, "0"),
        (1, "2"),
        (3, "2"),
        (3, "'line-tables-only'"),
        (3, "0"),
    ] {
        let profile = if level == 3 { "release" } else { "test" };
        let args = format!(
            "--profile {profile} --config profile.{profile}.opt-level={level} --config profile.{profile}.debug={debug}"
        );
        all_pass(
            shapes("test", &args)
                .env("LENIENT", "1")
                .env("CARGO_PROFILE_RELEASE_LTO", "false")
                .run_to_end(),
        );
    }
}

#[test]
#[ignore = "needs nextest"]
fn nextests_junit_message_has_the_callers_line() {
    let dir = tempfile::tempdir().unwrap();
    let config = dir.path().join("nextest.toml");
    std::fs::write(
        &config,
        format!("[store]\ndir = {:?}\n[profile.default.junit]\npath = 'junit.xml'", dir.path()),
    )
    .unwrap();
    for way in ["T", "panic"] {
        let mut nextest = shapes("nextest run", "--no-fail-fast --config-file");
        nextest
            .arg(&config)
            .env("FAIL_BY", way)
            .env_remove("NEXTEST_PROFILE")
            .run_to_end()
            .exits(100);
        let junit = std::fs::read_to_string(dir.path().join("default/junit.xml")).unwrap();
        for (name, line) in wanted() {
            let case = junit.split_once(&format!("<testcase name=\"{name}\"")).unwrap().1;
            let message = case.split_once("message=\"").unwrap().1.split('"').next().unwrap();
            assert!(
                message.contains(&format!("shapes/main.rs:{line}:")),
                "{name} by {way}: {message}"
            );
        }
    }
}

#[test]
#[ignore = "builds the shapes again"]
fn the_manual_lists_the_shapes_that_track_caller_gets_wrong() {
    let built =
        shapes("rustc", "--message-format=json -- --cfg track_caller").run_to_end().exits(0);
    let messages =
        built.stdout.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let executable = messages
        .filter_map(|message| Some(message["executable"].as_str()?.to_owned()))
        .next_back()
        .unwrap();
    let results = Command::new(executable).run_to_end().stdout;
    let list: String = wanted()
        .iter()
        .filter(|(name, _)| !results.contains(&format!("test {name} ... ok")))
        .map(|(name, _)| format!("- {}\n", name.replace('_', " ")))
        .collect();
    let manual =
        std::fs::read_to_string(workspace().join("docs/helper-loc.md")).unwrap_or_default();
    assert!(manual.contains(&format!(":\n\n{list}\n")), "the list should be:\n{list}");
}
