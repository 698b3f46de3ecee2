use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::measure::{Row, Side, printed_pairs, race, usage};
use super::shards::{Shape, generate};
use crate::shell::{built, cargo, empty_work_dir, read, root, work_dir};

/// Prints each cell as a line of words.
const PYTHON: &str = "import duckdb, sys; duckdb.sql('SET enable_progress_bar = false'); \
    print('\\n'.join(' '.join(row[:8]) for row in duckdb.sql(open(sys.argv[1]).read()).fetchall()))";

pub(super) fn run(large: bool) -> Result<()> {
    let audit = built(cargo(root(), "build --quiet --locked --release --package e2e-audit"))?;
    let python = python_with_duckdb()?;
    let mut inputs = Vec::from(Shape::ALL.map(|shape| (shape, 1_000_000, 100)));
    inputs.extend([1, 20_000].map(|shards| (Shape::Full, 1_000_000, shards)));
    inputs.extend(Shape::ALL.iter().filter(|_| large).map(|&shape| (shape, 10_000_000, 1000)));
    for (shape, calls, shards) in inputs {
        let dir = empty_work_dir("bench/calls")?;
        let bytes = generate(&dir, shape, calls, shards)?;
        let ours = |format| {
            let mut command = Command::new(&audit);
            command.args(["report", ".", "--format", format]).current_dir(&dir);
            command
        };
        let duckdb = || {
            let mut command = Command::new(&python);
            command.args(["-c", PYTHON]).arg(root().join("docs/cells.sql")).current_dir(&dir);
            command
        };
        let theirs = read(&mut duckdb())?.lines().map(str::to_owned).collect();
        ensure!(earned_cells(&read(&mut ours("json"))?)? == theirs, "DuckDB found other cells");

        let has_target = calls / shards == 10_000;
        let work = format!(
            "`e2e-audit report` on {calls} {} in {shards} shards ({} MB)",
            shape.name(),
            bytes / 1_000_000
        );
        Row { work: &work, peer: "DuckDB", target: has_target.then_some(0.5) }.seconds(race(
            if calls > 1_000_000 { 1 } else { 5 },
            [Side::passing([ours("table")]), Side::passing([duckdb()])],
        )?);
        Row { work: "its peak memory", peer: "DuckDB", target: Some(1.0) }
            .kibibytes([usage(&ours("table"))?.peak, usage(&duckdb())?.peak]);
        fs_err::remove_dir_all(&dir)?;
    }
    let mut writing =
        cargo(root(), "run --quiet --locked --release --package mcp-tests --example write_speed");
    Row { work: "writing one call", peer: "`serde_json` and one `write`", target: Some(1.5) }
        .seconds(printed_pairs(&mut writing)?[0]);
    Ok(())
}

fn python_with_duckdb() -> Result<PathBuf> {
    let venv = work_dir("bench/venv")?;
    read(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
    let python = venv.join("bin/python");
    read(Command::new(&python).args([
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "duckdb",
    ]))?;
    Ok(python)
}

fn earned_cells(report: &str) -> Result<BTreeSet<String>> {
    let report: Value = serde_json::from_str(report)?;
    let keys = ["server", "runtime", "surface", "mode", "credential", "kind", "name", "state"];
    let cells = report["cells"]
        .as_array()
        .context("no cells")?
        .iter()
        .filter(|cell| cell["state"] != "untested");
    Ok(cells.map(|cell| keys.map(|key| cell[key].as_str().unwrap_or_default()).join(" ")).collect())
}
