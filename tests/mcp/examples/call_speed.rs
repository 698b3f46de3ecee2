//! For `cargo xtask bench`: recorded calls to the given server, beside the same through bare rmcp.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use e2e_harness::rmcp::model::{CallToolRequestParams, ProtocolVersion, object};
use e2e_harness::rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use e2e_harness::{Server, json};

/// The tests of each suite, and the calls in each test. The small tests come first, since the
/// memory that thousands of calls leave would slow each start of a server.
const SUITES: [(usize, usize); 2] = [(40, 3), (1, 1000)];

fn main() {
    let program = std::env::args().nth(1).expect("the server's path");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for (tests, calls) in SUITES {
        for endpoint in [discarding_collector(), String::new()] {
            tidytest_tests::race(
                21,
                1,
                |_| {
                    (0..tests).for_each(|_| {
                        runtime.block_on(recorded(&program, !endpoint.is_empty(), calls))
                    })
                },
                |_| (0..tests).for_each(|_| runtime.block_on(bare(&program, &endpoint, calls))),
            );
        }
    }
}

async fn recorded(program: &str, has_telemetry: bool, calls: usize) {
    let mut server = Server::stdio(program);
    if !has_telemetry {
        server = server.env("OTEL_EXPORTER_OTLP_ENDPOINT", "");
    }
    let outcome = e2e_harness::test(async |t| {
        let mcp = server.start(t).await;
        for _ in 0..calls {
            mcp.tool(t, "run", json!({"action": "note.list"})).await;
        }
    });
    assert!(outcome.await.into_failures().is_empty());
}

async fn bare(program: &str, endpoint: &str, calls: usize) {
    let mut command = tokio::process::Command::new(program);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let streams = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
    let lifecycle =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    let client = ().serve_with_lifecycle(streams, lifecycle).await.unwrap();
    for _ in 0..calls {
        let call = CallToolRequestParams::new("run")
            .with_arguments(object(json!({"action": "note.list"})));
        assert_ne!(client.call_tool(call).await.unwrap().is_error, Some(true));
    }
    client.cancel().await.unwrap();
    server.wait().await.unwrap();
}

/// Takes spans and drops them unread, so that the server does its share of the work on both sides.
fn discarding_collector() -> String {
    fn answer(mut stream: BufReader<TcpStream>) -> Option<()> {
        loop {
            let head =
                stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let length = head
                .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                .last()?;
            std::io::copy(&mut stream.by_ref().take(length), &mut std::io::sink()).ok()?;
            stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").ok()?;
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        listener.incoming().for_each(|stream| _ = answer(BufReader::new(stream.unwrap())))
    });
    endpoint
}
