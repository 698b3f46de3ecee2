//! What `--portable` costs: beside `cargo test`, and beside testing the unpacked package from cold.

use std::process::Command;

use anyhow::Result;

use super::guards::package;
use super::measure::{Row, Side, race};
use crate::shell::{built, cargo, root, write};

const MANIFEST: &str = "[workspace]\n[package]\nname = 'shipping'\nversion = '0.1.0'\nedition = '2024'\ninclude = ['src/']\n\
    [lib]\ndoctest = false\n[dependencies]\nserde_json = '1'\n";
const FROM_COLD: &str = "cargo package --quiet --allow-dirty --no-verify --offline && tar -xf target/package/*.crate -C \"$0\" \
    && cd \"$0\"/shipping-* && cargo test --offline";

pub(super) fn run() -> Result<()> {
    let tool = built(cargo(root(), "build --quiet --locked --release --package cargo-tidytest"))?;
    let (dir, scratch) = (package("shipping", &[])?, tempfile::tempdir()?);
    write(&dir.join("Cargo.toml"), MANIFEST)?;
    write(&dir.join("samples/a"), "")?;
    let set_tests = |count: usize, body: &str| {
        let tests: String =
            (0..count).map(|n| format!("#[test] fn t{n}() {{ {body} }}\n")).collect();
        write(&dir.join("src/lib.rs"), tests)?;
        built(cargo(&dir, "test --quiet --no-run")).map(drop)
    };
    let portable = || {
        let mut command = Command::new(&tool);
        command.arg("--portable").current_dir(&dir).env("XDG_CACHE_HOME", scratch.path());
        command
    };
    let shell = |script| {
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(scratch.path()).current_dir(&dir);
        command
    };

    set_tests(100, "assert_eq!(serde_json::json!([1]).to_string(), \"[1]\")")?;
    let forget =
        || Some(shell("rm -rf target/tidytest-portable \"$0\"/tidytest \"$0\"/shipping-*"));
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
        race(5, [Side::passing([portable()]), Side::passing([cargo(&dir, "test")])])?;
    Row {
        work: "a second run",
        peer: "three runs of `cargo test`, and a second",
        target: Some(1.0),
    }
    .seconds([ours, 3.0 * plain + 1.0]);

    let mut pair = [0.0; 2];
    for (time, count) in pair.iter_mut().zip([100, 2]) {
        set_tests(count, "std::fs::read(\"samples/a\").unwrap();")?;
        [*time] = race(2, [Side::exiting(1, portable())])?;
    }
    Row { work: "100 tests that fail for one cause", peer: "2", target: None }.seconds(pair);
    Ok(())
}
