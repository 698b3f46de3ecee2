use std::time::Duration;

use e2e_harness::{Expect, Server, Session, T, json};
use helper_loc::helper;

use crate::{failures, mock};

#[track_caller]
fn assert_only(failures: &[String], parts: &[&str]) {
    assert!(
        failures.len() == 1 && parts.iter().all(|part| failures[0].contains(part)),
        "{failures:#?}"
    );
}

#[test]
fn a_missed_expectation_fails_at_the_callers_line_also_through_a_helper() {
    async fn must_fail(t: &T, mcp: &Session) {
        helper!();
        mcp.tool(t, "echo", json!({})).expect(Expect::ToolError).await;
    }
    let line = line!() + 3;
    let direct = failures(async |t| {
        let mcp = mock().start(t).await;
        mcp.tool(t, "fail", json!({})).await;
    });
    assert_only(
        &direct,
        &[
            &format!("failures.rs:{line}:"),
            "tools/call fail should end in ok, and ended in tool_error: out of paper",
        ],
    );
    let line = line!() + 1;
    let helped = failures(async |t| must_fail(t, &mock().start(t).await).await);
    assert_only(
        &helped,
        &[&format!("failures.rs:{line}:"), "should end in tool_error, and ended in ok"],
    );
}

#[test]
fn an_interim_result_is_not_ok() {
    for (tool, outcome) in [("ask", "input_required"), ("task", "task")] {
        let missed = failures(async |t| {
            let mcp = mock().start(t).await;
            mcp.tool(t, tool, json!({})).expect(Expect::Interim).await;
            mcp.tool(t, tool, json!({})).await;
        });
        assert_only(&missed, &[&format!("should end in ok, and ended in {outcome}")]);
    }
}

#[test]
fn a_server_that_dies_or_hangs_is_a_transport_error_with_its_stderr() {
    for (tool, last_words) in [("die", "out of memory"), ("hang", "waiting for a lock")] {
        let missed = failures(async |t| {
            mock().timeout(Duration::from_secs(2)).start(t).await.tool(t, tool, json!({})).await;
        });
        assert_only(&missed, &["ended in transport_error", last_words]);
    }
}

#[test]
fn a_server_that_cannot_start_fails_the_test_with_the_cause() {
    let start = |server: Server| {
        failures(async |t| drop(server.timeout(Duration::from_secs(2)).start(t).await))
    };
    assert_only(&start(Server::stdio("no-such-server")), &["cannot start `no-such-server`"]);
    assert_only(&start(mock().args(["crash"])), &["cannot start", "no config file"]);
    assert_only(&start(mock().args(["mute"])), &["no answer came within 2s", "waiting for a lock"]);
}

#[test]
fn arguments_that_are_no_object_are_refused() {
    let missed = failures(async |t| drop(mock().start(t).await.tool(t, "echo", json!([1])).await));
    assert_only(&missed, &["must be a JSON object, not [1]"]);
}

#[test]
#[cfg(unix)]
fn what_a_launcher_started_is_ended_too() {
    let mut pid = 0;
    crate::passes(async |t| {
        let launcher =
            Server::stdio("sh").args(["-c", "\"$0\"; true", env!("CARGO_BIN_EXE_mock-server")]);
        let mcp = launcher.timeout(Duration::from_secs(2)).start(t).await;
        pid = crate::echo(t, &mcp).await["pid"].as_u64().unwrap() as u32;
        mcp.tool(t, "hang", json!({})).expect(Expect::TransportError).await;
    });
    tidytest_tests::wait_until(|| !tidytest_tests::signals::is_running(pid));
}

#[test]
fn a_call_inside_a_combinator_fails_at_its_own_line() {
    let line = line!() + 3;
    let missed = failures(async |t| {
        let mcp = mock().start(t).await;
        let call = mcp.tool(t, "fail", json!({}));
        let _ = tokio::time::timeout(Duration::from_secs(60), call).await;
    });
    assert_only(&missed, &[&format!("failures.rs:{line}:")]);
}
