//! `e2e-audit record` on real suites, which are in `tests/suites`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Dir, Ran};

/// Where vitest leaves its caches and a token.
const CACHE_VARIABLES: [&str; 3] = ["TMPDIR", "HOME", "XDG_DATA_HOME"];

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
    let [_, record] = [&mut plain, &mut record].map(|command| {
        let command = command.args(args.split(' ')).current_dir(dir.path()).env("NO_COLOR", "1");
        let ran = Ran::of(command.envs(CACHE_VARIABLES.map(|name| (name, dir.path()))));
        let output = format!("{}{}", ran.stdout, ran.stderr);
        assert!(ran.code == 1 && output.contains(summary), "{output}");
        ran
    });
    assert!(record.stderr.contains(summary));
    let kept = format!("{:?}", e2ecalls::read(dir.path().join("kept")).unwrap());
    assert!(!kept.contains("s3cret"), "{kept}");
    std::fs::remove_dir_all(dir.path().join("kept")).unwrap();
    let report: Value = serde_json::from_str(&record.stdout).expect(&record.stderr);
    assert_eq!((&report["mixed_runs"], report["runs"].as_array().unwrap().len()), (&json!([]), 1));
    assert!(
        !dir.path().join("reached").exists() && !record.stderr.lines().any(is_node_warning),
        "{}",
        record.stderr
    );
    report
}

fn is_node_warning(line: &str) -> bool {
    line.contains("(node:") && line.contains("Warning")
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
    ["paged db://*@host/t?key=*#1 untested", "paged db://*@host/t?key=*#2 asserted"];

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
    // Only a teardown reaches this server, and the recorder asks nothing there.
    assert_eq!(incomplete(&report), ["unit"]);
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
    link_modules(&dir, "NODE_MODULES", &["vitest", "happy-dom"]);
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
#[ignore = "needs NODE_MODULES, with vitest and the SDK"]
fn a_server_is_listed_whichever_end_of_the_session_closes_first() {
    let dir = suite("closing");
    link_modules(&dir, "NODE_MODULES", &["vitest"]);
    let vitest = installed("NODE_MODULES").join(".bin/vitest");
    let report = recorded(&dir, &vitest, "run", "1 failed | 4 passed");
    let expected = ["client-and-server", "server", "server-and-client", "transport"]
        .map(|name| [format!("{name} add asserted"), format!("{name} unused untested")]);
    assert_eq!((cells(&report), incomplete(&report)), (expected.concat(), Vec::new()));
}

/// Gives the suite the SDK, and these packages from the directory that `variable` names.
#[cfg(unix)]
fn link_modules(dir: &Dir, variable: &str, packages: &[&str]) {
    // vitest writes in this directory, so it is not a link itself.
    let modules = dir.path().join("node_modules");
    std::fs::create_dir(&modules).unwrap();
    let own = packages.iter().map(|name| (variable, *name));
    for (variable, name) in own.chain([("NODE_MODULES", "@modelcontextprotocol")]) {
        std::os::unix::fs::symlink(installed(variable).join(name), modules.join(name)).unwrap();
    }
}

/// The status of the only run that `program` with `args` records, as the table gives it.
fn run_status(dir: &Dir, program: &Path, args: &[&str]) -> String {
    let mut record = dir.command("record --");
    let ran = Ran::of(
        record.arg(program).args(args).envs(CACHE_VARIABLES.map(|name| (name, dir.path()))),
    );
    let (_, runs) =
        ran.stdout.split_once("\nRuns\n").unwrap_or_else(|| panic!("{}{}", ran.stdout, ran.stderr));
    let rows: Vec<_> = runs.lines().skip(1).filter_map(|row| row.rsplit("  ").next()).collect();
    rows.join("\n")
}

fn incomplete(report: &Value) -> Vec<&str> {
    report["incomplete_lists"]
        .as_array()
        .unwrap()
        .iter()
        .map(|context| context["server"].as_str().unwrap())
        .collect()
}

/// Runs the suite that all the JavaScript runners share, with one of them and one version of Node.
#[cfg(unix)]
fn runner_is_recorded(
    node: &str,
    (variable, package): (&str, &str),
    args: &str,
    summary: &str,
) -> Dir {
    let dir = suite("runners");
    link_modules(&dir, variable, &[package]);
    let report = recorded(&dir, &installed(node), args, summary);
    let earned: Vec<_> =
        cells(&report).into_iter().filter(|cell| !cell.ends_with("untested")).collect();
    let expected = [
        "notes -32000 error-path",
        "notes -32001 error-path",
        "notes 404 error-path",
        "notes add asserted",
        "notes hidden asserted",
        "notes late failed",
        "notes next asserted",
        "notes purge cleanup",
        "remote add asserted",
        "restored add asserted",
        "unmocked add asserted",
    ];
    assert_eq!(earned, expected, "{node} {args}");
    assert_eq!(
        (incomplete(&report), &report["coverage"][0]["served"]),
        (vec!["remote", "unmocked"], &json!(17))
    );
    dir
}

#[test]
#[cfg(unix)]
#[ignore = "needs NODE_22, NODE_24 and NODE_26, and VITEST_3, NODE_MODULES and VITEST_5"]
fn each_vitest_is_recorded_with_its_projects() {
    let vitest = "node_modules/vitest/vitest.mjs";
    for (node, modules) in
        [("NODE_22", "VITEST_3"), ("NODE_24", "NODE_MODULES"), ("NODE_26", "VITEST_5")]
    {
        let dir = runner_is_recorded(
            node,
            (modules, "vitest"),
            &format!("{vitest} run"),
            "4 failed | 10 passed",
        );
        let status =
            run_status(&dir, &installed(node), &[vitest, "run", "--project", "one", "vitest.test"]);
        assert_eq!(status, "part: vitest.test --project one");
    }
}

#[test]
#[cfg(unix)]
#[ignore = "needs NODE_22 and NODE_26, and JEST_29 and JEST_30"]
fn each_jest_is_recorded() {
    let jest = "node_modules/jest/bin/jest.js";
    for (node, modules) in [("NODE_22", "JEST_29"), ("NODE_26", "JEST_30")] {
        let dir = runner_is_recorded(node, (modules, "jest"), jest, "2 failed, 5 passed");
        assert_eq!(run_status(&dir, &installed(node), &[jest, "-t", "adds"]), "filtered: adds");
    }
}

#[test]
#[cfg(unix)]
#[ignore = "needs NODE_22, NODE_24, NODE_26 and NODE_MODULES"]
fn node_test_is_recorded_on_each_node() {
    for node in ["NODE_22", "NODE_24", "NODE_26"] {
        let dir =
            runner_is_recorded(node, ("NODE_MODULES", "zod"), "--test node.test.mjs", "pass 5");
        let status = |args| run_status(&dir, &installed(node), args);
        assert_eq!(status(&["--test", "node.test.mjs"]), "part: without vitest.test.mjs");
        assert_eq!(
            status(&["--test", "--test-name-pattern=adds", "node.test.mjs"]),
            "filtered: --test-name-pattern=adds"
        );
    }
}

#[test]
#[ignore = "needs MCP_1_VENV and MCP_2_VENV"]
fn pytest_lists_only_inside_the_mocks_and_sees_direct_and_late_calls() {
    for venv in ["MCP_1_VENV", "MCP_2_VENV"] {
        let args = "-q --disable-plugin-autoload -p anyio.pytest_plugin";
        let report = recorded(
            &suite("kinds"),
            &installed(venv).join("bin/pytest"),
            args,
            "1 failed, 7 passed, 1 skipped",
        );
        let expected = [
            "direct inner untested",
            "direct outer direct",
            "direct plain direct",
            "remote add asserted",
            "remote late untested",
            "restored add asserted",
            "restored late untested",
            "restored greet untested",
            "shared add asserted",
            "shared late failed",
            "shared greet untested",
            "unmocked add asserted",
            "unmocked late untested",
        ];
        assert_eq!(
            (cells(&report), incomplete(&report)),
            (expected.map(String::from).into(), vec!["remote", "unmocked"])
        );
    }
}

#[test]
#[ignore = "needs MCP_1_VENV and MCP_2_VENV"]
fn a_server_object_is_listed_again_when_it_gains_a_prompt_or_a_tool() {
    for venv in ["MCP_1_VENV", "MCP_2_VENV"] {
        let pytest = installed(venv).join("bin/pytest");
        let report = recorded(&suite("growing"), &pytest, "-q", "1 failed, 10 passed");
        let grown = |server| [format!("{server} echo asserted"), format!("{server} late untested")];
        let (locked, others): (Vec<_>, Vec<_>) =
            cells(&report).into_iter().partition(|cell| cell.starts_with("locked"));
        assert_eq!(
            locked,
            ["locked echo asserted", "locked extra untested", "locked unlock asserted"]
        );
        assert_eq!(others, ["cached", "growing", "kept", "mocked"].map(grown).concat());
        assert!(incomplete(&report).is_empty());
    }
}

#[test]
#[ignore = "needs MCP_1_VENV"]
fn a_narrowed_pytest_run_is_not_called_whole() {
    let (dir, pytest) = (suite("kinds"), installed("MCP_1_VENV").join("bin/pytest"));
    for (args, status) in [
        (&["."][..], "whole"),
        (&["-m", "not slow"], "filtered: -m not slow"),
        (&["test_direct.py"], "part: without test_mocks.py"),
        (
            &["--ignore=test_mocks.py", "--deselect=test_direct.py::test_skips"],
            "part: without test_mocks.py, 1 deselected",
        ),
        (&["-x"], "part: stopped early"),
    ] {
        assert_eq!(run_status(&dir, &pytest, args), status);
    }
    let mut replaced = dir.command("record -- env PYTHONPATH=src");
    let ran = Ran::of(replaced.arg(&pytest).arg("test_direct.py"));
    assert!(
        ran.code == 1 && ran.stderr.contains("never loaded") && ran.stderr.contains("PYTHONPATH"),
        "{}",
        ran.stderr
    );
}

/// Checks the report of the suite `protocol` against that suite's two tables.
#[track_caller]
fn follows_the_protocol(report: &Value) {
    let table = |text| serde_json::from_str::<Value>(text).unwrap();
    let states = |server: &Value, kind: &str| -> Vec<_> {
        let cells = report["cells"].as_array().unwrap().iter();
        let wanted = cells.filter(|cell| cell["server"] == *server && cell["kind"] == kind);
        wanted.map(|cell| json!([cell["name"], cell["state"]])).collect()
    };
    for row in table(include_str!("../suites/protocol/servers.json")).as_array().unwrap() {
        let state = |tool| json!([tool, if tool == "a" { "asserted" } else { "untested" }]);
        let expected: Vec<_> = row["tools"].as_array().unwrap().iter().map(state).collect();
        assert_eq!(states(&row["name"], "tool"), expected, "{row}");
        let partial = report["incomplete_lists"].as_array().unwrap();
        let is_incomplete = partial.iter().any(|context| context["server"] == row["name"]);
        assert_eq!(is_incomplete, row["is_incomplete"] == true, "{row}");
    }
    for (name, row) in table(include_str!("../suites/protocol/schemas.json")).as_object().unwrap() {
        assert_eq!(tool(report, name)[2], row["arguments"], "{name}");
    }
    let subscriptions =
        [["x://denied", "error-path"], ["x://ignored", "error-path"], ["x://open", "asserted"]];
    assert_eq!(json!(states(&json!("schemas"), "subscription")), json!(subscriptions));
}

#[test]
#[ignore = "needs MCP_2_VENV"]
fn pytest_records_the_pages_schemas_and_subscriptions_of_the_newest_protocol() {
    let pytest = installed("MCP_2_VENV").join("bin/pytest");
    follows_the_protocol(&recorded(&suite("protocol"), &pytest, "-q", "1 failed, 11 passed"));
}

#[test]
#[cfg(unix)]
#[ignore = "needs NODE_24, NODE_MODULES and Python"]
fn node_records_the_pages_schemas_and_subscriptions_of_the_newest_protocol() {
    let dir = suite("protocol");
    link_modules(&dir, "NODE_MODULES", &[]);
    follows_the_protocol(&recorded(&dir, &installed("NODE_24"), "--test", "pass 10"));
}
