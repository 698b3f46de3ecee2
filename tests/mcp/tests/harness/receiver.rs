//! The receiver, fed by hand as a server's exporter would feed it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use e2e_harness::json;
use e2ecalls::{Dispatch, Line};
use serde_json::Value;
use tidytest_tests::{Run, twin};

use crate::{echo, lines, mock, passes, recording, state};

const JSON: &str = "content-type: application/json";
const SERVER: u8 = 2;
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;

/// Sends a request to the receiver that the mock was told of, and gives the status.
fn send(seen: &Value, start: &str, headers: &str, body: &[u8]) -> u16 {
    let address = seen["endpoint"]
        .as_str()
        .unwrap()
        .strip_prefix("http://")
        .unwrap()
        .split('/')
        .next()
        .unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let length = if headers.contains("content-length") {
        String::new()
    } else {
        format!("content-length: {}\r\n", body.len())
    };
    let mut stream = TcpStream::connect(address).unwrap();
    stream
        .write_all(
            &[format!("{start} HTTP/1.1\r\nhost: x\r\n{length}{headers}\r\n\r\n").as_bytes(), body]
                .concat(),
        )
        .unwrap();
    BufReader::new(stream)
        .lines()
        .next()
        .unwrap()
        .unwrap()
        .split(' ')
        .nth(1)
        .unwrap()
        .parse()
        .unwrap()
}

fn export(seen: &Value, spans: &[(u8, Value)]) -> Vec<u8> {
    let trace = seen["meta"]["traceparent"].as_str().unwrap().split('-').nth(1).unwrap();
    let call = seen["meta"]["traceparent"].as_str().unwrap().split('-').nth(2).unwrap();
    let span = |(id, (kind, attributes)): (usize, &(u8, Value))| {
        let attribute = |(key, value)| json!({"key": key, "value": {"stringValue": value}});
        let attributes: Vec<_> = attributes.as_object().unwrap().iter().map(attribute).collect();
        // The last span is the outermost.
        let parent = if id + 1 == spans.len() { call } else { "00000000000000ff" };
        json!({"traceId": trace, "parentSpanId": parent, "spanId": format!("{:016x}", id + 1), "name": "x", "kind": kind, "attributes": attributes})
    };
    json!({"resourceSpans": [{"scopeSpans": [{"spans": spans.iter().enumerate().map(span).collect::<Vec<_>>()}]}]}).to_string().into()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn a_span_that_arrives_after_its_test_ended_still_joins() {
    let Some(twin) = twin(|| {
        let mut seen = Value::Null;
        passes(async |t| seen = echo(t, &mock().start(t).await).await);
        let late = gzip(&export(&seen, &[(SERVER, json!({"gen_ai.tool.name": "echo"}))]));
        assert_eq!(
            send(&seen, "POST /v1/traces", &format!("{JSON}\r\ncontent-encoding: gzip"), &late),
            200
        );
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert!(matches!(lines(&twin)[..], [.., Line::Call(_), Line::Dispatch(_)]));
    assert_eq!([state(&twin, "tool", "echo"), state(&twin, "action", "echo")], ["asserted"; 2]);
}

#[test]
fn a_dispatch_line_has_the_named_attributes_and_the_traces_routes() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let seen = echo(
                t,
                &mock()
                    .action_attribute("my.action")
                    .refusal_attribute("my.refusal")
                    .start(t)
                    .await,
            )
            .await;
            let spans = [
                (
                    CLIENT,
                    json!({"http.request.method": "PUT", "url.full": "http://backend/p/hunter2"}),
                ),
                (CLIENT, json!({"http.request.method": "GET", "url.template": "/p/{id}"})),
                (INTERNAL, json!({"gen_ai.tool.name": "other", "my.action": "a.nested"})),
                (INTERNAL, json!({"gen_ai.tool.name": "echo"})),
                (INTERNAL, json!({"my.action": "a.nested"})),
                (SERVER, json!({"gen_ai.tool.name": "a.nested"})),
                (
                    SERVER,
                    json!({"gen_ai.tool.name": "echo", "my.action": "p.get", "my.refusal": "quota", "error.type": "429"}),
                ),
                (CLIENT, json!({"http.request.method": "GET", "url.template": "/p/{id}"})),
            ];
            for _retry in 0..2 {
                assert_eq!(send(&seen, "POST /v1/traces", JSON, &export(&seen, &spans)), 200);
            }
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    let [.., Line::Dispatch(last), Line::Session(session), Line::Call(call)] = &lines(&twin)[..]
    else {
        panic!("{:?}", lines(&twin))
    };
    let [tool, action, refusal_reason, error_type] =
        ["echo", "p.get", "quota", "429"].map(String::from);
    let routes = vec!["GET /p/{id}".into(), "PUT".into()];
    let trace_id = call.trace_id.clone();
    assert_eq!(
        *last,
        Dispatch {
            trace_id,
            tool,
            action,
            refusal_reason,
            error_type,
            requests: 3,
            routes,
            ..Dispatch::default()
        }
    );
    assert!(
        session.dispatch_observed
            && lines(&twin)
                .iter()
                .all(|line| !matches!(line, Line::Dispatch(other) if other.action != "p.get"))
    );
}

#[test]
fn a_bad_request_is_refused_and_fails_no_test() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let seen = echo(t, &mock().start(t).await).await;
            let packed = format!("{JSON}\r\ncontent-encoding: gzip");
            for (start, headers, body, status) in [
                ("POST /v1/traces", JSON, b"{\"resourceSpans\":7".to_vec(), 400),
                ("POST /v1/traces", JSON, vec![b'['; 100_000], 400),
                ("POST /v1/traces", "content-type: application/x-protobuf", vec![0xff; 9], 400),
                ("POST /v1/traces", &packed, b"plain".to_vec(), 400),
                ("POST /v1/traces", &packed, gzip(&vec![b' '; 17 << 20]), 413),
                (
                    "POST /v1/traces",
                    &format!("{JSON}\r\ncontent-length: 999999999"),
                    Vec::new(),
                    413,
                ),
                ("POST /v1/traces", "content-type: text/plain", Vec::new(), 415),
                ("GET /v1/traces", JSON, Vec::new(), 405),
                ("POST /elsewhere", JSON, Vec::new(), 404),
                ("NOT HTTP AT ALL", JSON, Vec::new(), 400),
                ("POST /v1/metrics", JSON, b"{}".to_vec(), 200),
                (
                    "POST /v1/traces",
                    JSON,
                    export(&seen, &[(SERVER, json!({"gen_ai.tool.name": "echo"}))]),
                    200,
                ),
            ] {
                assert_eq!(send(&seen, start, headers, &body), status, "{start} with {headers}");
            }
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert_eq!(state(&twin, "tool", "echo"), "asserted");
}

#[test]
#[cfg(target_os = "linux")]
fn it_listens_on_loopback_only() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let seen = echo(t, &mock().start(t).await).await;
            let port: u16 = seen["endpoint"]
                .as_str()
                .unwrap()
                .rsplit([':', '/'])
                .nth(2)
                .unwrap()
                .parse()
                .unwrap();
            let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
            let listening = sockets
                .lines()
                .filter(|line| line.contains(&format!(":{port:04X} 00000000:0000 0A")));
            assert_eq!(
                listening.map(|line| line.contains(" 0100007F:")).collect::<Vec<_>>(),
                [true]
            );
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
}

#[test]
fn a_span_under_an_http_layers_own_still_counts() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let seen = echo(t, &mock().start(t).await).await;
            let spans = [
                (INTERNAL, json!({"gen_ai.tool.name": "echo"})),
                (SERVER, json!({"http.route": "/mcp"})),
            ];
            assert_eq!(send(&seen, "POST /v1/traces", JSON, &export(&seen, &spans)), 200);
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert_eq!(state(&twin, "action", "echo"), "asserted");
}

#[test]
fn any_valid_value_in_a_json_export_is_taken() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let seen = echo(t, &mock().start(t).await).await;
            let plain = export(&seen, &[(SERVER, json!({"gen_ai.tool.name": "echo", "odd": "?"}))]);
            let values =
                [r#"{"arrayValue":{}}"#, r#"{"kvlistValue":{}}"#, r#"{"doubleValue":"NaN"}"#, "{}"];
            for value in values {
                let odd = str::from_utf8(&plain).unwrap().replace(r#"{"stringValue":"?"}"#, value);
                assert_eq!(send(&seen, "POST /v1/traces", JSON, odd.as_bytes()), 200, "{value}");
            }
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert_eq!(state(&twin, "action", "echo"), "asserted");
}
