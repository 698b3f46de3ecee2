//! A connection to a server, from the handshake to the session line.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use e2ecalls::{Call, Line, Purpose};
use helper_loc::T;
use rmcp::model::{ResourceUpdatedNotificationParam, ServerNotification, SubscriptionFilter};
use rmcp::service::{ClientServiceExt, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient, ServiceError};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::process::Process;
use crate::record::Record;
use crate::server::Address;
use crate::telemetry::{Receiver, Trace, Watch};
use crate::{Checked, Served, Server};

/// How long a server may take to flush its spans and exit, once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// A connection to a server. Clone it to make calls from a clean-up.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    server: Server,
    served: Served,
    peer: Peer<RoleClient>,
    process: Option<Process>,
    record: &'static Record,
    /// The spans that are due, while recording.
    watch: Option<Watch>,
    is_broken: AtomicBool,
    updates: Updates,
    updated: tokio::sync::Mutex<mpsc::UnboundedReceiver<String>>,
    listeners: Mutex<JoinSet<()>>,
}

/// Takes the URIs of the resources that changed.
#[derive(Clone)]
struct Updates(mpsc::UnboundedSender<String>);

impl ClientHandler for Updates {
    async fn on_resource_updated(
        &self,
        update: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let _ = self.0.send(update.uri);
    }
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
        server.line.label = format!("{}/{}", server.line.surface, server.line.mode);
        let record = Record::current()?;
        // Nothing could tell a running server of a port that is picked now.
        let can_export = matches!(server.address, Address::Program(_)) || server.receiver_port != 0;
        let shared = || Receiver::shared(server.receiver_port, &server.naming, &record.writer);
        let receiver = (record.writer.is_on() && can_export).then(shared).transpose()?;

        let (sender, updated) = mpsc::unbounded_channel();
        let (updates, mut process) = (Updates(sender), None);
        let connecting = connect(&server, receiver.as_deref(), updates.clone(), &mut process);
        let connected = timeout(server.timeout, connecting).await;
        let (service, served) = match connected
            .unwrap_or_else(|_| Err(format!("no answer came within {:?}", server.timeout)))
        {
            Ok(connected) => connected,
            Err(cause) => {
                // Without these lines, an earlier run's pass in the same directory would hide this failure.
                let (method, outcome) = ("initialize".into(), e2ecalls::Outcome::TransportError);
                record.hold(
                    &t,
                    &server.line,
                    Call { method, outcome, purpose: Purpose::Raw, ..Call::default() },
                );
                record.write(&t, &Line::Session(e2ecalls::Session { idle: true, ..server.line }));
                return Err(format!(
                    "cannot start {}: {cause}{}",
                    server.address,
                    last_words(process.as_ref()).await
                ));
            }
        };
        let session = Self(Arc::new(Inner {
            peer: service.peer().clone(),
            watch: record.writer.is_on().then(|| Watch::new(receiver)),
            updated: updated.into(),
            is_broken: AtomicBool::new(false),
            listeners: Mutex::default(),
            server,
            served,
            process,
            record,
            updates,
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
        self.0.watch.as_ref().inspect(|watch| watch.expect(trace, tool));
    }

    /// Gives the server's stderr. The session will not wait for it any more.
    pub(crate) async fn note_breakdown(&self) -> String {
        self.0.is_broken.store(true, Ordering::Relaxed);
        last_words(self.0.process.as_ref()).await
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
        let updates = self.0.updates.clone();
        self.0.listeners.lock().expect("no panic").spawn(async move {
            while let Ok(Some(notification)) = subscription.next().await {
                if let ServerNotification::ResourceUpdatedNotification(update) = notification {
                    let _ = updates.0.send(update.params.uri);
                }
            }
        });
        Ok(())
    }

    pub(crate) fn record(&self, t: &T, call: Call) {
        self.0.record.hold(t, &self.0.server.line, call);
    }

    async fn close(self, mut service: RunningService<RoleClient, Updates>) {
        let is_broken = self.0.is_broken.load(Ordering::Relaxed);
        // First, since many servers exit at the end of their input without flushing.
        if let Some(watch) = self.0.watch.as_ref().filter(|_| !is_broken) {
            let _ = timeout(self.0.server.span_wait, watch.all_arrived()).await;
        }
        let mut listeners = std::mem::take(&mut *self.0.listeners.lock().expect("no panic"));
        listeners.shutdown().await;
        let grace = if is_broken { Duration::ZERO } else { EXIT_GRACE };
        let _ = timeout(grace, service.close()).await;
        if let Some(process) = &self.0.process {
            process.stop(grace).await;
        }
    }

    fn finish(&self, t: &T) {
        let Inner { server, served, process, record, watch, .. } = &*self.0;
        process.as_ref().inspect(|process| process.kill());
        let Some(watch) = watch else { return };
        let Served { tools, resources, resource_templates, prompts, completions, subscribable } =
            served.clone();
        let line = e2ecalls::Session {
            tools,
            resources,
            resource_templates,
            prompts,
            completions,
            subscribable_kinds: subscribable,
            dispatch_observed: watch.any_arrived(),
            idle: watch.is_idle(),
            ..server.line.clone()
        };
        record.write(t, &Line::Session(line));
    }
}

/// The process goes to the caller even if the handshake fails or is cut off, for its stderr.
async fn connect(
    server: &Server,
    receiver: Option<&Receiver>,
    updates: Updates,
    process: &mut Option<Process>,
) -> Result<(RunningService<RoleClient, Updates>, Served), String> {
    let lifecycle = server.lifecycle.clone();
    let service = match &server.address {
        Address::Program(program) => {
            let telemetry = receiver.map(Receiver::variables).unwrap_or_default();
            let (started, streams) = Process::spawn(program, &server.launch, telemetry)
                .map_err(|error| error.to_string())?;
            *process = Some(started);
            updates.serve_with_lifecycle(streams, lifecycle).await
        }
        Address::Url(url) => {
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            config.auth_header = server.bearer_token.clone();
            updates
                .serve_with_lifecycle(StreamableHttpClientTransport::from_config(config), lifecycle)
                .await
        }
    };
    let service = service.map_err(|error| error.to_string())?;
    let served = Served::list(service.peer())
        .await
        .map_err(|error| format!("cannot list what it serves: {error}"))?;
    Ok((service, served))
}

async fn last_words(process: Option<&Process>) -> String {
    match process {
        Some(process) => process.last_words().await,
        None => String::new(),
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.0.server).finish()
    }
}
