//! A connection to a server, from the handshake to the session line.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use e2ecalls::{Call, Line};
use helper_loc::T;
use rmcp::model::{ServerNotification, SubscriptionFilter};
use rmcp::{ErrorData, Peer, RoleClient, ServiceError};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::client::Client;
use crate::connect::{Link, Service};
use crate::record::Record;
use crate::server::Address;
use crate::telemetry::{PendingSpans, Receiver, Trace};
use crate::{Checked, Served, Server};

/// How long a server may take to flush its spans and exit, once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// A connection to a server. Clone it to make calls from a clean-up.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    server: Server,
    served: Served,
    /// What it served at the end, if that was different.
    served_last: OnceLock<Served>,
    peer: Peer<RoleClient>,
    link: Link,
    record: &'static Record,
    /// The spans that are due, while recording.
    spans: Option<PendingSpans>,
    is_broken: AtomicBool,
    client: Client,
    updated: tokio::sync::Mutex<mpsc::UnboundedReceiver<String>>,
    listeners: Mutex<JoinSet<()>>,
}

impl Session {
    /// What the server listed when the session began.
    pub fn served(&self) -> &Served {
        &self.0.served
    }

    /// The `rmcp` client itself. What is sent through it is not recorded.
    pub fn peer(&self) -> &Peer<RoleClient> {
        &self.0.peer
    }

    /// Waits for the URI of the next subscribed resource that changes.
    #[track_caller]
    pub fn next_update(&self, t: &T) -> Checked<'_, String> {
        Checked::new(t, std::panic::Location::caller(), async {
            let limit = self.0.server.timeout;
            let update = timeout(limit, async { self.0.updated.lock().await.recv().await }).await;
            update.ok().flatten().ok_or_else(|| format!("no resource was updated within {limit:?}"))
        })
    }

    pub(crate) async fn open(mut server: Server, t: T) -> Result<Self, String> {
        let record = Record::current()?;
        // Nothing could tell a running server of a port that is picked now.
        let can_export = matches!(server.address, Address::Program(_)) || server.receiver_port != 0;
        let shared = || Receiver::shared(server.receiver_port, &server.naming, &record.writer);
        let receiver = (record.writer.is_on() && can_export).then(shared).transpose()?;

        let (updates, updated) = mpsc::unbounded_channel();
        let capabilities = server.client_capabilities.clone();
        let client = Client { capabilities, updates, has_list_changed: Arc::default() };
        let mut link = Link::default();
        let connecting = async {
            let service = link.connect(&server, receiver.as_deref(), &client).await?;
            let served = Served::list(service.peer()).await;
            Ok((service, served.map_err(|error| format!("cannot list what it serves: {error}"))?))
        };
        let late = |_| Err(format!("no answer came within {:?}", server.timeout));
        let (service, served) = match timeout(server.timeout, connecting).await.unwrap_or_else(late)
        {
            Ok(connected) => connected,
            Err(cause) => {
                let last_words = link.last_words().await;
                return Err(format!("cannot start {}: {cause}{last_words}", server.address));
            }
        };
        let info = service.peer_info().and_then(|info| info.server_info.clone());
        server.identify(&info.map(|info| info.name).unwrap_or_default());
        let session = Self(Arc::new(Inner {
            peer: service.peer().clone(),
            spans: record.writer.is_on().then(|| PendingSpans::new(receiver)),
            updated: updated.into(),
            is_broken: AtomicBool::new(false),
            listeners: Mutex::default(),
            served_last: OnceLock::new(),
            server,
            served,
            link,
            record,
            client,
        }));
        // A cancelled test runs only the first of these two.
        let (ending, test) = (session.clone(), t.clone());
        t.cleanup(move || ending.finish(&test));
        t.cleanup_async(session.clone().close(service));
        Ok(session)
    }

    pub(crate) fn server(&self) -> &Server {
        &self.0.server
    }

    pub(crate) fn await_span(&self, trace: Trace, tool: &str) {
        self.0.spans.as_ref().inspect(|spans| spans.expect(trace, tool));
    }

    /// Gives the server's stderr. The session will not wait for it any more.
    pub(crate) async fn note_breakdown(&self) -> String {
        self.0.is_broken.store(true, Ordering::Relaxed);
        self.0.link.last_words().await
    }

    pub(crate) async fn listen(&self, uri: String) -> Result<(), ServiceError> {
        let mut subscription = self
            .peer()
            .listen(SubscriptionFilter::builder().resource_subscription(uri).build())
            .await?;
        if subscription.acknowledged().resource_subscriptions.as_ref().is_none_or(Vec::is_empty) {
            return Err(ServiceError::McpError(ErrorData::invalid_params(
                "the server left the resource out of the subscription",
                None,
            )));
        }
        let updates = self.0.client.updates.clone();
        self.0.listeners.lock().expect("no panic").spawn(async move {
            while let Ok(Some(notification)) = subscription.next().await {
                if let ServerNotification::ResourceUpdatedNotification(update) = notification {
                    let _ = updates.send(update.params.uri);
                }
            }
        });
        Ok(())
    }

    pub(crate) fn record(&self, t: &T, call: Call) {
        self.0.record.hold(t, &self.0.server.line, call);
    }

    /// Lists again, so that what a call added is in the total.
    async fn list_again(&self) {
        let Inner { server, served, served_last, peer, client, .. } = &*self.0;
        if client.has_list_changed.load(Ordering::Relaxed) || Served::may_change(peer) {
            peer.clear_response_cache().await;
            if let Ok(Ok(last)) = timeout(server.timeout, Served::list(peer)).await
                && last != *served
            {
                let _ = served_last.set(last);
            }
        }
    }

    async fn close(self, mut service: Service) {
        let is_broken = self.0.is_broken.load(Ordering::Relaxed);
        if let Some(spans) = self.0.spans.as_ref().filter(|spans| !is_broken && !spans.is_idle()) {
            self.list_again().await;
            // Before the close, since many servers exit at the end of their input without flushing.
            let wait = self.0.server.span_deadline(spans.any_arrived());
            if !wait.is_zero() {
                let _ = timeout(wait, spans.all_arrived()).await;
            }
        }
        let mut listeners = std::mem::take(&mut *self.0.listeners.lock().expect("no panic"));
        listeners.shutdown().await;
        let grace = if is_broken { Duration::ZERO } else { EXIT_GRACE };
        let _ = timeout(grace, service.close()).await;
        if let Some(process) = &self.0.link.process {
            process.stop(grace).await;
        }
    }

    fn finish(&self, t: &T) {
        let Inner { server, served, served_last, link, record, spans, .. } = &*self.0;
        link.process.as_ref().inspect(|process| process.kill());
        let Some(spans) = spans else { return };
        let (dispatch_observed, idle) = (spans.any_arrived(), spans.is_idle());
        for served in std::iter::once(served).chain(served_last.get()) {
            let rest = e2ecalls::Session { dispatch_observed, idle, ..server.line.clone() };
            record.write(t, &Line::Session(served.line(rest)));
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.0.server).finish()
    }
}
