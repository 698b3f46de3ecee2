//! What `--races` costs: beside a one-thread `cargo test`, and beside plain reruns.

use anyhow::Result;

use super::measure::{Row, Side, race, usage};
use super::project::{Project, numbered};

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
    let mut sizes = Vec::new();
    for count in [200, 2000] {
        let project = suite(count, "")?;
        let plain = project.cargo("test --lib -- --test-threads=1");
        let [ours, plain] =
            race(3, [Side::passing([project.tidytest("--races --lib")]), Side::passing([plain])])?;
        let work = &format!("ten rounds on {count} clean tests");
        let peer = "15 one-thread runs of `cargo test`, and a second";
        Row { work, peer, target: Some(1.0) }.seconds([ours, 15.0 * plain + 1.0]);
        sizes.push([ours, usage(&project.tidytest("--races --lib"))?.peak]);
    }
    let growth = Row { work: "the same on 2,000", peer: "200", target: Some(10.0) };
    growth.seconds([sizes[1][0], sizes[0][0]]);
    growth.kibibytes([sizes[1][1], sizes[0][1]]);

    let project = suite(200, RACE)?;
    let reruns = (0..RERUNS).map(|_| project.cargo("test --lib"));
    let pair =
        race(1, [Side::exiting(1, project.tidytest("--races --lib")), Side::passing(reruns)])?;
    let peer = &format!("{RERUNS} runs of `cargo test`");
    Row { work: "naming a pair among 200 tests", peer, target: Some(0.5) }.seconds(pair);
    Ok(())
}

/// A built package with so many small tests, and `more`.
fn suite(count: u32, more: &str) -> Result<Project> {
    let test = |n| {
        format!(
            "#[test]\nfn t{n}() {{\n    let text = {n}.to_string();\n    let back: u32 = text.parse().unwrap();\n    assert_eq!(back, {n});\n}}\n"
        )
    };
    Project::with_tests("racing", &(numbered(count, test) + more))
}
