//! The worked example, recorded and audited.

#![cfg(unix)]

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tidytest_tests::{Run, binary, cargo, contents, workspace};

fn record(runner: &str, calls: &Path) {
    let mut command = cargo();
    command.current_dir(workspace()).args(runner.split(' ')).args([
        "--locked",
        "--workspace",
        "--test",
        "mcp",
    ]);
    command.env("TIDYTEST_E2E_CALLS_DIR", calls).env_remove("NEXTEST_RUN_ID").run_to_end().exits(0);
}

fn audit(args: &str, dirs: &[&Path]) -> Command {
    let mut audit = Command::new(binary("e2e-audit"));
    audit
        .args(args.split(' '))
        .args(dirs)
        .arg("--catalog")
        .arg(workspace().join("tests/demo-server/catalog.json"));
    audit
}

fn report(dirs: &[&Path]) -> Value {
    serde_json::from_str(&audit("report --format json", dirs).run_to_end().exits(0).stdout).unwrap()
}

#[test]
fn the_demo_suite_earns_what_it_called_and_no_more() {
    let calls = tempfile::tempdir().unwrap();
    record("test", calls.path());
    let report = report(&[calls.path()]);
    let cells = report["cells"].as_array().unwrap();
    let text = |cell: &Value| {
        ["mode", "kind", "name", "state"].map(|key| cell[key].as_str().unwrap()).join(" ")
    };
    let gaps: Vec<_> = cells.iter().filter(|cell| cell["state"] != "asserted").map(text).collect();
    let expected = [
        "default tool note_export untested",
        "default action note.export untested",
        "read-only action note.add refused",
        "read-only action note.export untested",
        "read-only action note.remove refused",
        "safe action note.add preview",
        "safe action note.export untested",
        "safe action note.remove preview",
    ];
    assert_eq!((gaps, cells.len()), (expected.map(String::from).into(), 25));
    let listing = cells.iter().find(|cell| cell["name"] == "note.list").unwrap();
    assert_eq!(listing["tests"][1], "the_alias_lists_the_notes");
    assert_eq!(report["rewrites"], serde_json::json!([{"asked": "note.ls", "ran": "note.list"}]));
    assert!(
        contents(&calls)
            .into_values()
            .flatten()
            .all(|shard| !String::from_utf8(shard).unwrap().contains("milk"))
    );

    audit("check --min-coverage 100 --kind resource,prompt", &[calls.path()]).run_to_end().exits(0);
    record("test", calls.path());
    audit("check", &[calls.path()]).run_to_end().exits(1).says("mixes runs");
}

#[test]
#[ignore = "needs nextest"]
fn cargo_test_nextest_and_its_partitions_give_the_same_cells() {
    let runners = [
        "test",
        "nextest run",
        "nextest run --partition count:1/2",
        "nextest run --partition count:2/2",
    ];
    let dirs = runners.map(|_| tempfile::tempdir().unwrap());
    runners.iter().zip(&dirs).for_each(|(runner, dir)| record(runner, dir.path()));
    let [plain, nextest, first, second] = dirs.each_ref().map(|dir| dir.path());
    for same in [&[nextest][..], &[first, second]] {
        assert_eq!(report(same)["cells"], report(&[plain])["cells"]);
        audit("check", same).run_to_end().exits(0);
    }
    assert_ne!(report(&[first])["cells"], report(&[plain])["cells"]);
}
