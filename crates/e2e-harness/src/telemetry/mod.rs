//! From the server's spans to dispatch lines.

mod http;
mod json;
mod spans;
mod trace;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use e2ecalls::{Line, Writer};
use opentelemetry_proto::tonic::trace::v1::Span;
use tokio::sync::watch;

pub(crate) use spans::Naming;
use spans::Traces;
pub(crate) use trace::Trace;

/// Every receiver. They last as long as the process, so a span may come after its test has ended.
static RECEIVERS: Mutex<Vec<Arc<Receiver>>> = Mutex::new(Vec::new());

/// An OTLP/HTTP endpoint on loopback.
pub(crate) struct Receiver {
    address: SocketAddr,
    asked_port: u16,
    naming: Naming,
    traces: watch::Sender<Traces>,
    writer: Writer,
}

impl Receiver {
    /// The one for these settings, started if need be. Port 0 is any that is free.
    pub(crate) fn shared(port: u16, naming: &Naming, writer: &Writer) -> Result<Arc<Self>, String> {
        let mut receivers = RECEIVERS.lock().expect("no panic");
        if let Some(known) =
            receivers.iter().find(|known| known.asked_port == port && known.naming == *naming)
        {
            return Ok(Arc::clone(known));
        }
        let start = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            let (address, traces) = (listener.local_addr()?, watch::Sender::default());
            let receiver = Arc::new(Self {
                address,
                asked_port: port,
                naming: naming.clone(),
                traces,
                writer: writer.clone(),
            });
            http::serve(listener, Arc::clone(&receiver))?;
            Ok::<_, std::io::Error>(receiver)
        };
        let receiver = start().map_err(|error| {
            format!("cannot receive spans on port {port}: {error}\nhelp: a fixed port serves one process, with one set of attribute names; under nextest pass `-j1`")
        })?;
        receivers.push(Arc::clone(&receiver));
        Ok(receiver)
    }

    /// What leads a server's spans here, whatever the user's own variables say.
    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        let fixed = [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
            ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf"),
            ("OTEL_SDK_DISABLED", "false"),
            ("OTEL_TRACES_EXPORTER", "otlp"),
            ("OTEL_TRACES_SAMPLER", "parentbased_always_on"),
            // The default is 5 s, longer than a test lives.
            ("OTEL_BSP_SCHEDULE_DELAY", "1"),
        ];
        let endpoints = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", self.address)),
            (
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
                format!("http://{}{}", self.address, http::TRACES_PATH),
            ),
        ];
        fixed.into_iter().map(|(name, value)| (name, value.to_owned())).chain(endpoints).collect()
    }

    /// The lines are written before any waiting session hears of their spans.
    fn accept(&self, spans: &[Span]) {
        self.traces.send_modify(|traces| {
            for dispatch in spans.iter().filter_map(|span| traces.add(span, &self.naming)) {
                let report =
                    |error: &e2ecalls::Error| eprintln!("warning: cannot record a span: {error}");
                self.writer.write_or_report(&Line::Dispatch(dispatch), report);
            }
        });
    }
}

/// The spans that one session waits for.
pub(crate) struct PendingSpans {
    receiver: Option<Arc<Receiver>>,
    /// Each with whether it is a tool call's.
    traces: Mutex<Vec<(Trace, bool)>>,
}

impl PendingSpans {
    pub(crate) fn new(receiver: Option<Arc<Receiver>>) -> Self {
        Self { receiver, traces: Mutex::default() }
    }

    pub(crate) fn expect(&self, trace: Trace, tool: &str) {
        self.traces.lock().expect("no panic").push((trace, !tool.is_empty()));
        if let Some(receiver) = &self.receiver {
            receiver.traces.send_if_modified(|traces| {
                traces.expect(trace, tool);
                false
            });
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.traces().is_empty()
    }

    pub(crate) fn any_arrived(&self) -> bool {
        let Some(receiver) = &self.receiver else { return false };
        let known = receiver.traces.borrow();
        self.traces().iter().any(|(trace, _)| known.is_observed(trace))
    }

    /// Waits for each tool call's span. Only those change a grade.
    pub(crate) async fn all_arrived(&self) {
        let (Some(receiver), traces) = (&self.receiver, self.traces()) else { return };
        let is_complete = |known: &Traces| {
            traces.iter().all(|(trace, is_tool)| !is_tool || known.is_dispatched(trace))
        };
        let _ = receiver.traces.subscribe().wait_for(is_complete).await;
    }

    fn traces(&self) -> Vec<(Trace, bool)> {
        self.traces.lock().expect("no panic").clone()
    }
}
