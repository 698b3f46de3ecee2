//! `e2e-audit record` on real suites, which are in `tests/suites`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Dir, Ran, asserted, run, session};

/// A directory with a copy of one suite.
fn suite(name: &str) -> Dir {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suites").join(name);
    std::fs::read_dir(source).unwrap().map(Result::unwrap).fold(Dir::empty(), |dir, entry| {
        dir.file(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap())
    })
}

fn installed(variable: &str) -> PathBuf {
    std::env::var_os(variable).expect(variable).into()
}

/// Runs the suite with and without the recorder, and gives the report.
///
/// Both runs must have `summary` in their output, and the status of a suite with a failure.
#[track_caller]
fn recorded(dir: &Dir, program: &Path, args: &str, summary: &str) -> Value {
    let mut plain = Command::new(program);
    let mut record = dir.command("record --format json --into kept --");
    record.arg(program);
    let [plain, record] = [&mut plain, &mut record].map(|command| {
        let command = command.args(args.split(' ')).current_dir(dir.path()).env("NO_COLOR", "1");
        // vitest leaves its caches in both.
        let ran = Ran::of(command.envs(["TMPDIR", "HOME"].map(|name| (name, dir.path()))));
        let output = format!("{}{}", ran.stdout, ran.stderr);
        assert!(ran.code == 1 && output.contains(summary), "{output}");
        ran
    });
    assert!(plain.stdout.contains(summary) && record.stderr.contains(summary));
    let kept = format!("{:?}", e2ecalls::read(dir.path().join("kept")).unwrap());
    assert!(!kept.contains("s3cret"), "{kept}");
    std::fs::remove_dir_all(dir.path().join("kept")).unwrap();
    let report: Value = serde_json::from_str(&record.stdout).unwrap();
    assert_eq!((&report["mixed_runs"], report["runs"].as_array().unwrap().len()), (&json!([]), 1));
    assert_eq!(report["incomplete_lists"], json!([]));
    report
}

fn cells(report: &Value) -> Vec<String> {
    let words =
        |cell: &Value| ["server", "name", "state"].map(|key| cell[key].as_str().unwrap()).join(" ");
    report["cells"].as_array().unwrap().iter().map(words).collect()
}

/// Whether its success and its error path were tested, and its unsent arguments.
fn tool(report: &Value, name: &str) -> Value {
    let tool =
        report["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
    json!([tool["success_tested"], tool["error_tested"], tool["unsent_arguments"]])
}

const PAGED: [&str; 2] =
    ["paged db://admin:*@host/t?key=*#1 untested", "paged db://admin:*@host/t?key=*#2 asserted"];

fn pytest_is_recorded(venv: &str, args: &str) {
    let pytest = installed(venv).join("bin/pytest");
    let report = recorded(&suite("pytest"), &pytest, args, "1 failed, 8 passed, 1 skipped");
    let expected = [
        "FastMCP divide asserted",
        "notes add asserted",
        "notes export skipped",
        "notes purge cleanup",
        "notes rename untested",
        "notes search failed",
        "notes notes://all untested",
        "notes notes://note/{name} asserted",
        "notes summarise asserted",
        "paged first asserted",
        "paged second untested",
        "paged third untested",
        PAGED[0],
        PAGED[1],
        "twin divide untested",
        "unit divide cleanup",
    ];
    assert_eq!(cells(&report), expected);
    assert_eq!(tool(&report, "add"), json!([true, true, ["pinned"]]));
    assert_eq!(tool(&report, "divide"), json!([true, true, []]));
    assert_eq!(
        report["skips"],
        json!([{"test": "test_official.py::test_skips", "reason": "needs a paid plan"}])
    );
}

#[test]
#[ignore = "needs MCP_2_VENV, with pytest, pytest-xdist, mcp 2 and fastmcp"]
fn a_pytest_suite_is_recorded_under_xdist() {
    pytest_is_recorded("MCP_2_VENV", "-q -n 2");
}

#[test]
#[ignore = "needs MCP_1_VENV, with pytest, mcp 1 and fastmcp"]
fn a_pytest_suite_on_the_older_sdk_is_recorded() {
    pytest_is_recorded("MCP_1_VENV", "-q");
}

#[test]
#[cfg(unix)]
#[ignore = "needs NODE_MODULES, with vitest, happy-dom, both versions of the SDK and server-filesystem"]
fn a_vitest_suite_is_recorded_in_each_kind_of_worker() {
    let dir = suite("vitest");
    // vitest writes in this directory, so it is not a link itself.
    let modules = dir.path().join("node_modules");
    std::fs::create_dir(&modules).unwrap();
    for name in ["vitest", "happy-dom", "@modelcontextprotocol"] {
        std::os::unix::fs::symlink(installed("NODE_MODULES").join(name), modules.join(name))
            .unwrap();
    }
    let vitest = installed("NODE_MODULES").join(".bin/vitest");
    for args in ["run --pool=forks", "run --pool=threads --environment=happy-dom"] {
        let report = recorded(&dir, &vitest, args, "1 failed | 7 passed | 2 skipped");
        let (untested, earned): (Vec<_>, Vec<_>) =
            cells(&report).into_iter().partition(|cell| cell.ends_with("untested"));
        let expected = [
            "hooks after-all cleanup",
            "hooks after-each cleanup",
            "hooks broken failed",
            "hooks fixture cleanup",
            "paged first asserted",
            "paged second failed",
            PAGED[1],
            "secure-filesystem-server get_file_info skipped",
            "secure-filesystem-server list_directory failed",
            "secure-filesystem-server move_file cleanup",
            "secure-filesystem-server read_text_file asserted",
            "secure-filesystem-server write_file asserted",
        ];
        assert_eq!(earned, expected);
        assert_eq!(
            (&untested[..2], untested.len()),
            (&["paged third untested", PAGED[0]].map(String::from)[..], 13)
        );
        assert_eq!(tool(&report, "read_text_file"), json!([true, true, ["tail"]]));
    }
}

#[test]
#[cfg(unix)]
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
    dir.says("record -- true", 1, "calls a handler directly is not end-to-end");
    dir.says("record -- no-such-runner", 2, "cannot run \"no-such-runner\"");
}
