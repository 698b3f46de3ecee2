//! One call: what is sent, how its answer is judged, and what is recorded.

use std::panic::Location;
use std::time::Instant;

use e2ecalls::{Call, Outcome, Purpose};
use helper_loc::T;
use rmcp::ServiceError;
use rmcp::model::{ClientRequest, ProtocolVersion, RequestMetaObject, ServerResult};
use rmcp::service::PeerRequestOptions;
use serde_json::{Value, json};

use crate::reply::{INPUT_REQUIRED, TASK};
use crate::telemetry::Trace;
use crate::{Checked, Expect, Reply, Session, connect, tasks};

/// A call that is ready to be awaited. By default it must succeed.
#[must_use = "a request does nothing until it is awaited"]
pub struct Request<'s, R> {
    session: &'s Session,
    t: T,
    origin: &'static Location<'static>,
    message: Result<Message, String>,
    /// What is known of its line before it is sent.
    line: Call,
    expect: Expect,
    meta: RequestMetaObject,
    /// Picks this kind of call's result.
    extract: fn(ServerResult) -> Option<R>,
}

enum Message {
    Request(Box<ClientRequest>),
    /// A subscription that stays open and carries no trace.
    Listen(String),
}

impl<'s, R> Request<'s, R> {
    #[track_caller]
    pub(crate) fn new(
        session: &'s Session,
        t: &T,
        line: Call,
        request: Result<ClientRequest, String>,
        extract: fn(ServerResult) -> Option<R>,
    ) -> Self {
        let message = request.map(|request| Message::Request(Box::new(request)));
        Self {
            session,
            t: t.clone(),
            origin: Location::caller(),
            message,
            line: Call {
                purpose: if t.is_cleaning_up() { Purpose::Cleanup } else { Purpose::Test },
                ..line
            },
            expect: Expect::Ok,
            meta: RequestMetaObject::new(),
            extract,
        }
    }

    /// Turns a subscription into the request that protocol 2026-07-28 and later use for it.
    pub(crate) fn listening(mut self, uri: &str) -> Self {
        self.line.method = "subscriptions/listen".into();
        self.message = Ok(Message::Listen(uri.into()));
        self
    }

    /// Sets how the call should end.
    pub fn expect(mut self, expect: Expect) -> Self {
        self.expect = expect;
        self
    }

    /// Says why the call is made, which decides the credit that it can earn. The default is
    /// `Test`, and in a clean-up `Cleanup`.
    pub fn purpose(mut self, purpose: Purpose) -> Self {
        self.line.purpose = purpose;
        self
    }

    /// Names the action that is asked for, where one tool carries several.
    pub fn action(mut self, action: &str) -> Self {
        self.line.action = action.into();
        self
    }

    /// Adds an entry to the request's `_meta`.
    pub fn meta(mut self, key: &str, value: Value) -> Self {
        self.meta.insert(key.into(), value);
        self
    }

    async fn send(self) -> Result<Reply<R>, String> {
        let Self { session, t, message, mut line, expect, mut meta, extract, .. } = self;
        let message = message?;
        connect::set_token_aside(&mut meta);
        if let Message::Request(_) = message {
            let trace = Trace::new();
            meta.set_traceparent(trace.parent_header());
            session.await_span(trace, &line.tool);
            line.trace_id = trace.to_string();
        }
        let started = Instant::now();
        let answer = async {
            match message {
                Message::Listen(uri) => session.listen(uri).await.map(ServerResult::empty),
                Message::Request(request) => exchange(session, *request, meta, expect).await,
            }
        };
        let timeout = session.server().timeout;
        let answer = tokio::time::timeout(timeout, answer)
            .await
            .unwrap_or(Err(ServiceError::Timeout { timeout }));
        line.duration_ms = started.elapsed().as_micros() as f64 / 1000.0;

        let mut reply = judge(session, &line, answer, extract, expect);
        if reply.outcome == Outcome::TransportError {
            reply.error += &session.note_breakdown().await;
        }
        let missed = (!expect.is_met_by(&reply.outcome)).then(|| {
            let detail =
                if reply.error.is_empty() { String::new() } else { format!(": {}", reply.error) };
            format!(
                "{} {}{} should end in {}, and ended in {}{detail}",
                line.method,
                line.tool,
                line.target,
                expect.word(),
                reply.outcome
            )
        });
        session.record(
            &t,
            Call { expectation: expect.into(), outcome: reply.outcome.clone(), ..line },
        );
        missed.map_or(Ok(reply), Err)
    }
}

/// Sends `request`, and follows a tool's call through a task where the server wants one.
async fn exchange(
    session: &Session,
    request: ClientRequest,
    meta: RequestMetaObject,
    expect: Expect,
) -> Result<ServerResult, ServiceError> {
    let peer = session.peer();
    let send = async |request, meta| {
        let options = PeerRequestOptions::no_options().with_meta(meta);
        peer.send_request_with_option(request, options).await?.await_response().await
    };
    let ClientRequest::CallToolRequest(call) = &request else { return send(request, meta).await };
    let has_old_tasks = peer.peer_info().is_some_and(|info| {
        info.protocol_version == ProtocolVersion::V_2025_11_25
            && info.capabilities.extra.contains_key("tasks")
    });
    let as_task = has_old_tasks
        .then(|| (tasks::request(&call.params.name, json!(call.params.arguments)), meta.clone()));
    let mut answer = send(request, meta).await;
    if let Some((request, meta)) = as_task.filter(|_| tasks::is_demanded(&answer)) {
        answer = send(request, meta).await;
    }
    if expect == Expect::Interim { answer } else { tasks::follow(peer, answer?).await }
}

fn judge<R>(
    session: &Session,
    line: &Call,
    answer: Result<ServerResult, ServiceError>,
    extract: fn(ServerResult) -> Option<R>,
    expect: Expect,
) -> Reply<R> {
    let recognise = |answer| {
        session
            .server()
            .recognise
            .as_ref()
            .filter(|_| !line.tool.is_empty())
            .and_then(|recognise| recognise(answer))
    };
    let (outcome, error) = match &answer {
        Ok(ServerResult::CallToolResult(result)) => {
            let plain =
                if result.is_error == Some(true) { Outcome::ToolError } else { Outcome::Ok };
            let outcome = recognise(Ok(result)).unwrap_or(plain);
            let texts = result.content.iter().filter_map(|block| Some(&*block.as_text()?.text));
            let shown = if expect.is_met_by(&outcome) {
                String::new()
            } else {
                Vec::from_iter(texts).join("\n")
            };
            (outcome, shown)
        }
        Ok(ServerResult::InputRequiredResult(_)) => {
            (INPUT_REQUIRED.into(), "the server asks for more input".to_owned())
        }
        Ok(ServerResult::CreateTaskResult(_)) => {
            (TASK.into(), "the server started a task".to_owned())
        }
        Ok(ServerResult::CustomResult(result)) if result.0.get("task").is_some() => {
            (TASK.into(), "the server started a task".to_owned())
        }
        Ok(_) => (Outcome::Ok, String::new()),
        Err(ServiceError::McpError(error)) => {
            (recognise(Err(error)).unwrap_or(Outcome::ProtocolError), error.to_string())
        }
        Err(error @ (ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. })) => {
            (Outcome::ProtocolError, error.to_string())
        }
        Err(ServiceError::Timeout { timeout }) => {
            (Outcome::TransportError, format!("no answer came within {timeout:?}"))
        }
        Err(ServiceError::TransportSend(error)) => {
            (Outcome::TransportError, connect::describe(error))
        }
        Err(error) => (Outcome::TransportError, error.to_string()),
    };
    match (answer.ok().and_then(extract), outcome) {
        (None, Outcome::Ok) => Reply {
            outcome: Outcome::ProtocolError,
            result: None,
            error: "the answer is not of this method's form".into(),
        },
        (result, outcome) => Reply { outcome, result, error },
    }
}

impl<'s, R: Send + 's> IntoFuture for Request<'s, R> {
    type Output = Reply<R>;
    type IntoFuture = Checked<'s, Reply<R>>;

    fn into_future(self) -> Self::IntoFuture {
        Checked::new(&self.t.clone(), self.origin, self.send())
    }
}
