use std::time::Duration;
use std::{env, fs};

use e2e_harness::{Suite, T, json};
use e2ecalls::{Line, RunStatus};
use tidytest_tests::{Run, contents, twin};

use crate::{block_on, echo, failures, lines, mock, passes, recording, report, state};

#[test]
fn only_a_test_that_ran_to_a_pass_earns_credit() {
    async fn body(t: &T) -> Result<(), &'static str> {
        let mcp = mock().start(t).await;
        let way = env::var("WAY").unwrap();
        if way == "subtest skips" {
            t.run_async("sub", async |t| {
                echo(t, &mcp).await;
                t.skip("not today")
            })
            .await;
            return Ok(());
        }
        echo(t, &mcp).await;
        let test = t.clone();
        match way.as_str() {
            "panics" => panic!("on purpose"),
            "returns Err" => return Err("on purpose"),
            "records an error" => t.error("on purpose"),
            "fails in a clean-up" => t.cleanup(move || test.error("on purpose")),
            "skips" => t.skip("not today"),
            "is cancelled" => {
                fs::write("cancel", "").unwrap();
                std::future::pending().await
            }
            "is killed" => std::process::abort(),
            _ => {}
        }
        Ok(())
    }
    let Some(twin) = twin(|| {
        // A neighbour that passes, so that the tool is known to be served.
        passes(async |t| drop(mock().start(t).await));
        let cancelled = async {
            while !fs::exists("cancel").unwrap() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        block_on(async {
            tokio::select! {
                outcome = e2e_harness::test(body) => drop(outcome.into_failures()),
                () = cancelled => fs::remove_file("cancel").unwrap(),
            }
        });
    }) else {
        return;
    };
    for (way, expected) in [
        ("passes", "asserted"),
        ("panics", "failed"),
        ("returns Err", "failed"),
        ("records an error", "failed"),
        ("fails in a clean-up", "failed"),
        ("is cancelled", "failed"),
        ("skips", "skipped"),
        ("subtest skips", "skipped"),
        ("is killed", "untested"),
    ] {
        let ran = recording(&twin).env("WAY", way).run_to_end();
        assert_eq!(ran.status.success(), way != "is killed", "{way}: {ran}");
        assert_eq!(state(&twin, "tool", "echo"), expected, "{way}");
        let sessions = lines(&twin).into_iter().filter(|line| matches!(line, Line::Session(_)));
        assert_eq!(sessions.count(), if way == "is killed" { 1 } else { 2 }, "{way}");
        assert_eq!(
            report(&twin)["skips"].as_array().unwrap().len(),
            usize::from(way.ends_with("skips")),
            "{way}"
        );
        fs::remove_dir_all(twin.outside("calls")).unwrap();
    }
}

#[test]
fn a_silent_server_is_unobserved_and_a_session_with_no_call_is_idle() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            mock().mode("unused").start(t).await;
            echo(t, &mock().start(t).await).await;
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    let report = report(&twin);
    assert_eq!(
        [&report["unobserved_sessions"][0]["mode"], &report["idle_sessions"][0]["mode"]],
        ["default", "unused"]
    );
}

#[test]
fn a_call_is_recorded_after_the_run_line_with_names_and_no_values() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let mcp = mock().env("TOKEN", "hunter2").start(t).await;
            t.run_async("sub", async |t| {
                let seen = mcp
                    .tool(t, "echo", json!({"z": "hunter2", "a": {"b": "hunter2"}}))
                    .meta("mine", json!(1))
                    .await
                    .text();
                assert!(
                    seen.contains(r#""mine":1"#) && seen.contains(r#""traceparent":"00-"#),
                    "{seen}"
                );
            })
            .await;
        });
    }) else {
        return;
    };
    recording(&twin).env("E2E_COMMIT", "c0ffee").run_to_end().exits(0);
    let [Line::Run(run), Line::Session(session), Line::Call(call)] = &lines(&twin)[..] else {
        panic!("{:?}", lines(&twin))
    };
    let name = std::thread::current().name().unwrap().to_owned();
    assert_eq!(
        [&run.commit, &run.package, &run.filter, &call.test],
        ["c0ffee", "mcp-tests::harness", &name, &name]
    );
    assert_eq!((&call.arguments, call.trace_id.len()), (&vec!["a".to_owned(), "z".to_owned()], 32));
    assert_eq!(
        (&session.subscribable_kinds, &call.session),
        (&vec!["mock://a".to_owned()], &session.label)
    );
    assert!(!format!("{:?}", lines(&twin)).contains("hunter2"));
}

#[test]
fn with_recording_off_nothing_is_written_and_no_receiver_starts() {
    let Some(twin) = twin(|| {
        // If a receiver were started, it could not have this port.
        let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        passes(async |t| {
            let mcp = mock().receiver_port(taken.local_addr().unwrap().port()).start(t).await;
            assert!(echo(t, &mcp).await["endpoint"].is_null());
        });
    }) else {
        return;
    };
    let before = contents(twin.outside(""));
    twin.command().env_remove("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").run_to_end().exits(0);
    assert!(contents(twin.outside("")) == before);
    recording(&twin).run_to_end().exits(101).prints("cannot receive spans on port");
}

#[test]
fn a_suite_that_refuses_skips_its_tests_and_says_why() {
    let Some(twin) = twin(|| {
        let refusing = Suite::new().runtime("oss", "free").refuse("no licence");
        assert_eq!(block_on(refusing.test(async |t| t.error("it ran"))).into_failures(), [""; 0]);
        assert!(failures(async |_| {})[0].contains("must share one `Suite`"));
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0).says(": no licence");
    let [Line::Run(run), Line::Skip(skip)] = &lines(&twin)[..] else {
        panic!("{:?}", lines(&twin))
    };
    assert_eq!(
        (&run.status, &*run.edition, &*run.reason, &*skip.reason),
        (&RunStatus::Refused, "oss", "no licence", "no licence")
    );
}

#[test]
fn a_relative_directory_fails_the_test_and_names_the_variable() {
    let Some(twin) = twin(|| passes(async |_| {})) else { return };
    twin.command()
        .env(e2ecalls::DIR_VARIABLE, "calls")
        .run_to_end()
        .exits(101)
        .prints("TIDYTEST_E2E_CALLS_DIR must be an absolute path");
}

#[test]
fn a_call_in_a_clean_up_earns_no_more_than_that() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let (mcp, test) = (mock().start(t).await, t.clone());
            t.cleanup_async(async move { drop(echo(&test, &mcp).await) });
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert_eq!(state(&twin, "tool", "echo"), "cleanup");
}

#[test]
fn an_earlier_pass_does_not_hide_a_server_that_no_longer_starts() {
    let Some(twin) = twin(|| {
        drop(failures(async |t| drop(echo(t, &mock().args(env::var("MODE")).start(t).await).await)))
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    recording(&twin).env("MODE", "crash").run_to_end().exits(0);
    assert_eq!(report(&twin)["mixed_runs"].as_array().unwrap().len(), 1);
}
