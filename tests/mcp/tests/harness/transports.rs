use std::env;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Arc;

use e2e_harness::{Server, T, json};
use tidytest_tests::{Run, binary, twin};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::{failures, mock, passes, recording, report, state};

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Starts the demo server over HTTP, and gives its URL. Its spans go to `collector`.
fn serve(t: &T, collector: &str) -> String {
    let mut command = Command::new(env::var_os("DEMO_SERVER").unwrap());
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector);
    let mut server = command.arg("--http").stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    t.cleanup(move || assert!(server.kill().is_ok() && server.wait().is_ok()));
    url
}

#[test]
fn a_running_servers_span_counts_though_its_exporter_batches_for_seconds() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let port = free_port();
            let url = serve(t, &format!("http://127.0.0.1:{port}"));
            let mcp = Server::http(url).receiver_port(port).start(t).await;
            assert_eq!(mcp.served().tools.len(), 4, "both pages");
            mcp.tool(t, "note_add", json!({"text": "x"})).await;
        });
    }) else {
        return;
    };
    recording(&twin).env("DEMO_SERVER", binary("demo-server")).run_to_end().exits(0);
    assert_eq!(state(&twin, "action", "note_add"), "asserted");
}

#[test]
fn https_works_with_a_trusted_certificate_and_no_other() {
    let Some(twin) = twin(|| {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let (chain, key) = (vec![identity.cert.der().clone()], identity.signing_key.into());
        #[allow(deprecated, reason = "it is the provider that the harness builds")]
        let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let call = async |t: &T| {
            let plain = serve(t, "").split('/').nth(2).unwrap().to_owned();
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("https://localhost:{}/mcp", listener.local_addr().unwrap().port());
            let acceptor = acceptor.clone();
            tokio::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    let Ok(mut secure) = acceptor.accept(stream).await else { continue };
                    let mut server = tokio::net::TcpStream::connect(&plain).await.unwrap();
                    tokio::spawn(async move {
                        tokio::io::copy_bidirectional(&mut secure, &mut server).await
                    });
                }
            });
            let mcp = Server::http(url).start(t).await;
            mcp.tool(t, "note_add", json!({"text": "x"})).await;
        };
        assert!(failures(call)[0].contains("invalid peer certificate"));
        std::fs::write(env::var_os("SSL_CERT_FILE").unwrap(), identity.cert.pem()).unwrap();
        passes(call);
    }) else {
        return;
    };
    let mut command = twin.command();
    command
        .env("SSL_CERT_FILE", twin.outside("roots.pem"))
        .env("DEMO_SERVER", binary("demo-server"));
    command.run_to_end().exits(0);
}

#[test]
fn a_stopped_server_is_a_refused_connection() {
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://127.0.0.1:{}/mcp", free_port());
        let failed = failures(async |t| drop(Server::http(&url).start(t).await));
        assert!(failed[0].ends_with(&format!("{url}: connection refused")), "{failed:?}");
    }
}

#[test]
fn a_subscription_works_on_the_older_protocol() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let mcp = mock().start(t).await;
            mcp.subscribe(t, "mock://a").await;
            assert_eq!(mcp.next_update(t).await, "mock://a");
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert_eq!(state(&twin, "subscription", "mock://a"), "asserted");
}

#[test]
#[ignore = "needs EVERYTHING_SERVER, the program of @modelcontextprotocol/server-everything"]
fn a_server_from_npm_is_recorded_unchanged() {
    let Some(twin) = twin(|| {
        passes(async |t| {
            let mcp = Server::stdio(env::var_os("EVERYTHING_SERVER").unwrap()).start(t).await;
            assert!(mcp.tool(t, "get-sum", json!({"a": 2, "b": 3})).await.text().contains('5'));
            mcp.resource(t, "demo://resource/dynamic/text/1").await;
            mcp.subscribe(t, &mcp.served().resources[0]).await;
            mcp.prompt(t, "simple-prompt", json!({})).await;
            assert_eq!(
                mcp.complete(t, "completable-prompt", "department", "Eng").await.result.unwrap(),
                ["Engineering"]
            );
        });
    }) else {
        return;
    };
    recording(&twin).run_to_end().exits(0);
    assert_eq!(
        [state(&twin, "tool", "get-sum"), state(&twin, "tool", "echo")],
        ["asserted", "untested"]
    );
    let totals = report(&twin)["coverage"].as_array().unwrap().clone();
    let covered: Vec<_> =
        totals.iter().filter(|total| total["covered"] == 1).map(|total| &total["kind"]).collect();
    assert_eq!(covered, ["tool", "resource", "prompt", "completion", "subscription"]);
}
