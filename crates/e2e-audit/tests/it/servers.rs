use serde_json::json;

use crate::{Dir, call, dispatch, run, session};

fn server(name: &str, label: &str) -> String {
    session(json!({"server": name, "label": label, "tools": ["a"]}))
}

fn states(dir: &Dir) -> Vec<String> {
    let report = dir.json("calls");
    let cells = report["cells"].as_array().unwrap().iter();
    cells.map(|cell| format!("{} {}", cell["server"], cell["state"]).replace('"', "")).collect()
}

#[test]
fn servers_with_the_same_tool_stay_apart() {
    let to = |label| call("a", json!({"session": label}));
    let dir = Dir::with(&[run(json!({})), server("one", "1"), server("two", "2"), to("1")]);
    assert_eq!(states(&dir), ["one asserted", "two untested"]);
    dir.says("check calls --min-coverage 100", 1, "tool coverage is 50.0%");

    // A label that two shards share means each one's own server.
    let dir = Dir::with(&[run(json!({})), server("one", "main"), to("main")]);
    let dir = dir.file("calls/calls-2.jsonl", run(json!({})) + &server("two", "main"));
    assert_eq!(states(&dir), ["one asserted", "two untested"]);

    // A call that could be either's, or a third's, counts for neither, and shows under no server.
    for label in ["", "unlisted"] {
        let dir = Dir::with(&[run(json!({})), server("one", "1"), server("two", "2"), to(label)]);
        assert_eq!(states(&dir), ["null asserted", "one untested", "two untested"]);
    }
}

#[test]
fn diff_compares_each_server_and_takes_shards_that_name_none() {
    let both = |called: &[&str]| {
        let calls = called.iter().map(|label| call("a", json!({"session": label})));
        run(json!({})) + &server("one", "1") + &server("two", "2") + &String::from_iter(calls)
    };
    let unnamed = run(json!({})) + &session(json!({"tools": ["a"]})) + &call("a", json!({}));
    let dir = Dir::with(&[both(&["1"])]).file("both/calls-1.jsonl", both(&["1", "2"]));
    let dir = dir.file("unnamed/calls-1.jsonl", unnamed).file("none/calls-1.jsonl", both(&[]));
    dir.says("diff both calls", 1, "the tool a fell from asserted to untested in two oss/free");
    dir.says("diff unnamed calls", 0, "ok");
    dir.says("diff unnamed none", 1, "the tool a fell");
    dir.says("diff none calls", 1, "nothing to compare");
}

#[test]
fn a_reply_covers_a_tool_unless_its_span_names_another() {
    let traced = |tool| call(tool, json!({"trace_id": tool}));
    let dir = Dir::with(&[
        run(json!({})),
        session(json!({"tools": ["nested", "silent", "swapped"]})),
        traced("silent"),
        traced("swapped"),
        dispatch("swapped", json!({"tool": "silent"})),
        traced("nested"),
        dispatch("nested", json!({"tool": "nested"})),
        dispatch("nested", json!({"tool": "inner"})),
    ]);
    let expected = ["tool nested asserted", "tool silent asserted", "tool swapped unobserved"];
    assert_eq!(dir.cells("calls"), expected);
    dir.says("check calls --min-coverage 100 --count-unobserved", 1, "not covered: swapped");
}

#[test]
fn arguments_and_error_paths_are_gated_on_request() {
    let declared = json!([{"tool": "a", "names": ["x", "y", "z"]}]);
    let dir = Dir::with(&[
        run(json!({})),
        session(json!({"tools": ["a", "b"], "tool_arguments": declared})),
        call("a", json!({"arguments": ["x", "undeclared"]})),
        call("a", json!({"arguments": ["y"], "outcome": "tool_error"})),
        call("a", json!({"arguments": ["z"], "test_status": "failed"})),
        call("b", json!({"arguments": ["z"]})),
    ]);
    dir.says("check calls --min-coverage 100", 0, "ok");
    let check = |kind| format!("check calls --min-coverage 100 --kind {kind}");
    dir.says(&check("argument"), 1, "argument coverage is 66.6%, under 100%; not covered: a z");
    dir.says(&check("error-path"), 1, "error-path coverage is 50.0%, under 100%; not covered: b");
    let dir =
        dir.file("exempt.json", r#"[{"kind": "argument", "name": "a z", "reason": "costly"}]"#);
    dir.says(&check("argument --exempt exempt.json"), 0, "ok");
}

#[test]
fn a_kind_that_is_only_advertised_is_gated_on_request() {
    let lines = |calls: &[String]| {
        let served = session(json!({"tools": ["a"], "subscribable_kinds": ["x://1", "x://2"]}));
        Dir::with(&[&[run(json!({})), served, call("a", json!({}))], calls].concat())
    };
    lines(&[]).says("check calls --min-coverage 100", 0, "ok");
    lines(&[]).says("check calls --min-coverage 1 --kind subscription", 1, "coverage is 0.0%");
    let used = call("", json!({"method": "resources/subscribe", "target": "x://1"}));
    lines(&[used]).says("check calls --min-coverage 100", 1, "subscription coverage is 50.0%");
}

#[test]
fn a_subscription_counts_for_the_kind_of_thing_that_its_template_names() {
    let templates = ["x://board/{b}/task/{t}", "x://board/{b}"];
    let dir = Dir::with(&[
        run(json!({})),
        session(json!({"resource_templates": templates, "subscribable_kinds": ["task", "board"]})),
        call("", json!({"method": "resources/subscribe", "target": "x://board/7/task/2"})),
    ]);
    assert_eq!(
        dir.cells("calls")[2..],
        ["subscription board untested", "subscription task asserted"]
    );
}

#[test]
fn each_read_finds_its_own_among_many_templates() {
    let templates = Vec::from_iter((0..500).map(|n| format!("x://{{org}}/r{n}/{{id}}")));
    let read =
        |n| call("", json!({"method": "resources/read", "target": format!("x://o/r{n}/{n}")}));
    let head = run(json!({})) + &session(json!({"resource_templates": templates}));
    let dir = Dir::with(&[head, (0..500).step_by(2).map(read).collect()]);
    assert_eq!(dir.json("calls")["coverage"][0]["covered"], 250);
}

#[test]
fn a_server_that_no_session_listed_whole_fails_the_gate() {
    let partly = session(json!({"server": "one", "tools": ["a"], "incomplete": true}));
    let dir = Dir::with(&[run(json!({})), partly, call("a", json!({}))]);
    dir.says("check calls", 1, "no session could list all that is served in one ");
    assert!(dir.audit("report calls").stdout.starts_with("warning: No session could list"));
    dir.file("calls/calls-2.jsonl", server("one", "main")).says("check calls", 0, "ok");
}

#[test]
fn the_whole_list_of_one_unnamed_server_does_not_vouch_for_anothers() {
    let whole = session(json!({"tools": ["a", "b"]}));
    for (partial, code, text) in [("a", 0, "ok"), ("other", 1, "no session could list")] {
        let partial = session(json!({"tools": [partial], "incomplete": true}));
        let dir = Dir::with(&[run(json!({})), whole.clone(), partial, call("a", json!({}))]);
        dir.says("check calls", code, text);
    }
}
