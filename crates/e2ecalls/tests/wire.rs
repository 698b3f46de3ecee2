//! The wire format, byte for byte, and what the readers refuse.

use e2ecalls::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn dir_with(lines: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("calls-1.jsonl"), lines).unwrap();
    dir
}

fn encode(line: &Line) -> String {
    serde_json::to_string(line).unwrap()
}

#[test]
fn a_line_holds_every_required_field_and_no_empty_optional_one() {
    let expected = [
        (
            Line::Run(Run::default()),
            r#""run","run":{"package":"","requirement":"","edition":"","tier":"","tier_confirmed":false,"gitlab_version":"","run_id":"","fixtures":{"runner":false,"fixture_service":false,"bitbucket":false,"gh_token":false},"status":""}"#,
        ),
        (
            Line::Session(Session::default()),
            r#""session","session":{"label":"","surface":"","mode":"","capabilities":"","transport":"","dispatch_observed":false}"#,
        ),
        (
            Line::Call(Call::default()),
            r#""call","call":{"test":"","purpose":"","expectation":"","session":"","surface":"","mode":"","capabilities":"","requirement":"","method":"","outcome":"","test_status":""}"#,
        ),
        (Line::Dispatch(Dispatch::default()), r#""dispatch","dispatch":{"trace_id":""}"#),
        (Line::Skip(Skip::default()), r#""skip","skip":{"test":"","reason":""}"#),
    ];
    for (line, json) in expected {
        assert_eq!(encode(&line), format!(r#"{{"schema":2,"type":{json}}}"#));
    }
}

#[test]
fn missing_null_and_unknown_fields_read_as_nothing() {
    let line = r#"{"call":{"purpose":null,"arguments":null,"duration_ms":null,"credential":"classic","new":[{}]},"run":null,"type":"call","extra":1,"schema":2}"#;
    let call = Call {
        purpose: Purpose::Missing,
        outcome: Outcome::Missing,
        test_status: TestStatus::Missing,
        ..Call::default()
    };
    assert_eq!(read(dir_with(line)).unwrap(), [Line::Call(call)]);
}

#[test]
fn an_unknown_word_is_kept() {
    assert_eq!(Outcome::from("refused:read_only"), Outcome::Refused("read_only".into()));
    let line = r#"{"schema":2,"type":"call","call":{"outcome":"OK","credential":"oauth"}}"#;
    let written = encode(&read(dir_with(line)).unwrap()[0]);
    assert!(
        written.contains(r#""credential":"oauth""#) && written.contains(r#""outcome":"OK""#),
        "{written}"
    );
}

#[test]
fn both_readers_refuse_a_bad_envelope() {
    for (line, cause) in [
        (r#"{"schema":3,"type":"skip","skip":{"test":1}}"#, "unknown schema 3"),
        (r#"{"type":"skip","skip":{}}"#, "missing field `schema`"),
        (r#"{"schema":2,"skip":{}}"#, "missing field `type`"),
        (r#"{"schema":2,"type":"span","span":{}}"#, "unknown type \"span\""),
        (r#"{"schema":2,"type":"skip"}"#, "has no \"skip\" payload"),
        (r#"{"schema":2,"type":"skip","skip":null}"#, "has no \"skip\" payload"),
        (r#"{"schema":2,"type":"skip","call":{}}"#, "has no \"skip\" payload"),
        (r#"{"schema":2,"type":"skip","skip":{},"call":{}}"#, "a second payload"),
        (r#"{"schema":2,"type":"skip","skip":{},"skip":{}}"#, "a second payload"),
        (r#"{"schema":2,"type":"skip","skip":[]}"#, "expected an object"),
    ] {
        let dir = dir_with(line);
        for error in
            [read(&dir).unwrap_err().to_string(), read_for_calls(&dir).unwrap_err().to_string()]
        {
            assert!(
                error.contains("calls-1.jsonl:1: ") && error.contains(cause),
                "{line}: {error}"
            );
        }
    }
}

#[test]
fn schema_1_reads_only_for_calls_and_without_its_sessions() {
    let line =
        |schema, kind| format!("{{\"schema\":{schema},\"type\":\"{kind}\",\"{kind}\":{{}}}}\n");
    let dir = dir_with(&[line(1, "session"), line(1, "call"), line(2, "session")].concat());
    assert!(read(&dir).unwrap_err().to_string().contains("schema 1 is too old"));
    assert_eq!(
        read_for_calls(&dir).unwrap(),
        [Line::Call(Call::default()), Line::Session(Session::default())]
    );
    assert!(read_for_calls(dir_with(r#"{"schema":1,"type":"session"}"#)).is_err());
}

#[test]
fn a_duration_that_json_cannot_hold_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    for duration_ms in [f64::NAN, f64::INFINITY] {
        let written = Writer::in_dir(&dir)
            .unwrap()
            .write(&Line::Call(Call { duration_ms, ..Call::default() }));
        assert!(matches!(written, Err(Error::Refused(_))));
    }
}

#[test]
fn the_pattern_is_the_one_that_shards_match() {
    assert_eq!(shardio::pattern::<Line>(), PATTERN);
    assert!(is_shard("a/calls-1.jsonl") && !is_shard("calls-1.json"));
}

fn any_line() -> impl Strategy<Value = Line> {
    const WORDS: &[&str] = &[
        "",
        "ok",
        "test",
        "passed",
        "started",
        "refused",
        "refused:",
        "refused:why",
        "fine-grained",
    ];
    let text = prop_oneof![
        prop::sample::select(WORDS).prop_map(str::to_owned),
        prop::collection::vec(any::<char>(), 0..8).prop_map(String::from_iter),
    ];
    let parts = (
        0..5,
        prop::collection::vec(text, 40),
        any::<u64>(),
        prop::num::f64::NORMAL | prop::num::f64::ZERO,
    );
    parts.prop_map(|(kind, texts, number, duration_ms)| {
        let texts = std::cell::RefCell::new(texts);
        let s = || texts.borrow_mut().pop().unwrap();
        let list = || (0..s().len() % 3).map(|_| s()).collect();
        let flag = |bit: u32| number >> bit & 1 == 1;
        match kind {
            0 => Line::Run(Run {
                selection: String::new(),
                package: s(),
                requirement: s(),
                edition: s(),
                tier: s(),
                tier_confirmed: flag(0),
                gitlab_version: s(),
                run_id: s(),
                commit: s(),
                filter: s(),
                status: (*s()).into(),
                reason: s(),
                fixtures: Fixtures {
                    runner: flag(1),
                    fixture_service: flag(2),
                    bitbucket: flag(3),
                    gh_token: flag(4),
                    seeds: list(),
                },
            }),
            1 => Line::Session(Session {
                label: s(),
                server: s(),
                incomplete: true,
                tool_arguments: vec![e2ecalls::ToolArguments { tool: s(), names: vec![s()] }],
                surface: s(),
                mode: s(),
                capabilities: s(),
                transport: s(),
                credential: (*s()).into(),
                tools: list(),
                resources: list(),
                resource_templates: list(),
                prompts: list(),
                completions: list(),
                subscribable_kinds: list(),
                dispatch_observed: flag(0),
                idle: flag(1),
            }),
            2 => Line::Call(Call {
                direct: false,
                test: s(),
                purpose: (*s()).into(),
                expectation: (*s()).into(),
                session: s(),
                surface: s(),
                mode: s(),
                capabilities: s(),
                credential: (*s()).into(),
                requirement: s(),
                method: s(),
                tool: s(),
                action: s(),
                dispatched: s(),
                target: s(),
                arguments: list(),
                outcome: (*s()).into(),
                duration_ms,
                trace_id: s(),
                test_status: (*s()).into(),
            }),
            3 => Line::Dispatch(Dispatch {
                trace_id: s(),
                tool: s(),
                action: s(),
                domain: s(),
                refusal_reason: s(),
                error_type: s(),
                status: s(),
                requests: number,
                routes: list(),
            }),
            _ => Line::Skip(Skip { test: s(), reason: s() }),
        }
    })
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_line_survives_a_round_trip(lines in prop::collection::vec(any_line(), 1..10)) {
        let dir = tempfile::tempdir().unwrap();
        let writer = Writer::in_dir(&dir).unwrap();
        lines.iter().for_each(|line| writer.write(line).unwrap());
        release();
        prop_assert_eq!(&read(&dir).unwrap(), &lines);
        prop_assert_eq!(&read_for_calls(&dir).unwrap(), &lines);
        for line in &lines {
            let json = encode(line);
            let borrowed: Line<Text<'_>> = serde_json::from_str(&json).unwrap();
            prop_assert_eq!(&serde_json::to_string(&borrowed).unwrap(), &json);
        }
    }
}
