//! All that a server needs for its calls to count as asserted.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Tracer};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};
use rmcp::model::RequestMetaObject;

pub(crate) fn provider() -> Result<SdkTracerProvider, ExporterBuildError> {
    let mut provider = SdkTracerProvider::builder();
    if std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").is_some_and(|endpoint| !endpoint.is_empty())
    {
        provider = provider.with_batch_exporter(SpanExporter::builder().with_http().build()?);
    }
    Ok(provider.build())
}

/// A span for one request, in the trace that the client named. It ends when dropped.
pub(crate) fn request_span(
    tracer: &SdkTracer,
    method: &'static str,
    meta: &RequestMetaObject,
) -> Span {
    let headers: HashMap<_, _> = meta
        .get_traceparent()
        .map(|value| ("traceparent".to_owned(), value.to_owned()))
        .into_iter()
        .collect();
    let parent = TraceContextPropagator::new().extract(&headers);
    tracer.span_builder(method).with_kind(SpanKind::Server).start_with_context(tracer, &parent)
}
