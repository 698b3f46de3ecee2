//! What servers of each version of the protocol need from their client.

use e2e_harness::rmcp::model::ClientCapabilities;
use e2e_harness::{Server, json};
use tidytest_tests::{Run, twin};

use crate::{echo, failures, lines, mock, passes, recording, report, state};

#[test]
fn a_server_that_exits_at_any_first_request_but_initialize_starts() {
    for mode in ["exits", "plain"] {
        passes(async |t| {
            let seen = echo(t, &mock().args([mode]).start(t).await).await;
            assert_eq!(seen["initialize"]["protocolVersion"], "2025-11-25");
        });
    }
}

#[test]
fn the_callers_progress_token_and_capabilities_reach_the_server() {
    passes(async |t| {
        let capabilities: ClientCapabilities =
            serde_json::from_value(json!({"roots": {}})).unwrap();
        let mcp = mock().client_capabilities(capabilities).start(t).await;
        let reply = mcp.tool(t, "echo", json!({})).meta("progressToken", json!("mine")).await;
        let seen: serde_json::Value = serde_json::from_str(&reply.text()).unwrap();
        assert_eq!(seen["meta"]["progressToken"], "mine");
        assert_eq!(seen["meta"].as_object().unwrap().len(), 2, "and the trace: {seen}");
        assert_eq!(seen["initialize"]["capabilities"], json!({"roots": {}}));
    });
}

#[test]
fn a_task_is_followed_to_its_result() {
    passes(async |t| {
        let mcp = mock().args(["tasks"]).start(t).await;
        assert_eq!(mcp.tool(t, "task", json!({})).await.text(), "polled");
        assert_eq!(mcp.tool(t, "old-task", json!({})).await.text(), "fetched");
    });
}

#[test]
fn the_record_has_the_server_its_arguments_and_a_tool_that_came_later() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let mcp = mock().start(t).await;
            assert_eq!(echo(t, &mcp).await["disabled"], "false");
            mcp.tool(t, "grow", json!({"size": "s3cret"})).await;
            mcp.subscribe(t, "mock://me:s3cret@a?key=s3cret").await;
            drop(mock().name("twin").start(t).await);
        });
    }) else {
        return;
    };
    recording(&twin).env("OTEL_SDK_DISABLED", "true").run_to_end().exits(0);
    assert_eq!(state(&twin, "tool", "grown"), "untested");
    let tools = report(&twin)["tools"].as_array().unwrap().clone();
    let grow = tools.iter().filter(|tool| tool["name"] == "grow");
    let unsent = Vec::from_iter(grow.map(|tool| json!([tool["server"], tool["unsent_arguments"]])));
    assert_eq!(unsent, [json!(["mock", ["colour"]]), json!(["twin", ["colour", "size"]])]);
    assert!(!format!("{:?}", lines(&twin)).contains("s3cret"));
}

#[test]
fn a_test_that_fails_before_it_starts_a_server_shows_up_an_old_pass() {
    let Some(twin) = twin(|| {
        failures(async |t| {
            assert!(std::env::var_os("BROKEN").is_none());
            echo(t, &mock().start(t).await).await;
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    recording(&twin).env("BROKEN", "1").run_to_end();
    assert!(report(&twin)["mixed_runs"][0].as_str().unwrap().contains("more than one run"));
}

#[test]
#[ignore = "needs EVERYTHING_SERVER, the program of @modelcontextprotocol/server-everything"]
fn a_capable_client_gets_every_tool_of_a_server_from_npm_and_can_run_its_task() {
    let tasks =
        json!({"requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}});
    let all = json!({"roots": {}, "sampling": {}, "elicitation": {"form": {}, "url": {}}, "tasks": tasks});
    passes(async |t| {
        let server = Server::stdio(std::env::var_os("EVERYTHING_SERVER").unwrap());
        let mcp = server.client_capabilities(serde_json::from_value(all).unwrap()).start(t).await;
        assert_eq!(mcp.served().tools.len(), 19);
        let report = mcp.tool(t, "simulate-research-query", json!({"topic": "tides"})).await;
        assert!(report.text().contains("tides"));
    });
}
