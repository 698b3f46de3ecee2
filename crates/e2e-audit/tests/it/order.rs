//! A report depends on what the shards say, and not on their order or on copies.

use e2e_audit::{CallIndex, Format, Options, Reading, audit, render};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::{Dir, call, dispatch, line, run, session};

fn any_line() -> impl Strategy<Value = String> {
    let name = || select(&["", "a", "b", "c"][..]);
    let how = (
        select(&["test", "sweep", "cleanup"][..]),
        select(&["ok", "tool_error", "preview"][..]),
        select(&["passed", "failed"][..]),
    );
    prop_oneof![
        4 => ([name(), name(), name(), name(), name(), name()], how).prop_map(|([tool, test, action, dispatched, trace_id, mode], how)| {
            call(tool, json!({"session": test, "test": test, "action": action, "dispatched": dispatched, "trace_id": trace_id, "mode": mode,
                "purpose": how.0, "outcome": how.1, "test_status": how.2}))
        }),
        2 => [name(), name(), name(), name()].prop_map(|[trace, tool, action, reason]| dispatch(trace, json!({"tool": tool, "action": action, "refusal_reason": reason}))),
        2 => ([name(), name(), name()], any::<[bool; 2]>()).prop_map(|([a, b, mode], [seen, idle])| {
            session(json!({"tools": [a, b], "server": a, "label": b, "mode": mode, "dispatch_observed": seen, "idle": idle}))
        }),
        1 => [name(), name()].prop_map(|[test, reason]| line("skip", json!({}), json!({"test": test, "reason": reason}))),
    ]
}

fn any_shard() -> impl Strategy<Value = String> {
    (prop::collection::vec(any_line(), 0..12), [1..3u8, 1..3, 1..3]).prop_map(|(lines, [tier, day, hash])| {
        lines.concat() + &run(json!({"tier": tier.to_string(), "run_id": format!("2026010{day}t000000z-{hash}-suite")}))
    })
}

fn reports<'s>(shards: impl Iterator<Item = &'s String>) -> [String; 3] {
    let dir = shards.enumerate().fold(Dir::with(&[]), |dir, (n, shard)| {
        dir.file(&format!("calls/calls-{n}x.jsonl"), shard)
    });
    let (index, options) =
        (CallIndex::read(&[dir.path()], Reading::default()).unwrap(), Options::default());
    let report = |index: &CallIndex, format| {
        let mut text = Vec::new();
        render(&audit(index, &options), format, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    };
    let nameless =
        CallIndex::read(&[dir.path()], Reading { drops_tests: true, ..Reading::default() })
            .unwrap();
    assert_eq!(
        report(&nameless, Format::Table),
        report(&index, Format::Table),
        "the table needs no test's name"
    );
    [Format::Json, Format::Table, Format::Html].map(|format| report(&index, format))
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn shuffling_and_copying_shards_changes_nothing(
        (shards, shuffled) in prop::collection::vec(any_shard(), 1..5).prop_flat_map(|shards| (Just(shards.clone()), Just(shards).prop_shuffle())),
        copies in 0..3usize,
    ) {
        prop_assert_eq!(reports(shards.iter()), reports(shuffled.iter().take(copies).chain(&shuffled)));
    }
}
