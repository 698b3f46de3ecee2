//! A small MCP server for notes. It knows nothing of the tests: it only exports its spans.

#![forbid(unsafe_code)]

mod handler;
mod notes;
mod telemetry;

use std::error::Error;

use clap::Parser;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use handler::Handler;

/// A small MCP server for notes. It exports spans if OTEL_EXPORTER_OTLP_ENDPOINT is set.
#[derive(Parser)]
struct Options {
    /// What to do with a call that would change a note
    #[arg(long, value_enum, default_value_t)]
    mode: notes::Mode,
    /// Serve streamable HTTP on loopback, and print the URL
    #[arg(long)]
    http: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let provider = telemetry::provider()?;
    let handler = Handler::new(options.mode, &provider);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        if options.http {
            return serve_http(handler).await;
        }
        handler.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    });
    provider.shutdown()?;
    served
}

async fn serve_http(handler: Handler) -> Result<(), Box<dyn Error>> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/mcp", listener.local_addr()?);
    let sessions = LocalSessionManager::default().into();
    let mcp = StreamableHttpService::new(move || Ok(handler.clone()), sessions, Default::default());
    loop {
        let stream = hyper_util::rt::TokioIo::new(listener.accept().await?.0);
        let service = hyper_util::service::TowerToHyperService::new(mcp.clone());
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service));
    }
}
