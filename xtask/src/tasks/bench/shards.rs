//! Generated shards, as different recorders write them.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

const ACTIONS: u64 = 1000;
const ACTIONS_PER_TOOL: u64 = 25;
const SURFACES: [&str; 3] = ["dynamic", "meta", "individual"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Every field is set, and a fifth of the calls learn their action from a dispatch line.
    Full,
    /// As from pytest: few fields, no spans, and long test ids with escapes, three calls to each.
    Pytest,
    /// As from e2e-harness with telemetry: each call has a dispatch line.
    Traced,
}

impl Shape {
    pub(super) const ALL: [Self; 3] = [Self::Full, Self::Pytest, Self::Traced];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Full => "calls with every field",
            Self::Pytest => "calls from pytest",
            Self::Traced => "calls with a span each",
        }
    }
}

/// Writes the shards into `dir`, and gives their size in bytes.
pub(super) fn generate(dir: &Path, shape: Shape, calls: u64, shards: u64) -> Result<u64> {
    let tools: Vec<_> =
        (0..ACTIONS / ACTIONS_PER_TOOL).map(|tool| format!("tool_{tool}")).collect();
    let arguments =
        Value::from_iter(tools.iter().map(|tool| json!({"tool": tool, "names": ["id", "page"]})));
    let run = json!({"package": "suite", "edition": "oss", "tier": "free", "run_id": "20260102t030405z-abc-suite", "status": "started"});
    let mut head = line("run", run);
    for surface in SURFACES {
        let session = json!({"label": surface, "server": "notes", "surface": surface, "mode": "default",
            "tools": tools, "tool_arguments": arguments, "dispatch_observed": true});
        head += &line("session", session);
    }
    let mut bytes = 0;
    for shard in 0..shards {
        let mut out =
            BufWriter::new(fs_err::File::create(dir.join(format!("calls-{shard}.jsonl")))?);
        out.write_all(head.as_bytes())?;
        for number in shard * calls / shards..(shard + 1) * calls / shards {
            out.write_all(call(shape, number).as_bytes())?;
        }
        bytes += out.into_inner().map_err(|error| error.into_error())?.metadata()?.len();
    }
    Ok(bytes)
}

/// The line of one call, and its dispatch line if it has one.
fn call(shape: Shape, number: u64) -> String {
    let random = (number + 1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(31)
        .wrapping_mul(0xbf58_476d_1ce4_e5b9)
        >> 8;
    let (action, surface) = (random % ACTIONS, SURFACES[(random >> 12) as usize % 3]);
    let (tool, test) =
        (action / ACTIONS_PER_TOOL, number / if shape == Shape::Pytest { 3 } else { 50 });
    let outcome =
        if action % 7 == 0 || (random >> 20).is_multiple_of(10) { "tool_error" } else { "ok" };
    let status = if test.is_multiple_of(40) { "failed" } else { "passed" };
    let common = format!(
        r#""purpose":"test","session":"{surface}","surface":"{surface}","mode":"default","method":"tools/call","tool":"tool_{tool}","arguments":["id"],"outcome":"{outcome}","test_status":"{status}""#
    );
    if shape == Shape::Pytest {
        return line(
            "call",
            format_args!(
                r#"{{"test":"tests/test_notes.py::TestNotes::test_adds[caf\u00e9-{test}]",{common}}}"#
            ),
        );
    }
    let traced = format!(r#""trace_id":"{random:016x}{number:016x}","action":"area.a{action}""#);
    let has_span = shape == Shape::Traced || number.is_multiple_of(5);
    let dispatched =
        if has_span { String::new() } else { format!(r#""dispatched":"area.a{action}","#) };
    let rest = r#""expectation":"ok","capabilities":"full","requirement":"any","duration_ms":12.5"#;
    let mut lines = line(
        "call",
        format_args!(r#"{{"test":"suite::t{test}",{common},{traced},{dispatched}{rest}}}"#),
    );
    if has_span {
        lines += &line("dispatch", format_args!(r#"{{{traced},"tool":"tool_{tool}"}}"#));
    }
    lines
}

fn line(kind: &str, payload: impl std::fmt::Display) -> String {
    format!("{{\"schema\":2,\"type\":\"{kind}\",\"{kind}\":{payload}}}\n")
}
