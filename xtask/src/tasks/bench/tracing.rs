//! What tracing costs: beside `cargo test`, and beside strace.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::guards::package;
use super::measure::{Row, Side, peak_memory, race};
use crate::shell::{built, cargo, root, write};

const PRELUDE: &str = "#![allow(unused)]\nuse std::{env, fs, process::*};\n";
const STRACE: [&str; 6] = ["-f", "--seccomp-bpf", "-e", "trace=%file", "-o", "/dev/null"];

pub(super) fn run() -> Result<()> {
    let tool = built(cargo(root(), "build --quiet --locked --release --package cargo-tidytest"))?;
    let tests: String = (0..2000).map(|n| format!("#[test] fn t{n}() {{}}\n")).collect();
    let children =
        r#"#[test] fn t() { for _ in 0..300 { Command::new("true").status().unwrap(); } }"#;
    let files = r#"#[test] fn t() { for n in 0..10_000 {
        let file = env::temp_dir().join(n.to_string());
        fs::write(&file, "x").unwrap();
        fs::remove_file(file).unwrap();
    } }"#;
    for (work, source) in [
        ("2,000 empty tests", &*tests),
        ("300 child processes", children),
        ("10,000 files made and removed", files),
    ] {
        beside_strace(&tool, work, source)?;
    }
    red_run(&tool)?;
    growth(&tool)
}

/// Tracing adds what a traced run takes over an untraced one.
fn beside_strace(tool: &Path, work: &str, source: &str) -> Result<()> {
    let dir = package("traced", &[])?;
    write(&dir.join("src/lib.rs"), format!("{PRELUDE}{source}"))?;
    let binary = built(cargo(&dir, "test --quiet --no-run --lib"))?;
    let temp = tempfile::tempdir()?;
    let side = |program: &Path, args: &[&str]| {
        let mut command = Command::new(program);
        command.args(args).arg(&binary).current_dir(&dir).env("TMPDIR", temp.path());
        // Cargo set it for this program. Each child would search it, and strace stop at each try.
        command.env_remove("LD_LIBRARY_PATH");
        Side::passing([command])
    };
    let sides = [
        side(tool, &["exec"]),
        side(tool, &["--no-trace", "exec"]),
        side("strace".as_ref(), &STRACE),
        side("env".as_ref(), &[]),
    ];
    let [traced, untraced, straced, bare] = race(9, sides)?;
    let work = format!("what tracing adds to {work}, which take {:.0} ms", bare * 1e3);
    Row { work: &work, peer: "what strace adds", target: Some(0.5) }
        .seconds([(traced - untraced).max(0.0), straced - bare]);
    Ok(())
}

/// Each test also does 5 ms of other work.
fn red_run(tool: &Path) -> Result<()> {
    let dir = package("red", &[])?;
    let leak = r#"fn leak(test: u32) {
        std::thread::sleep(std::time::Duration::from_millis(5));
        fs::create_dir_all(format!("out/{test}")).unwrap();
        for n in 0..4 { fs::write(format!("out/{test}/{n}"), "x").unwrap() }
    }"#;
    let tests: String = (0..150)
        .map(|n| format!("#[test] fn a_test_with_a_long_name_{n}() {{ leak({n}) }}\n"))
        .collect();
    write(&dir.join("src/lib.rs"), format!("{PRELUDE}{leak}\n{tests}"))?;
    let clean = || {
        let mut remove = Command::new("rm");
        remove.args(["-rf", "out"]).current_dir(&dir);
        remove
    };
    for (work, before) in [
        ("a red run that leaks 600 files from 150 tests", Some(clean)),
        ("the same, with the last run's files still there", None),
    ] {
        let mut tidytest = Command::new(tool);
        tidytest.current_dir(&dir);
        let sides = [Side::exiting(1, tidytest), Side::passing([cargo(&dir, "test")])];
        let pair = race(11, sides.map(|side| side.after(before.map(|clean| clean()))))?;
        Row { work, peer: "`cargo test`", target: Some(1.5) }.seconds(pair);
    }
    Ok(())
}

fn growth(tool: &Path) -> Result<()> {
    let dir = package("growth", &[])?;
    let test = r#"#[test] fn leaks() { for n in 0u32..env::var("LEAKS").unwrap().parse().unwrap() {
        let name = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), n);
        fs::write(env::temp_dir().join(format!("{name:x}")), "").unwrap();
    } }"#;
    write(&dir.join("src/lib.rs"), format!("{PRELUDE}{test}"))?;
    let run = |leaks: &str| {
        let mut command = Command::new(tool);
        command
            .args(["--lib", "--report-json", "target/report.json"])
            .env("LEAKS", leaks)
            .current_dir(&dir);
        command
    };
    let pair = race(5, [Side::exiting(1, run("20000")), Side::exiting(1, run("2000"))])?;
    Row { work: "20,000 randomly named leaks", peer: "2,000", target: Some(10.0) }.seconds(pair);
    Row { work: "their peak memory", peer: "2,000", target: Some(10.0) }
        .kibibytes([peak_memory(&run("20000"))?, peak_memory(&run("2000"))?]);
    Ok(())
}
