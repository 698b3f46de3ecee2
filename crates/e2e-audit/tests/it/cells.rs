use serde_json::json;

use crate::{Dir, asserted, call, dispatch, line, run, session};

#[test]
fn a_cell_has_its_best_state_and_the_tests_that_earned_that() {
    let dir = Dir::with(&[
        call("a", json!({"test": "weaker", "outcome": "tool_error"})),
        call("a", json!({"test": "z", "dispatched": "a.run"})),
        call("a", json!({"test": "b", "dispatched": "a.run"})),
        asserted("unlisted"),
        session(json!({"tools": ["a", "b"]})),
        run(json!({})),
    ]);
    assert_eq!(
        dir.cells("calls"),
        [
            "tool a asserted",
            "tool b untested",
            "tool unlisted asserted",
            "action a.run asserted",
            "action unlisted asserted"
        ]
    );
    let report = dir.json("calls");
    let first = json!({"server": null, "runtime": "oss/free", "surface": "flat", "mode": "default", "credential": "classic",
        "kind": "tool", "name": "a", "state": "asserted", "served": true, "listed": true, "exempt": false, "tests": ["b", "z"]});
    assert_eq!((&report["version"], &report["cells"][0]), (&json!(1), &first));
    assert_eq!(
        [&report["coverage"][0]["percent"], &report["coverage"][1]["percent"]],
        [&json!(200.0 / 3.0), &json!(null)]
    );
}

#[test]
fn a_call_takes_the_dispatch_line_of_its_trace_from_any_shard() {
    let traced = |tool, outcome| {
        call(tool, json!({"trace_id": tool, "action": "asked", "outcome": outcome}))
    };
    let late = [
        dispatch("joined", json!({"action": "ran"})),
        dispatch("refused", json!({"action": "denied", "refusal_reason": "read_only"})),
        dispatch("bare", json!({"tool": "bare"})),
        dispatch("", json!({"action": "nobody's"})),
    ];
    let dir = Dir::with(&[
        run(json!({})),
        session(json!({"tools": ["joined", "refused", "bare", "untraced"]})),
        traced("joined", "ok"),
        traced("refused", "tool_error"),
        traced("bare", "ok"),
        call("untraced", json!({})),
        call("bare", json!({"trace_id": "bare"})),
    ])
    .file("late/calls-2.jsonl", late.concat());
    let tools = [
        "tool bare asserted",
        "tool joined asserted",
        "tool refused refused",
        "tool untraced asserted",
    ];
    let actions = [
        "action asked unobserved",
        "action bare asserted",
        "action denied refused",
        "action ran asserted",
    ];
    assert_eq!(dir.cells("calls late"), [&tools[..], &actions].concat());
    assert_eq!(
        dir.json("calls late")["rewrites"],
        json!([{"asked": "asked", "ran": "denied"}, {"asked": "asked", "ran": "ran"}])
    );
    assert_eq!(dir.json("calls late --count-unobserved")["coverage"][1]["covered"], 3);
}

#[test]
fn a_target_counts_for_its_own_kind_only() {
    let target = |method, target| call("", json!({"method": method, "target": target}));
    let dir = Dir::with(&[
        run(json!({})),
        session(
            json!({"resources": ["x://p/all"], "resource_templates": ["x://p/{id}", "x://q/{id}"], "prompts": ["ask", "tell"],
            "completions": ["ask topic"], "subscribable_kinds": ["x://p/all", "x://p/{id}"]}),
        ),
        target("resources/read", "x://p/all"),
        target("resources/read", "x://q/7"),
        target("resources/subscribe", "x://p/7"),
        target("prompts/get", "ask"),
        target("completion/complete", "ask topic"),
        target("ping", "tell"),
    ]);
    let expected = [
        "resource x://p/all asserted",
        "resource x://p/{id} untested",
        "resource x://q/{id} asserted",
        "prompt ask asserted",
        "prompt tell untested",
        "completion ask topic asserted",
        "subscription x://p/all untested",
        "subscription x://p/{id} asserted",
    ];
    assert_eq!(dir.cells("calls"), expected);
}

#[test]
fn each_context_has_cells_of_its_own() {
    let dir = Dir::with(&[run(json!({})), session(json!({"tools": ["a"]})), asserted("a")]);
    let others = [
        json!({"mode": "safe"}),
        json!({"surface": "meta"}),
        json!({"credential": "fine-grained"}),
    ];
    let mut lines = others
        .map(|mut fields| {
            fields["tools"] = json!(["a"]);
            session(fields)
        })
        .concat();
    lines += &run(json!({}));
    let dir = dir.file("calls/calls-2.jsonl", lines);
    let dir = dir.file(
        "calls/calls-3.jsonl",
        run(json!({"tier": "paid"})) + &session(json!({"tools": ["a"]})),
    );
    assert_eq!(
        dir.json("calls")["coverage"][0],
        json!({"kind": "tool", "served": 5, "total_known": true, "covered": 1, "unobserved": 0, "percent": 20.0})
    );
}

#[test]
fn a_catalogs_action_is_served_where_one_of_its_tools_is_listed() {
    let catalog = r#"{"a": ["gone"], "b": ["gone", "a"], "c": ["gone"], "a": ["a"]}"#;
    let utf16: Vec<u8> = "\u{feff}"
        .encode_utf16()
        .chain(catalog.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [catalog.into(), format!("\u{feff}{catalog}\r\n").into_bytes(), utf16] {
        let dir = Dir::with(&[
            run(json!({})),
            session(json!({"tools": ["a"]})),
            asserted("a"),
            asserted("extra"),
        ]);
        let dir = dir.file("catalog.json", saved);
        let actions =
            ["action a asserted", "action b untested", "action c absent", "action extra asserted"];
        assert_eq!(dir.cells("calls --catalog catalog.json")[2..], actions);
        assert_eq!(dir.json("calls --catalog catalog.json")["coverage"][1]["percent"], 50.0);
    }
}

#[test]
fn a_shard_with_no_run_line_takes_the_runtime_that_its_directory_agrees_on() {
    let dir =
        Dir::with(&[asserted("a")]).file("calls/sub/calls-1.jsonl", run(json!({"tier": "other"})));
    dir.says("report calls", 2, "no other shard in its directory names a runtime");
    let refused = run(json!({"edition": "", "tier": "", "status": "refused"}));
    let dir = dir.file("calls/calls-2.jsonl", run(json!({}))).file("calls/calls-3.jsonl", refused);
    assert_eq!(dir.json("calls")["cells"][0]["runtime"], "oss/free");
    dir.file("calls/calls-4.jsonl", run(json!({"tier": "paid"}))).says(
        "report calls",
        2,
        "disagree: oss/free, oss/paid",
    );
    Dir::with(&[run(json!({})), run(json!({"tier": "paid"}))]).says(
        "report calls",
        2,
        "its run lines disagree",
    );
}

#[test]
fn a_session_is_unobserved_or_idle_over_all_its_processes() {
    let silent =
        |label, idle| session(json!({"label": label, "dispatch_observed": false, "idle": idle}));
    let lines = [
        run(json!({})),
        silent("main", false),
        session(json!({})),
        silent("mute", true),
        silent("mute", false),
        silent("lazy", true),
    ];
    let report = Dir::with(&lines).json("calls");
    let labels = |key: &str| {
        report[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|session| session["label"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!([labels("unobserved_sessions"), labels("idle_sessions")], [["mute"], ["lazy"]]);
}

#[test]
fn unreadable_input_exits_2_and_names_the_cause() {
    let good = [run(json!({})), asserted("a")];
    Dir::with(&good).says(
        "report calls missing",
        2,
        "no calls-*.jsonl under \"missing\"; was TIDYTEST_E2E_CALLS_DIR set",
    );
    Dir::with(&[run(json!({})), line("span", json!({}), json!({}))]).says(
        "check calls",
        2,
        "calls-1.jsonl:2: unknown type",
    );
    Dir::with(&good).file("c.json", "[]").says(
        "report calls --catalog c.json",
        2,
        "must be a JSON object",
    );
    Dir::with(&good).says("check calls --min-coverage 101", 2, "from 0 to 100");

    let torn = Dir::with(&[good.concat(), asserted("b")[..40].to_owned()]);
    torn.says("report calls", 2, "calls-1.jsonl:3: the last line is torn");
    assert_eq!(torn.cells("calls --allow-torn"), ["tool a asserted", "action a asserted"]);
    assert!(
        torn.audit("report calls --allow-torn").stdout.starts_with("warning: The torn last line")
    );
}

#[test]
fn a_large_shard_is_read_whole_and_its_first_bad_line_is_numbered_truly() {
    let mut lines: Vec<_> = (0..6000)
        .map(|n| call("", json!({"dispatched": format!("a{n}"), "padding": "x".repeat(1000)})))
        .collect();
    lines.push(run(json!({})));
    assert_eq!(Dir::with(&lines).json("calls")["coverage"][0]["covered"], 6000);
    for bad in [3000, 5999] {
        lines[bad] = "bad\n".to_owned();
    }
    Dir::with(&lines).says("report calls", 2, "calls-1.jsonl:3001: ");
}

#[test]
fn a_call_that_no_list_has_shows_and_counts_only_if_it_was_answered() {
    let resource = json!({"method": "resources/read", "target": "x://1"});
    let dir = Dir::with(&[
        run(json!({})),
        session(json!({"tools": ["listed"]})),
        call("hidden", json!({"outcome": "tool_error"})),
        call("hidden", json!({})),
        call("unknown", json!({"outcome": "protocol_error"})),
        call("", resource),
    ]);
    let expected = [
        "tool hidden asserted",
        "tool listed untested",
        "tool unknown error-path",
        "resource x://1 asserted",
    ];
    assert_eq!(dir.cells("calls"), expected);
    let coverage = &dir.json("calls")["coverage"];
    assert_eq!(
        *coverage,
        json!([{"kind": "tool", "served": 2, "total_known": false, "covered": 1, "unobserved": 0, "percent": 50.0}])
    );
    let table = dir.audit("report calls").stdout;
    assert!(
        table.contains("1 of at least 2") && table.contains("Called, but not listed"),
        "{table}"
    );
}

#[test]
fn a_direct_call_is_covered_only_on_request() {
    let dir = Dir::with(&[
        run(json!({})),
        session(json!({"tools": ["a"]})),
        call("a", json!({"direct": true})),
    ]);
    assert_eq!(dir.cells("calls"), ["tool a direct"]);
    dir.says("check calls --min-coverage 100", 1, "not covered: a");
    dir.says("check calls --min-coverage 100 --count-direct", 0, "ok");
}
