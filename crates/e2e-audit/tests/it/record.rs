//! `e2e-audit record` around any command.

use serde_json::json;

use crate::{Dir, Ran, asserted, run, session};

#[test]
fn the_status_is_the_commands_and_else_the_gates() {
    let shard = run(json!({})) + &session(json!({"tools": ["a", "b"]})) + &asserted("a");
    let script = "cp shard \"$TIDYTEST_E2E_CALLS_DIR/calls-1.jsonl\"; echo ran; exit $1";
    let dir = Dir::empty().file("shard", shard).file("suite", script).file("temp/.keep", "");
    let record = |args: &str| Ran::of(dir.command(args).env("TMPDIR", dir.path().join("temp")));
    let passed = record("record -- sh suite 0");
    assert!(passed.code == 0 && passed.stdout.starts_with("ran\nCoverage"), "{}", passed.stdout);
    assert_eq!(record("record --min-coverage 50 sh suite 0").code, 0);
    assert_eq!(record("record --min-coverage 51 -- sh suite 0").code, 1);
    assert_eq!(record("record --min-coverage 51 -- sh suite 7").code, 7);
    assert_eq!(std::fs::read_dir(dir.path().join("temp")).unwrap().count(), 1);

    dir.says("record --into kept -- sh suite 0", 0, "");
    assert_eq!(dir.cells("kept")[0], "tool a asserted");
    let refused = record("record --into kept -- sh suite 0");
    assert!(
        refused.code == 2
            && refused.stdout.is_empty()
            && refused.stderr.contains("already has shards")
    );
    dir.says("record -- true", 1, "the recorder never loaded");
    dir.file("shard", run(json!({}))).says(
        "record -- sh suite 0",
        1,
        "the recorder loaded and saw no MCP call",
    );
    let dir = Dir::empty();
    dir.says("record -- no-such-runner", 2, "cannot run \"no-such-runner\"");
}
