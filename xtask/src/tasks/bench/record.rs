use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::measure::{Row, Side, peak_memory, printed_pairs, race};
use crate::shell::{built, cargo, empty_work_dir, read, root, work_dir};

const ACTIONS: u64 = 1000;
const CALLS_PER_TEST: u64 = 50;
/// Prints each cell as a line of words.
const PYTHON: &str = "import duckdb, sys; duckdb.sql('SET enable_progress_bar = false'); \
    print('\\n'.join(' '.join(row[:8]) for row in duckdb.sql(open(sys.argv[1]).read()).fetchall()))";

pub(super) fn run(large: bool) -> Result<()> {
    let audit = built(cargo(root(), "build --quiet --locked --release --package e2e-audit"))?;
    let python = python_with_duckdb()?;
    let sizes = [(1_000_000, 100), (1_000_000, 1), (1_000_000, 20_000)];
    for (calls, shards) in sizes.into_iter().chain(large.then_some((10_000_000, 1000))) {
        let dir = empty_work_dir("bench/calls")?;
        let bytes = generate(&dir, calls, shards)?;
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
            "`e2e-audit report` on {calls} calls in {shards} shards ({} MB)",
            bytes / 1_000_000
        );
        Row { work: &work, peer: "DuckDB", target: has_target.then_some(0.5) }.seconds(race(
            if calls > 1_000_000 { 1 } else { 5 },
            [Side::passing([ours("table")]), Side::passing([duckdb()])],
        )?);
        Row { work: "its peak memory", peer: "DuckDB", target: has_target.then_some(0.5) }
            .kibibytes([peak_memory(&ours("table"))?, peak_memory(&duckdb())?]);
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

/// A fifth of the calls learn their action from a dispatch line. Gives the size in bytes.
fn generate(dir: &Path, calls: u64, shards: u64) -> Result<u64> {
    let tools: Vec<_> = (0..ACTIONS / 25).map(|tool| format!("tool_{tool}")).collect();
    let arguments = tools.iter().map(|tool| json!({"tool": tool, "names": ["id", "page"]}));
    let arguments = Value::from_iter(arguments);
    let (tools, mut bytes) = (serde_json::to_string(&tools)?, 0);
    for shard in 0..shards {
        let mut out =
            BufWriter::new(fs_err::File::create(dir.join(format!("calls-{shard}.jsonl")))?);
        let line = |kind| format!(r#"{{"schema":2,"type":"{kind}","{kind}":"#);
        let (run, session, call, dispatch) =
            (line("run"), line("session"), line("call"), line("dispatch"));
        writeln!(
            out,
            r#"{run}{{"package":"suite","edition":"oss","tier":"free","run_id":"20260102t030405z-abc-suite","status":"started"}}}}"#
        )?;
        let surfaces = ["dynamic", "meta", "individual"];
        for surface in surfaces {
            writeln!(
                out,
                r#"{session}{{"label":"{surface}","server":"notes","surface":"{surface}","mode":"default","tools":{tools},"tool_arguments":{arguments},"dispatch_observed":true}}}}"#
            )?;
        }
        for n in shard * calls / shards..(shard + 1) * calls / shards {
            let random = (n + 1)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(31)
                .wrapping_mul(0xbf58_476d_1ce4_e5b9)
                >> 8;
            let (test, action, surface) =
                (n / CALLS_PER_TEST, random % ACTIONS, surfaces[(random >> 12) as usize % 3]);
            let (tool, trace) = (action / 25, format!("{random:016x}{n:016x}"));
            let outcome =
                if action % 7 == 0 || (random >> 20) % 10 == 0 { "tool_error" } else { "ok" };
            let status = if test % 40 == 0 { "failed" } else { "passed" };
            let dispatched = if n % 5 == 0 {
                String::new()
            } else {
                format!(r#""dispatched":"area.a{action}","#)
            };
            write!(
                out,
                r#"{call}{{"test":"suite::t{test}","purpose":"test","expectation":"ok","session":"{surface}","surface":"{surface}","#
            )?;
            write!(
                out,
                r#""mode":"default","capabilities":"full","requirement":"any","method":"tools/call","tool":"tool_{tool}","action":"area.a{action}","#
            )?;
            writeln!(
                out,
                r#"{dispatched}"arguments":["id"],"outcome":"{outcome}","duration_ms":12.5,"trace_id":"{trace}","test_status":"{status}"}}}}"#
            )?;
            if n % 5 == 0 {
                writeln!(
                    out,
                    r#"{dispatch}{{"trace_id":"{trace}","tool":"tool_{tool}","action":"area.a{action}"}}}}"#
                )?;
            }
        }
        bytes += out.into_inner().map_err(|error| error.into_error())?.metadata()?.len();
    }
    Ok(bytes)
}
