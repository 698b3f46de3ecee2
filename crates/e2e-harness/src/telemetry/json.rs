//! The spans in an OTLP/JSON export.

use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::Value;

const USED: [&str; 6] = ["traceId", "spanId", "parentSpanId", "kind", "attributes", "status"];

/// Reads the spans of an OTLP request in JSON. Only what is used gets decoded, since the library
/// refuses valid values such as an empty array.
pub(super) fn spans(body: &[u8]) -> Option<Vec<Span>> {
    let export = Value::Object(serde_json::from_slice(body).ok()?);
    let mut level = vec![export];
    for key in ["resourceSpans", "scopeSpans", "spans"] {
        let lists = level.iter_mut().filter_map(|parent| parent.get_mut(key)).map(Value::take);
        let lists: Vec<Option<Vec<Value>>> =
            lists.map(serde_json::from_value).collect::<Result<_, _>>().ok()?;
        level = lists.into_iter().flatten().flatten().collect();
    }
    let decode = |mut span: Value| {
        span.as_object_mut()?.retain(|key, value| USED.contains(&key.as_str()) && !value.is_null());
        if let Some(attributes) = span.get_mut("attributes").and_then(Value::as_array_mut) {
            attributes.retain(|attribute| attribute["value"]["stringValue"].is_string());
        }
        serde_json::from_value(span).ok()
    };
    level.into_iter().map(decode).collect()
}
