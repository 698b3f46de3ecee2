//! `https://` for a plain HTTP client, through a relay on loopback.
//!
//! reqwest's own TLS is a cargo feature, and cargo would turn it on in the server under test too.
//! There it needs OpenSSL or AWS-LC to build, or else panics for want of a crypto provider.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

/// Passes each connection to `address` on to one server, over TLS. It stops when dropped.
pub(crate) struct Relay {
    pub(super) address: SocketAddr,
    _task: JoinSet<()>,
}

#[derive(Clone)]
struct Upstream {
    connector: TlsConnector,
    name: ServerName<'static>,
    port: u16,
}

impl Relay {
    /// Fails if the server cannot be reached, or its certificate is not trusted.
    pub(super) async fn start(host: &str, port: u16) -> io::Result<Self> {
        let upstream = Upstream::new(host, port)?;
        let mut first = Some(upstream.connect().await?);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, mut task) = (listener.local_addr()?, JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut plain, _)) = listener.accept().await {
                let (upstream, ready) = (upstream.clone(), first.take());
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    plain.set_nodelay(true)?;
                    let mut secure = match ready {
                        Some(ready) => ready,
                        None => upstream.connect().await?,
                    };
                    tokio::io::copy_bidirectional(&mut plain, &mut secure).await
                });
            }
        });
        Ok(Self { address, _task: task })
    }
}

impl Upstream {
    fn new(host: &str, port: u16) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[allow(
            deprecated,
            reason = "the other provider, AWS-LC, is a large C build that deny.toml bans"
        )]
        let config = ClientConfig::builder_with_provider(crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let name = host.trim_matches(['[', ']']).to_owned().try_into().map_err(io::Error::other)?;
        Ok(Self { connector: Arc::new(config).into(), name, port })
    }

    async fn connect(&self) -> io::Result<TlsStream<TcpStream>> {
        let stream = TcpStream::connect((&*self.name.to_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        self.connector.connect(self.name.clone(), stream).await
    }
}
