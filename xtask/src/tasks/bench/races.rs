//! What `--races` costs: beside a one-thread `cargo test`, and beside plain reruns.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::guards::package;
use super::measure::{Row, Side, peak_memory, race};
use crate::shell::{built, cargo, root, write};

const RERUNS: usize = 300;
/// The pause keeps plain runs from ever failing, as in many real suites.
const RACE: &str = r#"
static TICKS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
#[test]
fn fires() {
    TICKS.store(10, std::sync::atomic::Ordering::SeqCst);
    assert_eq!(TICKS.load(std::sync::atomic::Ordering::SeqCst), 10);
}
#[test]
fn resets() {
    std::thread::sleep(std::time::Duration::from_millis(5));
    TICKS.store(0, std::sync::atomic::Ordering::SeqCst);
}
"#;

pub(super) fn run() -> Result<()> {
    let tool = built(cargo(root(), "build --quiet --locked --release --package cargo-tidytest"))?;
    let mut sizes = Vec::new();
    for count in [200, 2000] {
        let dir = suite(count, "")?;
        let plain = cargo(&dir, "test --lib -- --test-threads=1");
        let [ours, plain] = race(3, [Side::passing([races(&tool, &dir)]), Side::passing([plain])])?;
        let work = &format!("ten rounds on {count} clean tests");
        let peer = "15 one-thread runs of `cargo test`, and a second";
        Row { work, peer, target: Some(1.0) }.seconds([ours, 15.0 * plain + 1.0]);
        sizes.push([ours, peak_memory(&races(&tool, &dir))?]);
    }
    let growth = Row { work: "the same on 2,000", peer: "200", target: Some(10.0) };
    growth.seconds([sizes[1][0], sizes[0][0]]);
    growth.kibibytes([sizes[1][1], sizes[0][1]]);

    let dir = suite(200, RACE)?;
    let reruns = (0..RERUNS).map(|_| cargo(&dir, "test --lib"));
    let pair = race(1, [Side::exiting(1, races(&tool, &dir)), Side::passing(reruns)])?;
    let peer = &format!("{RERUNS} runs of `cargo test`");
    Row { work: "naming a pair among 200 tests", peer, target: Some(0.5) }.seconds(pair);
    Ok(())
}

/// A built package with so many small tests, and `more`.
fn suite(count: usize, more: &str) -> Result<std::path::PathBuf> {
    let test = |n| {
        format!(
            "#[test]\nfn t{n}() {{\n    let text = {n}.to_string();\n    let back: u32 = text.parse().unwrap();\n    assert_eq!(back, {n});\n}}\n"
        )
    };
    let dir = package("racing", &[])?;
    write(&dir.join("src/lib.rs"), (0..count).map(test).collect::<String>() + more)?;
    built(cargo(&dir, "test --quiet --no-run --lib"))?;
    Ok(dir)
}

fn races(tool: &Path, dir: &Path) -> Command {
    let mut command = Command::new(tool);
    command.args(["--races", "--lib"]).current_dir(dir);
    command
}
