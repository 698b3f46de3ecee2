//! The receiver's HTTP side. A bad request gets an error, and the tests never hear of it.

use std::convert::Infallible;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use super::Receiver;

pub(super) const TRACES_PATH: &str = "/v1/traces";
/// An exporter that is given the endpoint sends these too.
const OTHER_SIGNALS: [&str; 2] = ["/v1/metrics", "/v1/logs"];
/// The largest request body, both before and after unpacking.
const LARGEST_BODY: usize = 16 << 20;
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

/// Serves requests on a thread of its own, since each test's runtime ends with the test.
pub(super) fn serve(listener: std::net::TcpListener, receiver: Arc<Receiver>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _inside = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    let accept_forever = async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            let receiver = Arc::clone(&receiver);
            let service =
                hyper::service::service_fn(move |request| respond(request, Arc::clone(&receiver)));
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    };
    std::thread::Builder::new()
        .name("span receiver".into())
        .spawn(move || runtime.block_on(accept_forever))
        .map(drop)
}

async fn respond(
    request: Request<Incoming>,
    receiver: Arc<Receiver>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let is_json = header(&request, CONTENT_TYPE.as_str()).starts_with(JSON);
    let (status, kind, body) = match take(request, is_json, &receiver).await {
        Ok(()) if is_json => (StatusCode::OK, JSON, "{}"),
        Ok(()) => (StatusCode::OK, PROTOBUF, ""),
        Err(status) => (status, "text/plain", status.canonical_reason().unwrap_or_default()),
    };
    Ok(Response::builder()
        .status(status)
        .header(CONTENT_TYPE, kind)
        .body(body.into())
        .expect("the parts are valid"))
}

async fn take(
    request: Request<Incoming>,
    is_json: bool,
    receiver: &Receiver,
) -> Result<(), StatusCode> {
    let is_traces = request.uri().path() == TRACES_PATH;
    let encoding = header(&request, CONTENT_ENCODING.as_str()).to_owned();
    let is_readable = (is_json || header(&request, CONTENT_TYPE.as_str()).starts_with(PROTOBUF))
        && matches!(&*encoding, "" | "identity" | "gzip");
    let checks = [
        (is_traces || OTHER_SIGNALS.contains(&request.uri().path()), StatusCode::NOT_FOUND),
        (request.method() == Method::POST, StatusCode::METHOD_NOT_ALLOWED),
        (is_readable, StatusCode::UNSUPPORTED_MEDIA_TYPE),
        (request.body().size_hint().lower() <= LARGEST_BODY as u64, StatusCode::PAYLOAD_TOO_LARGE),
    ];
    checks.into_iter().try_for_each(|(holds, status)| if holds { Ok(()) } else { Err(status) })?;

    let collected = Limited::new(request.into_body(), LARGEST_BODY).collect().await;
    let refusal = |error: Box<dyn std::error::Error + Send + Sync>| {
        if error.is::<LengthLimitError>() {
            StatusCode::PAYLOAD_TOO_LARGE
        } else {
            StatusCode::BAD_REQUEST
        }
    };
    let mut body = collected.map_err(refusal)?.to_bytes();
    if !is_traces {
        return Ok(());
    } else if encoding == "gzip" {
        body = unpack(&body)?.into();
    }
    let spans = if is_json { super::json::spans(&body) } else { protobuf_spans(body) };
    receiver.accept(&spans.ok_or(StatusCode::BAD_REQUEST)?);
    Ok(())
}

fn protobuf_spans(body: Bytes) -> Option<Vec<Span>> {
    let resources = ExportTraceServiceRequest::decode(body).ok()?.resource_spans;
    let scopes = resources.into_iter().flat_map(|resource| resource.scope_spans);
    Some(scopes.flat_map(|scope| scope.spans).collect())
}

fn unpack(packed: &[u8]) -> Result<Vec<u8>, StatusCode> {
    let mut body = Vec::new();
    match flate2::read::GzDecoder::new(packed).take(LARGEST_BODY as u64 + 1).read_to_end(&mut body)
    {
        Ok(..=LARGEST_BODY) => Ok(body),
        Ok(_) => Err(StatusCode::PAYLOAD_TOO_LARGE),
        Err(_) => Err(StatusCode::BAD_REQUEST),
    }
}

fn header<'r>(request: &'r Request<Incoming>, name: &str) -> &'r str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
