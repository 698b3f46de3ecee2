//! Reaches a server, and shakes hands in a version of the protocol that it speaks.

mod progress;
mod tls;

use std::error::Error;
use std::io;

use reqwest::header::HOST;
use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};

use progress::OwnToken;
pub(crate) use progress::set_token_aside;
use tls::Relay;

use crate::Server;
use crate::client::Client;
use crate::process::Process;
use crate::server::Address;
use crate::telemetry::Receiver;

pub(crate) type Service = RunningService<RoleClient, Client>;

/// What a connection runs through. It outlives a failed handshake, for the server's stderr.
#[derive(Default)]
pub(crate) struct Link {
    pub(crate) process: Option<Process>,
    relay: Option<Relay>,
}

impl Link {
    pub(crate) async fn connect(
        &mut self,
        server: &Server,
        receiver: Option<&Receiver>,
        client: &Client,
    ) -> Result<Service, String> {
        let first = server.lifecycle.clone().unwrap_or(ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        });
        match self.attempt(server, receiver, client, first).await {
            // An older server may exit at any first request but `initialize`.
            Err(_) if server.lifecycle.is_none() => {
                self.attempt(server, receiver, client, ClientLifecycleMode::Initialize).await
            }
            outcome => outcome,
        }
    }

    /// The end of the server's stderr, as a paragraph for a failure.
    pub(crate) async fn last_words(&self) -> String {
        match &self.process {
            Some(process) => process.last_words().await,
            None => String::new(),
        }
    }

    async fn attempt(
        &mut self,
        server: &Server,
        receiver: Option<&Receiver>,
        client: &Client,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Service, String> {
        if let Some(earlier) = self.process.take() {
            earlier.stop(std::time::Duration::ZERO).await;
        }
        let service = match &server.address {
            Address::Program(program) => {
                let telemetry = receiver.map(Receiver::variables).unwrap_or_default();
                let (process, (output, input)) = Process::spawn(program, &server.launch, telemetry)
                    .map_err(|error| error.to_string())?;
                self.process = Some(process);
                let transport = OwnToken(AsyncRwTransport::new_client(output, input));
                client.clone().serve_with_lifecycle(transport, lifecycle).await
            }
            Address::Url(url) => {
                let transport =
                    self.http(url, server).await.map_err(|error| root_cause(&*error))?;
                client.clone().serve_with_lifecycle(OwnToken(transport), lifecycle).await
            }
        };
        service.map_err(|error| match &error {
            ClientInitializeError::TransportError { error, .. } => describe(error),
            _ => error.to_string(),
        })
    }

    async fn http(
        &mut self,
        url: &str,
        server: &Server,
    ) -> Result<StreamableHttpClientTransport<reqwest::Client>, Box<dyn Error + Send + Sync>> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.auth_header = server.bearer_token.clone();
        let mut url = reqwest::Url::parse(url)?;
        let Some(host) = url.host_str().filter(|_| url.scheme() == "https") else {
            return Ok(StreamableHttpClientTransport::from_config(config));
        };
        let relay = Relay::start(host, url.port().unwrap_or(443)).await?;
        let authority = url.port().map_or(host.to_owned(), |port| format!("{host}:{port}"));
        config.custom_headers.insert(HOST, authority.try_into()?);
        let rewritten = url.set_scheme("http").and(url.set_ip_host(relay.address.ip()));
        rewritten.and(url.set_port(Some(relay.address.port()))).map_err(|()| "it has no host")?;
        (config.uri, self.relay) = (url.as_str().into(), Some(relay));
        // A proxy or a redirect would carry the token off the machine in the clear.
        let plain =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        Ok(StreamableHttpClientTransport::with_client(plain.build()?, config))
    }
}

/// The cause of a transport's failure. rmcp's own text has type names in its place.
pub(crate) fn describe(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => root_cause(error),
        _ => root_cause(&*error.error),
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    match root.downcast_ref::<io::Error>().map(io::Error::kind) {
        // Each system has other words for it.
        Some(kind @ io::ErrorKind::ConnectionRefused) => kind.to_string(),
        _ => root.to_string(),
    }
}
