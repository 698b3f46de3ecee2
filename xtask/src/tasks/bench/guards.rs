//! What the macros and the command add to a clean run.

use anyhow::Result;

use super::measure::{Row, Side, race, usage};
use super::project::{Project, numbered};
use crate::shell::built;

const LAYERS: &str =
    "treeguard::testmain::main!(|suite| treeguard::all(testenv::isolate(suite)));\n";
const MACROS: &str = "treeguard::main!();\ntestenv::main!();\n";
const FILES_PER_FOLDER: usize = 20;

pub(super) fn run(large: bool) -> Result<()> {
    macros()?;
    attribute()?;
    clean_suite()?;
    big_tree(100_000)?;
    if large {
        big_tree(1_000_000)?;
    }
    Ok(())
}

fn macros() -> Result<()> {
    let project = Project::new("macros", &["treeguard", "testenv"])?;
    let tests = numbered(500, |n| format!("#[test] fn t{n}() {{}}"));
    for (name, header) in [("guarded", LAYERS), ("macros", MACROS), ("plain", "")] {
        project.write(&format!("tests/{name}.rs"), header)?;
        project.write(&format!("tests/{name}_many.rs"), format!("{header}{tests}"))?;
    }
    let binary = |name| {
        let binary = built(project.cargo(&format!("test --quiet --no-run --test {name}")))?;
        anyhow::Ok(Side::passing([project.command(binary, [])]))
    };
    let [guarded, macros, plain] =
        race(500, [binary("guarded")?, binary("macros")?, binary("plain")?])?;
    Row { work: "an empty test binary under all guards", peer: "unguarded", target: Some(2.8) }
        .seconds([guarded, plain]);
    Row { work: "the same under two macros", peer: "unguarded", target: Some(2.8) }
        .seconds([macros, plain]);

    let commands = [
        project.cargo("nextest run --test guarded_many"),
        project.tidytest("nextest run --test plain_many"),
        project.cargo("nextest run --test plain_many"),
    ];
    let [guarded, traced, plain] = race(7, commands.map(|command| Side::passing([command])))?;
    Row { work: "500 empty tests under those layers and nextest", peer: "unguarded", target: None }
        .seconds([guarded, plain]);
    Row {
        work: "the same under `cargo tidytest nextest run`",
        peer: "unguarded",
        target: Some(1.3),
    }
    .seconds([traced, plain]);
    Ok(())
}

/// What one test adds, on one thread. The floor only starts the binary again.
fn attribute() -> Result<()> {
    const TESTS: u32 = 200;
    let project = Project::new("attribute", &["testenv"])?;
    let manifest = fs_err::read_to_string(project.dir.join("Cargo.toml"))?;
    project.write("Cargo.toml", manifest + "rusty-fork = '0.3'\nsealed_test = '1'\n")?;
    let start = "std::process::Command::new(std::env::current_exe().unwrap()).args([\"--exact\", \"none\"]).output().unwrap();";
    let side = |name: &str, header: &str, test: &str| {
        let tests = numbered(TESTS, |n| test.replace("NAME", &format!("t{n}")));
        project.write(&format!("tests/{name}.rs"), format!("mod tests {{ {header}{tests} }}"))?;
        let binary = built(project.cargo(&format!("test --quiet --no-run --test {name}")))?;
        let mut command = project.command(binary, ["--test-threads=1"]);
        // sealed_test reads it.
        command.env("CARGO_MANIFEST_DIR", &project.dir);
        anyhow::Ok(Side::passing([command]))
    };
    let [ours, forked, sealed, floor, plain] = race(
        5,
        [
            side("ours", "", "#[testenv::test] fn NAME() {}")?,
            side(
                "forked",
                "use rusty_fork::rusty_fork_test;",
                "rusty_fork_test! { #[test] fn NAME() {} }",
            )?,
            side("sealed", "use sealed_test::prelude::*;", "#[sealed_test] fn NAME() {}")?,
            side("floor", "", &format!("#[test] fn NAME() {{ {start} }}"))?,
            side("plain", "", "#[test] fn NAME() {}")?,
        ],
    )?;
    let added = |time: f64| (time - plain) / f64::from(TESTS);
    for (peer, time, target) in [
        ("`rusty-fork`", forked, Some(0.5)),
        ("`sealed_test`", sealed, Some(0.5)),
        ("only starting the binary again", floor, None),
    ] {
        Row { work: "what `#[testenv::test]` adds to a test", peer, target }
            .seconds([added(ours), added(time)]);
    }
    Ok(())
}

fn clean_suite() -> Result<()> {
    let project = Project::new("suite", &[])?;
    let sleeps = "#[test] fn t() { std::thread::sleep(std::time::Duration::from_millis(600)) }";
    project.write("src/lib.rs", format!("//! ```\n//! assert!(true);\n//! ```\n{sleeps}"))?;
    for name in ["a", "b"] {
        project.write(&format!("tests/{name}.rs"), sleeps)?;
    }
    Row {
        work: "`cargo tidytest` on a clean, built, 2-second suite",
        peer: "`cargo test`",
        target: Some(1.05),
    }
    .seconds(race(
        5,
        [Side::passing([project.tidytest("")]), Side::passing([project.cargo("test")])],
    )?);
    Ok(())
}

fn big_tree(files: usize) -> Result<()> {
    let project = Project::new("tree", &[])?;
    for directory in 0..files / FILES_PER_FOLDER {
        let directory =
            project.dir.join(format!("group-{}/directory-{directory}", directory / 100));
        fs_err::create_dir_all(&directory)?;
        (0..FILES_PER_FOLDER)
            .try_for_each(|file| fs_err::write(directory.join(format!("file-{file}.rs")), ""))?;
    }
    let tidytest = || project.tidytest("exec -- true");
    let find = || project.command("find", [".", "-printf", "%p %s %T@\\n"]);
    let work = format!(
        "`cargo tidytest exec -- true` on {files} files in {} directories",
        files / FILES_PER_FOLDER
    );
    Row { work: &work, peer: "`find -printf`, twice", target: Some(0.6) }
        .seconds(race(11, [Side::passing([tidytest()]), Side::passing([find(), find()])])?);
    Row { work: "its peak memory", peer: "`find`, which keeps nothing", target: None }
        .kibibytes([usage(&tidytest())?.peak, usage(&find())?.peak]);
    Ok(fs_err::remove_dir_all(&project.dir)?)
}
