//! e2e-harness against a server that misbehaves. Each test records a twin, and reads its shard.

mod failures;
mod lists;
mod protocol;
mod receiver;
mod transports;
mod verdicts;

use std::process::Command;

use e2e_harness::{Server, Session, T, json};
use e2ecalls::Line;
use serde_json::Value;
use tidytest_tests::{Run, Twin, binary};

// No test here may leave a server running.
testmain::main!(treeguard::processes);

fn mock() -> Server {
    Server::stdio(env!("CARGO_BIN_EXE_mock-server"))
}

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Runs a test's body to its end, and gives its failures.
fn failures(body: impl AsyncFnOnce(&T)) -> Vec<String> {
    block_on(e2e_harness::test(body)).into_failures()
}

#[track_caller]
fn passes(body: impl AsyncFnOnce(&T)) {
    assert_eq!(failures(body), [""; 0]);
}

/// What the mock saw of a call: its `meta`, its `endpoint` for spans, and its `pid`.
async fn echo(t: &T, mcp: &Session) -> Value {
    serde_json::from_str(&mcp.tool(t, "echo", json!({})).await.text()).unwrap()
}

fn recording(twin: &Twin) -> Command {
    let mut command = twin.command();
    command.env(e2ecalls::DIR_VARIABLE, twin.outside("calls"));
    command
}

fn lines(twin: &Twin) -> Vec<Line> {
    e2ecalls::read(twin.outside("calls")).unwrap()
}

fn report(twin: &Twin) -> Value {
    let mut audit = Command::new(binary("e2e-audit"));
    serde_json::from_str(
        &audit
            .args(["report", "--format=json"])
            .arg(twin.outside("calls"))
            .run_to_end()
            .exits(0)
            .stdout,
    )
    .unwrap()
}

fn state(twin: &Twin, kind: &str, name: &str) -> String {
    let report = report(twin);
    let cell = report["cells"]
        .as_array()
        .unwrap()
        .iter()
        .find(|cell| cell["kind"] == kind && cell["name"] == name);
    cell.map_or("no cell", |cell| cell["state"].as_str().unwrap()).to_owned()
}
