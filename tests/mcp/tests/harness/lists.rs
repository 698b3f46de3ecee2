//! What a server lists, from the tables that the Python and Node recorders are tested with.

use e2e_harness::{Server, json};
use serde_json::Value;
use tidytest_tests::{Run, twin, workspace};

use crate::{passes, recording, report};

fn table(name: &str) -> Value {
    let path = workspace().join("crates/e2e-audit/tests/suites/protocol").join(name);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn scripted(row: &Value) -> Server {
    Server::stdio(env!("CARGO_BIN_EXE_scripted-server")).args([row.to_string()])
}

#[test]
fn a_list_ends_only_at_a_page_with_no_cursor_and_needs_no_servers_name() {
    let rows = table("servers.json").as_array().unwrap().clone();
    let Some(twin) = twin(|| {
        for row in &rows {
            passes(async |t| drop(scripted(row).start(t).await.tool(t, "a", json!({})).await));
        }
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    let report = report(&twin);
    for row in &rows {
        let server = row["name"].as_str().unwrap_or("scripted-server");
        let of_server = |key: &str| {
            report[key].as_array().unwrap().iter().filter(|entry| entry["server"] == server)
        };
        let tools = of_server("tools").map(|tool| json!([tool["name"], tool["success_tested"]]));
        let expected =
            row["tools"].as_array().unwrap().iter().map(|name| json!([name, name == "a"]));
        assert_eq!(Vec::from_iter(tools), Vec::from_iter(expected), "{row}");
        let is_incomplete = of_server("incomplete_lists").next().is_some();
        assert_eq!(is_incomplete, row["is_incomplete"] == true, "{row}");
    }
}

#[test]
fn the_arguments_in_a_schemas_branches_and_references_are_cells() {
    let schemas = table("schemas.json").as_object().unwrap().clone();
    let row = json!({"schemas": schemas, "pages": [{"tools": Vec::from_iter(schemas.keys())}]});
    let Some(twin) = twin(|| passes(async |t| drop(scripted(&row).start(t).await))) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    let tools = report(&twin)["tools"].as_array().unwrap().clone();
    for (name, row) in &schemas {
        let tool = tools.iter().find(|tool| tool["name"] == *name).unwrap();
        assert_eq!(tool["arguments"], row["arguments"], "{name}");
    }
}
