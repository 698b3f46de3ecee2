use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use e2e_harness::{Server, json};
use tidytest_tests::{Run, binary, twin};

use crate::{mock, passes, recording, report, state};

#[test]
fn a_running_server_is_recorded_over_http_through_a_fixed_port() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let port =
                std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let mut command = Command::new(env::var_os("DEMO_SERVER").unwrap());
            command
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"))
                .env("OTEL_BSP_SCHEDULE_DELAY", "100");
            let mut server = command.arg("--http").stdout(Stdio::piped()).spawn().unwrap();
            let url =
                BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            t.cleanup(move || assert!(server.kill().is_ok() && server.wait().is_ok()));

            let mcp = Server::http(url)
                .receiver_port(port)
                .span_wait(Duration::from_secs(60))
                .start(t)
                .await;
            assert_eq!(mcp.served().tools.len(), 4, "both pages");
            mcp.tool(t, "note_add", json!({"text": "x"})).await;
        });
    }) else {
        return;
    };
    recording(&twin).env("DEMO_SERVER", binary("demo-server")).run_to_end().exits(0);
    assert_eq!(state(&twin, "tool", "note_add"), "asserted");
}

#[test]
fn a_subscription_works_on_the_older_protocol() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let mcp = mock().start(t).await;
            mcp.subscribe(t, "mock://a").await;
            assert_eq!(mcp.next_update(t).await, "mock://a");
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert_eq!(state(&twin, "subscription", "mock://a"), "asserted");
}

#[test]
#[ignore = "needs EVERYTHING_SERVER, the program of @modelcontextprotocol/server-everything"]
fn a_server_from_npm_is_recorded_unchanged() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let mcp = Server::stdio(env::var_os("EVERYTHING_SERVER").unwrap())
                .span_wait(Duration::ZERO)
                .start(t)
                .await;
            assert!(mcp.tool(t, "get-sum", json!({"a": 2, "b": 3})).await.text().contains('5'));
            mcp.resource(t, "demo://resource/dynamic/text/1").await;
            mcp.subscribe(t, &mcp.served().resources[0]).await;
            mcp.prompt(t, "simple-prompt", json!({})).await;
            assert_eq!(
                mcp.complete(t, "completable-prompt", "department", "Eng").await.result.unwrap(),
                ["Engineering"]
            );
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert_eq!(
        [state(&twin, "tool", "get-sum"), state(&twin, "tool", "echo")],
        ["unobserved", "untested"]
    );
    let totals = report(&twin)["coverage"].as_array().unwrap().clone();
    let covered: Vec<_> =
        totals.iter().filter(|total| total["covered"] == 1).map(|total| &total["kind"]).collect();
    assert_eq!(covered, ["resource", "prompt", "completion", "subscription"]);
}
