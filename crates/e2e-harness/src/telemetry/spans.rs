//! What the spans of each trace say so far.

use std::collections::{HashMap, HashSet};

use e2ecalls::Dispatch;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;

use super::Trace;

/// The attributes that are the server's own choice.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Naming {
    pub(crate) action: Option<String>,
    pub(crate) refusal: Option<String>,
}

#[derive(Default)]
pub(super) struct Traces(HashMap<Trace, Known>);

#[derive(Default)]
struct Known {
    /// The tool that was called, if this process made the call.
    called: Option<String>,
    is_observed: bool,
    /// The span that answers the call itself has come.
    is_answered: bool,
    /// A line is out, so its action is final.
    is_written: bool,
    line: Dispatch,
    /// An exporter may send a batch twice.
    requests: HashSet<Vec<u8>>,
}

impl Traces {
    pub(super) fn expect(&mut self, trace: Trace, tool: &str) {
        self.0.entry(trace).or_default().called = Some(tool.to_owned());
    }

    pub(super) fn is_observed(&self, trace: &Trace) -> bool {
        self.0.get(trace).is_some_and(|known| known.is_observed)
    }

    pub(super) fn is_dispatched(&self, trace: &Trace) -> bool {
        self.0.get(trace).is_some_and(|known| known.is_written)
    }

    /// Gives a line if `span` settles what ran, or adds a request to such a trace.
    ///
    /// A trace that is not this process's counts too: its call may be in another shard.
    pub(super) fn add(&mut self, span: &Span, naming: &Naming) -> Option<Dispatch> {
        let trace = Trace::from_bytes(&span.trace_id)?;
        let known = self.0.entry(trace).or_default();
        match span.kind() {
            SpanKind::Client => known.add_request(span),
            _ => known.add_dispatch(
                span,
                naming,
                span.parent_span_id == trace.call_span().to_be_bytes(),
            ),
        }
        .then(|| Dispatch { trace_id: trace.to_string(), ..known.line.clone() })
    }
}

impl Known {
    fn add_request(&mut self, span: &Span) -> bool {
        if !self.requests.insert(span.span_id.clone()) {
            return false;
        }
        self.line.requests += 1;
        if let Some(method) = text(span, "http.request.method").or(text(span, "http.method")) {
            // Never the URL itself, which holds the arguments' values.
            let template = text(span, "url.template").or(text(span, "http.route"));
            let route = template
                .map_or_else(|| method.to_owned(), |template| format!("{method} {template}"));
            if let Err(position) = self.line.routes.binary_search(&route) {
                self.line.routes.insert(position, route);
            }
        }
        self.is_written
    }

    /// Inner spans end first. They may fill in what the outer one lacks, but only that one decides.
    fn add_dispatch(&mut self, span: &Span, naming: &Naming, answers_call: bool) -> bool {
        self.is_observed = true;
        self.is_answered |= answers_call;
        let named = |name: &Option<String>| text(span, name.as_deref()?);
        let (tool, action) = (text(span, "gen_ai.tool.name"), named(&naming.action));
        // One tool may use another, and the call earns that one nothing.
        let is_nested = !answers_call
            && tool.zip(self.called.as_deref()).is_some_and(|(tool, called)| tool != called);
        if is_nested || self.is_written {
            return false;
        }
        let status = span.status.as_ref().and_then(|status| match status.code() {
            StatusCode::Ok => Some("ok"),
            StatusCode::Error => Some("error"),
            StatusCode::Unset => None,
        });
        let line = &mut self.line;
        // An inner span's failure may have been handled.
        line.error_type.clear();
        line.status.clear();
        let fields = [
            (&mut line.tool, tool),
            (&mut line.action, action),
            (&mut line.refusal_reason, named(&naming.refusal)),
            (&mut line.error_type, text(span, "error.type")),
            (&mut line.status, status),
        ];
        for (field, value) in fields {
            value.inspect(|value| (*value).clone_into(field));
        }
        let is_server = span.kind() == SpanKind::Server;
        self.is_written = match line.tool.is_empty() {
            true => is_server && answers_call && !line.action.is_empty(),
            false => self.is_answered || is_server && tool.is_some(),
        };
        if self.is_written && line.action.is_empty() {
            line.action.clone_from(&line.tool);
        }
        self.is_written
    }
}

fn text<'s>(span: &'s Span, name: &str) -> Option<&'s str> {
    match span
        .attributes
        .iter()
        .find(|attribute| attribute.key == name)?
        .value
        .as_ref()?
        .value
        .as_ref()?
    {
        Value::StringValue(text) if !text.is_empty() => Some(text),
        _ => None,
    }
}
