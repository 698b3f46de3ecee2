//! What `--portable` costs: beside `cargo test`, and beside testing the unpacked package from cold.

use std::process::Command;

use anyhow::Result;

use super::measure::{Row, Side, race, usage};
use super::project::{Project, numbered};

const MANIFEST: &str = "[workspace]\n[package]\nname = 'shipping'\nversion = '0.1.0'\nedition = '2024'\ninclude = ['src/']\n\
    [lib]\ndoctest = false\n[dependencies]\nserde_json = '1'\n";
const FEATURES: &str =
    "[features]\ndefault = ['a']\na = []\nb = []\nc = []\nd = []\ne = []\nf = []\n";
const FROM_COLD: &str = "unset CARGO_TARGET_DIR; cargo package --quiet --allow-dirty --no-verify --offline && tar -xf target/package/*.crate -C \"$0\" \
    && cd \"$0\"/shipping-* && cargo test --offline";

pub(super) fn run() -> Result<()> {
    let (project, scratch) = (Project::new("shipping", &[])?, tempfile::tempdir()?);
    project.write("Cargo.toml", MANIFEST)?;
    project.write("samples/a", "")?;
    let set_tests = |count, body: &str| {
        project
            .write("src/lib.rs", numbered(count, |n| format!("#[test] fn t{n}() {{ {body} }}")))?;
        project.test_binary().map(drop)
    };
    let portable = || {
        let mut command = project.tidytest("--portable");
        command.env("XDG_CACHE_HOME", scratch.path());
        command
    };
    let shell = |script| {
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(scratch.path()).current_dir(&project.dir);
        command
    };

    set_tests(100, "assert_eq!(serde_json::json!([1]).to_string(), \"[1]\")")?;
    let forget = || shell("rm -rf \"$0\"/tidytest \"$0\"/shipping-*");
    let first = race(
        2,
        [
            Side::passing([shell(FROM_COLD)]).after(forget()),
            Side::passing([portable()]).after(forget()),
        ],
    )?;
    Row {
        work: "a first run, with serde_json",
        peer: "testing the unpacked package",
        target: Some(0.5),
    }
    .seconds([first[1], first[0]]);
    let [ours, plain] =
        race(5, [Side::passing([portable()]), Side::passing([project.cargo("test")])])?;
    Row {
        work: "a second run",
        peer: "three runs of `cargo test`, and a second",
        target: Some(1.0),
    }
    .seconds([ours, 3.0 * plain + 1.0]);

    project.write("Cargo.toml", format!("{MANIFEST}{FEATURES}"))?;
    let hack = project.cargo("hack check --tests --each-feature");
    let [with_sets, peer] = race(3, [Side::passing([portable()]), Side::passing([hack])])?;
    Row {
        work: "what seven feature sets add to that",
        peer: "`cargo hack check --tests --each-feature`",
        target: Some(1.0),
    }
    .seconds([with_sets - ours, peer]);
    project.write("Cargo.toml", MANIFEST)?;

    let (mut times, mut peaks) = ([0.0; 2], [0.0; 2]);
    for (index, count) in [1000, 100].into_iter().enumerate() {
        set_tests(count, "std::fs::read(\"samples/a\").unwrap();")?;
        [times[index]] = race(2, [Side::exiting(1, portable())])?;
        peaks[index] = usage(&portable())?.peak;
    }
    Row { work: "1,000 tests that fail for one cause", peer: "100", target: Some(10.0) }
        .seconds(times);
    Row { work: "their peak memory", peer: "100", target: Some(10.0) }.kibibytes(peaks);
    Ok(())
}
