//! The `e2e-audit` binary, on shards written for each test.

mod cells;
mod formats;
mod gates;
mod order;
#[cfg(unix)]
mod record;
mod recorders;
mod secrets;
mod servers;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A line of `kind`, with `fields` laid over `base`.
fn line(kind: &str, mut base: Value, fields: Value) -> String {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"schema": 2, "type": kind, kind: base}).to_string() + "\n"
}

fn run(fields: Value) -> String {
    let base = json!({"package": "suite", "edition": "oss", "tier": "free", "run_id": "20260102t030405z-one-suite", "status": "started"});
    line("run", base, fields)
}

fn session(fields: Value) -> String {
    line(
        "session",
        json!({"label": "main", "surface": "flat", "mode": "default", "dispatch_observed": true}),
        fields,
    )
}

/// A passing test's call of `tool`, which no span confirms.
fn call(tool: &str, fields: Value) -> String {
    let base = json!({"test": "t", "purpose": "test", "surface": "flat", "mode": "default", "method": "tools/call",
        "tool": tool, "outcome": "ok", "test_status": "passed"});
    line("call", base, fields)
}

fn asserted(tool: &str) -> String {
    call(tool, json!({"dispatched": tool}))
}

fn dispatch(trace: &str, fields: Value) -> String {
    line("dispatch", json!({"trace_id": trace}), fields)
}

/// A directory in which the binary runs. Shards go under `calls/`.
struct Dir(TempDir);

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }
}

impl Dir {
    fn with(lines: &[String]) -> Self {
        Self::empty().file("calls/calls-1.jsonl", lines.concat())
    }

    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_e2e-audit"));
        command.args(args.split(' ')).current_dir(self.path());
        command
    }

    fn audit(&self, args: &str) -> Ran {
        Ran::of(&mut self.command(args))
    }

    #[track_caller]
    fn says(&self, args: &str, code: i32, text: &str) {
        let ran = self.audit(args);
        assert!(
            ran.code == code && ran.stderr.contains(text),
            "{args}: exit {}\n{}",
            ran.code,
            ran.stderr
        );
    }

    #[track_caller]
    fn json(&self, args: &str) -> Value {
        let ran = self.audit(&format!("report --format json {args}"));
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        serde_json::from_str(&ran.stdout).unwrap()
    }

    /// Each cell as `kind name state`.
    #[track_caller]
    fn cells(&self, args: &str) -> Vec<String> {
        let text = |cell: &Value| {
            ["kind", "name", "state"].map(|key| cell[key].as_str().unwrap()).join(" ")
        };
        self.json(args)["cells"].as_array().unwrap().iter().map(text).collect()
    }
}
