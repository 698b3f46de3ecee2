use serde_json::json;

use crate::{Dir, asserted, call, run, session};

/// Two tools of three, and no prompt of one.
fn partly_covered() -> Dir {
    Dir::with(&[
        run(json!({})),
        session(json!({"tools": ["a", "b", "c"], "prompts": ["p"]})),
        asserted("a"),
        asserted("b"),
    ])
}

#[test]
fn check_fails_where_a_kind_is_under_the_minimum() {
    let dir = partly_covered();
    dir.says("check calls", 0, "ok");
    dir.says(
        "check calls --min-coverage 60",
        1,
        "prompt coverage is 0.0%, under 60%; not covered: p",
    );
    dir.says("check calls --min-coverage 66.6% --kind tool", 0, "ok");
    dir.says("check calls --min-coverage 66.7 --kind tool", 1, "tool coverage is 66.6%");
}

#[test]
fn a_minimum_over_nothing_does_not_pass() {
    partly_covered().file("c.json", r#"{"x": ["typo"]}"#).says(
        "check calls --min-coverage 1 --catalog c.json",
        1,
        "no action is known",
    );
    partly_covered().says(
        "check calls --min-coverage 1 --kind resource",
        1,
        "no resource is known to be served",
    );
    partly_covered().says("check calls --min-coverage 1 --kind action", 2, "needs `--catalog`");
    Dir::with(&[run(json!({})), asserted("a")]).says(
        "check calls --min-coverage 1",
        1,
        "no session lists anything",
    );
}

#[test]
fn an_exemption_excuses_a_gap_until_it_is_no_longer_needed() {
    let check = |entries: &[(&str, &str, &str)], code, text| {
        let list: Vec<_> = entries
            .iter()
            .map(|(kind, name, reason)| json!({"kind": kind, "name": name, "reason": reason}))
            .collect();
        partly_covered().file("exempt.json", json!(list).to_string()).says(
            "check calls --min-coverage 100 --exempt exempt.json",
            code,
            text,
        );
    };
    let (tool, prompt) = (("tool", "c", "costs money"), ("prompt", "p", "needs a person"));
    check(&[tool, prompt], 0, "ok");
    check(&[tool], 1, "prompt coverage");
    check(&[tool, prompt, ("tool", "gone", "old")], 1, "no session serves it");
    check(&[("tool", "c", " ")], 2, "has an empty reason");
    check(&[("tol", "c", "typo")], 2, "unknown variant `tol`");
}

#[test]
fn check_fails_on_a_run_that_proves_nothing() {
    Dir::with(&[run(json!({"status": "refused", "reason": "no licence"})), asserted("a")]).says(
        "check calls",
        1,
        "refused to run: no licence",
    );
    Dir::with(&[run(json!({"filter": "issues"})), asserted("a")]).says(
        "check calls",
        1,
        "with the filter issues",
    );
    Dir::with(&[run(json!({})), call("a", json!({"purpose": "sweep"}))]).says(
        "check calls",
        1,
        "no test made a call",
    );
}

#[test]
fn mixed_runs_are_said_first_and_fail_the_check() {
    let with = |fields, test| {
        let other = run(fields) + &call("a", json!({"test": test}));
        Dir::with(&[run(json!({"commit": "c1"})), asserted("a")]).file("calls/calls-2.jsonl", other)
    };
    let later = "20260102t090405z-two-suite";
    for (dir, sign) in [
        (with(json!({"commit": "c2"}), "u"), "the commits differ: c1, c2"),
        (with(json!({"run_id": later}), "t"), "the test t appears"),
        (with(json!({"run_id": "20260102t090406z-two-suite"}), "u"), "more than 6 hours apart"),
    ] {
        dir.says("check calls", 1, sign);
        dir.says("diff calls calls", 1, sign);
        assert!(dir.audit("report calls").stdout.starts_with("warning: The input mixes runs"));
    }
    // A partition, a retry, another package and another runtime are all one run.
    with(json!({"run_id": later}), "u").says("check calls", 0, "ok");
    with(json!({"run_id": "20260102t040000z-one-suite"}), "t").says("check calls", 0, "ok");
    with(json!({"run_id": later, "package": "other"}), "t").says("check calls", 0, "ok");
    with(json!({"run_id": later, "tier": "paid"}), "t").says("check calls", 0, "ok");
}

#[test]
fn a_shard_with_no_run_line_belongs_to_the_runs_of_its_directory() {
    let later = run(json!({"run_id": "20260102t090405z-two-suite"}));
    for (test, status, sign) in [("t", 1, "the test t appears"), ("u", 0, "ok")] {
        Dir::with(&[run(json!({})), asserted("a")])
            .file("later/calls-main.jsonl", later.clone())
            .file("later/calls-worker.jsonl", call("a", json!({"test": test})))
            .says("check calls later", status, sign);
    }
}

#[test]
fn diff_fails_where_an_actions_state_fell() {
    let old = [
        run(json!({})),
        asserted("same"),
        asserted("weaker"),
        asserted("gone"),
        call("", json!({"action": "better"})),
    ];
    let dir = Dir::with(&[
        run(json!({})),
        asserted("same"),
        asserted("better"),
        asserted("new"),
        call("", json!({"action": "weaker"})),
    ])
    .file("old/calls-1.jsonl", old.concat().replace("\"schema\":2", "\"schema\":1"));
    let ran = dir.audit("diff old calls");
    let expected = "error: the action gone fell from asserted to absent in oss/free flat default classic\n\
                    error: the action weaker fell from asserted to unobserved in oss/free flat default classic\n";
    assert_eq!((ran.code, ran.stderr.as_str()), (1, expected));
    assert!(!dir.audit("diff old calls --count-unobserved").stderr.contains("weaker"));
    dir.says("diff calls calls", 0, "none of the 4 cells fell");
    dir.says("diff calls old", 2, "schema 1 is too old");
}

#[test]
fn diff_fails_where_any_kind_fell() {
    let shard = |status| {
        let served = json!({"tools": ["a"], "prompts": ["p"], "tool_arguments": [{"tool": "a", "names": ["x"]}]});
        let prompt = json!({"method": "prompts/get", "target": "p", "test_status": status});
        let tool = json!({"arguments": ["x"], "test_status": status});
        [run(json!({})), session(served), call("", prompt), call("a", tool)]
    };
    let dir = Dir::with(&shard("failed")).file("old/calls-1.jsonl", shard("passed").concat());
    for fall in ["tool a fell from asserted to failed", "prompt p fell", "argument a x fell"] {
        dir.says("diff old calls", 1, fall);
    }
}

#[test]
fn an_exemption_takes_a_covered_tool_out_of_the_share() {
    let dir = Dir::with(&[
        run(json!({})),
        session(json!({"tools": ["add", "remove", "fake"]})),
        asserted("add"),
        asserted("fake"),
    ])
    .file("exempt.json", r#"[{"kind": "tool", "name": "fake", "reason": "only a test has it"}]"#);
    dir.says("check calls --min-coverage 60", 0, "ok");
    dir.says("check calls --min-coverage 60 --exempt exempt.json", 1, "tool coverage is 50.0%");
    assert!(dir.audit("report calls --exempt exempt.json").stdout.contains("1 of 2"));
}

#[test]
fn one_server_can_be_graded_alone() {
    let stub =
        session(json!({"label": "stub", "server": "stub", "tools": ["x"], "incomplete": true}));
    let notes = session(json!({"server": "notes", "tools": ["add"]}));
    let dir = Dir::with(&[run(json!({})), notes, stub, call("add", json!({"session": "main"}))]);
    dir.says("check calls --min-coverage 100", 1, "not covered: x");
    dir.says("check calls --min-coverage 100 --server notes", 0, "ok");
    dir.says("report calls --server note", 2, r#"the shards have ["notes", "stub"]"#);
}

#[test]
fn a_part_of_a_suite_passes_the_gate_and_is_not_called_whole() {
    let dir = Dir::with(&[
        run(json!({})),
        run(json!({"selection": "--shard 1/2"})),
        session(json!({"tools": ["a"]})),
        asserted("a"),
    ]);
    dir.says("check calls", 0, "the parts that were given");
    let table = dir.audit("report calls").stdout;
    assert!(table.contains("part: --shard 1/2") && !table.contains("whole"), "{table}");
}
