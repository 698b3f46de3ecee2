//! One call: what is sent, how its answer is judged, and what is recorded.

use std::panic::Location;
use std::time::Instant;

use e2ecalls::{Call, Outcome, Purpose};
use helper_loc::T;
use rmcp::ServiceError;
use rmcp::model::*;
use rmcp::service::PeerRequestOptions;
use serde_json::Value;

use crate::reply::{INPUT_REQUIRED, TASK};
use crate::telemetry::Trace;
use crate::{Checked, Expect, Reply, Session};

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
    /// A subscription from protocol 2026-07-28 on, which stays open and carries no trace.
    Listen(String),
}

impl Session {
    /// Calls a tool. `arguments` is a JSON object.
    #[track_caller]
    pub fn tool(&self, t: &T, name: &str, arguments: Value) -> Request<'_, CallToolResult> {
        let action = if self.server().naming.action.is_none() { name } else { "" };
        let line = Call {
            tool: name.into(),
            action: action.into(),
            arguments: names(&arguments),
            ..line("tools/call", "")
        };
        let params = object(arguments)
            .map(|arguments| CallToolRequestParams::new(name.to_owned()).with_arguments(arguments));
        self.request(t, line, params.map(|params| CallToolRequest::new(params).into()), |result| {
            match result {
                ServerResult::CallToolResult(result) => Some(result),
                // A result with no content reads as one of these.
                ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
                    Some(CallToolResult::default())
                }
                _ => None,
            }
        })
    }

    /// Reads a resource.
    #[track_caller]
    pub fn resource(&self, t: &T, uri: &str) -> Request<'_, ReadResourceResult> {
        let request = ReadResourceRequest::new(ReadResourceRequestParams::new(uri));
        self.request(t, line("resources/read", uri), Ok(request.into()), |result| match result {
            ServerResult::ReadResourceResult(result) => Some(result),
            _ => None,
        })
    }

    /// Gets a prompt. `arguments` is a JSON object.
    #[track_caller]
    pub fn prompt(&self, t: &T, name: &str, arguments: Value) -> Request<'_, GetPromptResult> {
        let line = Call { arguments: names(&arguments), ..line("prompts/get", name) };
        let params = object(arguments)
            .map(|arguments| GetPromptRequestParams::new(name).with_arguments(arguments));
        self.request(t, line, params.map(|params| GetPromptRequest::new(params).into()), |result| {
            match result {
                ServerResult::GetPromptResult(result) => Some(result),
                _ => None,
            }
        })
    }

    /// Asks for the values that complete `typed`, in an argument of a prompt or a URI template.
    #[track_caller]
    pub fn complete(
        &self,
        t: &T,
        prompt_or_template: &str,
        argument: &str,
        typed: &str,
    ) -> Request<'_, Vec<String>> {
        let reference = match self
            .served()
            .resource_templates
            .iter()
            .any(|template| template == prompt_or_template)
        {
            true => Reference::for_resource(prompt_or_template),
            false => Reference::for_prompt(prompt_or_template),
        };
        let request = CompleteRequest::new(CompleteRequestParams::new(
            reference,
            ArgumentInfo::new(argument, typed),
        ));
        let line = line("completion/complete", &format!("{prompt_or_template} {argument}"));
        self.request(t, line, Ok(request.into()), |result| match result {
            ServerResult::CompleteResult(result) => Some(result.completion.values),
            _ => None,
        })
    }

    /// Subscribes to a resource until the session ends. See [`next_update`](Self::next_update).
    #[track_caller]
    pub fn subscribe(&self, t: &T, uri: &str) -> Request<'_, ()> {
        #[expect(deprecated, reason = "servers before protocol 2026-07-28 have no other way")]
        let legacy = SubscribeRequest::new(SubscribeRequestParams::new(uri));
        let mut request =
            self.request(t, line("resources/subscribe", uri), Ok(legacy.into()), |_| Some(()));
        if self
            .peer()
            .peer_info()
            .is_some_and(|info| info.protocol_version >= ProtocolVersion::V_2026_07_28)
        {
            request.line.method = "subscriptions/listen".into();
            request.message = Ok(Message::Listen(uri.into()));
        }
        request
    }

    #[track_caller]
    fn request<R>(
        &self,
        t: &T,
        line: Call,
        request: Result<ClientRequest, String>,
        extract: fn(ServerResult) -> Option<R>,
    ) -> Request<'_, R> {
        let message = request.map(|request| Message::Request(Box::new(request)));
        Request {
            session: self,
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
}

fn line(method: &str, target: &str) -> Call {
    Call { method: method.into(), target: target.into(), ..Call::default() }
}

fn object(arguments: Value) -> Result<JsonObject, String> {
    match arguments {
        Value::Object(arguments) => Ok(arguments),
        other => Err(format!("the arguments must be a JSON object, not {other}")),
    }
}

fn names(arguments: &Value) -> Vec<String> {
    let mut names: Vec<_> =
        arguments.as_object().into_iter().flat_map(JsonObject::keys).cloned().collect();
    names.sort();
    names
}

impl<R> Request<'_, R> {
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
                Message::Request(request) => {
                    let options = PeerRequestOptions::no_options().with_meta(meta);
                    session
                        .peer()
                        .send_request_with_option(*request, options)
                        .await?
                        .await_response()
                        .await
                }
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
