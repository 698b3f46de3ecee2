use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::measure::{Row, Side, peak_memory, race};
use crate::shell::{built, cargo, empty_work_dir, root, work_dir, write};

const LAYERS: &str =
    "treeguard::testmain::main!(|suite| treeguard::all(testenv::isolate(suite)));\n";
const MACROS: &str = "treeguard::main!();\ntestenv::main!();\n";
const FILES_PER_FOLDER: usize = 20;

pub(super) fn run(large: bool) -> Result<()> {
    let tool = built(cargo(root(), "build --quiet --locked --release --package cargo-tidytest"))?;
    macros(&tool)?;
    clean_suite(&tool)?;
    big_tree(&tool, 100_000)?;
    if large {
        big_tree(&tool, 1_000_000)?;
    }
    Ok(())
}

fn macros(tool: &Path) -> Result<()> {
    let dir = package("macros", &["treeguard", "testenv"])?;
    let thousand: String = (0..1000).map(|n| format!("#[test] fn t{n}() {{}}\n")).collect();
    let sources = [("guarded", LAYERS), ("macros", MACROS), ("plain", "")];
    for (name, header) in sources {
        write(&dir.join(format!("tests/{name}.rs")), header)?;
        write(&dir.join(format!("tests/{name}_many.rs")), format!("{header}{thousand}"))?;
    }
    let binary = |name| {
        let mut command =
            Command::new(built(cargo(&dir, &format!("test --quiet --no-run --test {name}")))?);
        command.current_dir(&dir);
        anyhow::Ok(Side::passing([command]))
    };
    let [guarded, macros, plain] =
        race(500, [binary("guarded")?, binary("macros")?, binary("plain")?])?;
    Row { work: "an empty test binary under all guards", peer: "unguarded", target: Some(3.0) }
        .seconds([guarded, plain]);
    Row { work: "the same under two macros", peer: "unguarded", target: Some(3.0) }
        .seconds([macros, plain]);

    let nextest = |name| Side::passing([cargo(&dir, &format!("nextest run --test {name}_many"))]);
    let mut tidytest = Command::new(tool);
    tidytest.args(["nextest", "run", "--test", "plain_many"]).current_dir(&dir);
    let [guarded, traced, plain] =
        race(3, [nextest("guarded"), Side::passing([tidytest]), nextest("plain")])?;
    Row {
        work: "1,000 empty tests under those layers and nextest",
        peer: "unguarded",
        target: None,
    }
    .seconds([guarded, plain]);
    Row { work: "the same under `cargo tidytest nextest run`", peer: "unguarded", target: None }
        .seconds([traced, plain]);
    Ok(())
}

fn clean_suite(tool: &Path) -> Result<()> {
    let dir = package("suite", &[])?;
    let sleeps = |millis| {
        format!(
            "#[test] fn t() {{ std::thread::sleep(std::time::Duration::from_millis({millis})) }}"
        )
    };
    write(
        &dir.join("src/lib.rs"),
        format!("//! ```\n//! assert!(true);\n//! ```\n{}", sleeps(600)),
    )?;
    for name in ["a", "b"] {
        write(&dir.join(format!("tests/{name}.rs")), sleeps(600))?;
    }
    let mut tidytest = Command::new(tool);
    tidytest.current_dir(&dir);
    Row {
        work: "`cargo tidytest` on a clean, built, 2-second suite",
        peer: "`cargo test`",
        target: Some(1.05),
    }
    .seconds(race(9, [Side::passing([tidytest]), Side::passing([cargo(&dir, "test")])])?);
    Ok(())
}

fn big_tree(tool: &Path, files: usize) -> Result<()> {
    let dir = empty_work_dir("bench/tree")?;
    // It keeps this workspace's settings out of the run.
    write(&dir.join("Cargo.toml"), "[workspace]")?;
    for directory in 0..files / FILES_PER_FOLDER {
        let directory = dir.join(format!("group-{}/directory-{directory}", directory / 100));
        fs_err::create_dir_all(&directory)?;
        (0..FILES_PER_FOLDER)
            .try_for_each(|file| fs_err::write(directory.join(format!("file-{file}.rs")), ""))?;
    }
    let command = |program: &Path, args: [&str; 3]| {
        let mut command = Command::new(program);
        command.args(args).current_dir(&dir);
        command
    };
    let tidytest = || command(tool, ["exec", "--", "true"]);
    let find = || command("find".as_ref(), [".", "-printf", "%p %s %T@\\n"]);
    let work = format!(
        "`cargo tidytest exec -- true` on {files} files in {} directories",
        files / FILES_PER_FOLDER
    );
    Row { work: &work, peer: "`find -printf`, twice", target: Some(0.6) }
        .seconds(race(11, [Side::passing([tidytest()]), Side::passing([find(), find()])])?);
    Row { work: "its peak memory", peer: "`find`, which keeps nothing", target: None }
        .kibibytes([peak_memory(&tidytest())?, peak_memory(&find())?]);
    Ok(fs_err::remove_dir_all(&dir)?)
}

/// A package outside this workspace, with dev-dependencies on its crates.
pub(super) fn package(name: &str, crates: &[&str]) -> Result<PathBuf> {
    let dir = work_dir(&format!("bench/{name}"))?;
    let line = |name: &&str| format!("{name}.path = {:?}\n", root().join("crates").join(name));
    let dependencies: String = crates.iter().map(line).collect();
    let manifest = format!(
        "[workspace]\n[package]\nname = {name:?}\nedition = \"2024\"\n[dev-dependencies]\n{dependencies}"
    );
    write(&dir.join("Cargo.toml"), manifest)?;
    write(&dir.join("src/lib.rs"), "")?;
    fs_err::copy(root().join("Cargo.lock"), dir.join("Cargo.lock"))?;
    Ok(dir)
}
