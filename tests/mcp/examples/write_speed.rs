//! For `cargo xtask bench`: writing a line, beside a bare encode and one write call.

use std::io::Write;

use e2ecalls::{Call, Line, Outcome, Purpose, TestStatus, Writer};

fn main() {
    let line = Line::Call(Call {
        test: "issues::lists_the_open_ones".into(),
        purpose: Purpose::Test,
        session: "dynamic/default".into(),
        surface: "dynamic".into(),
        mode: "default".into(),
        method: "tools/call".into(),
        tool: "execute_action".into(),
        action: "issue.list".into(),
        arguments: vec!["action".into(), "params".into()],
        outcome: Outcome::Ok,
        duration_ms: 12.5,
        trace_id: "4bf92f3577b34da6a3ce929d0e0e4736".into(),
        test_status: TestStatus::Passed,
        ..Call::default()
    });
    let dir = tempfile::tempdir().unwrap();
    let writer = Writer::in_dir(&dir).unwrap();
    let mut file = std::fs::File::create(dir.path().join("bare")).unwrap();
    let mut bare = |_| {
        let mut bytes = serde_json::to_vec(&line).unwrap();
        bytes.push(b'\n');
        file.write_all(&bytes).unwrap();
    };
    tidytest_tests::race(
        31,
        10_000,
        |calls| (0..calls).for_each(|_| writer.write(&line).unwrap()),
        |calls| (0..calls).for_each(&mut bare),
    );
    e2ecalls::release();
}
