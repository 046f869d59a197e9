//! What every request gets: an id, a line in the log, and a count in the metrics.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;

use crate::metrics::Metrics;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_ID_BYTES: usize = 128;

/// Labels and logs hold the route's pattern and a known method, so no client can add to them, and
/// no user's id gets there.
pub async fn observe(
    State(metrics): State<Arc<Metrics>>,
    request: Request,
    next: Next,
) -> Response {
    let (started, matched) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let known = [
        Method::GET,
        Method::POST,
        Method::PUT,
        Method::PATCH,
        Method::DELETE,
        Method::HEAD,
        Method::OPTIONS,
    ];
    let method = known.into_iter().find(|method| method == request.method());
    let id = given_id(&request).unwrap_or_else(new_request_id);
    let span = tracing::info_span!("request", request_id = %id);
    let mut response = next.run(request).instrument(span).await;

    let route = matched.as_ref().map_or("unmatched", MatchedPath::as_str);
    let (method, status) = (method.as_ref().map_or("other", Method::as_str), response.status());
    let seconds = started.elapsed().as_secs_f64();
    metrics.requests.with_label_values(&[route, method, status.as_str()]).inc();
    metrics.request_seconds.with_label_values(&[route]).observe(seconds);
    // A busy server, or one that waits for its index or its database, must not also flood its log.
    let is_transient =
        [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&status);
    let is_admin_action = route.starts_with("/v1/admin") && method != "GET";
    let (status, request_id) = (status.as_u16(), &*id);
    if status >= 400 && !is_transient || is_admin_action {
        tracing::info!(target: "nextup::requests", request_id, method, route, status, seconds, "answered");
    } else {
        tracing::debug!(target: "nextup::requests", request_id, method, route, status, seconds, "answered");
    }
    response.headers_mut().extend(HeaderValue::try_from(id).ok().map(|id| (REQUEST_ID, id)));
    response
}

pub fn new_request_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

/// A proxy's own id is kept, if it is plain enough for any log.
fn given_id(request: &Request) -> Option<String> {
    let id = request.headers().get(REQUEST_ID)?.to_str().ok()?;
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    (is_plain && (1..=MAX_ID_BYTES).contains(&id.len())).then(|| id.to_owned())
}
