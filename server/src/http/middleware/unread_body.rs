//! Deals with the body of a request that was answered before it was read.
//!
//! The connection can be used again only once that body is out of the way. hyper would close it
//! without saying so, and the client's next request would fail.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{CONNECTION, EXPECT};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::TryStreamExt;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;

/// Up to here, reading the rest is cheaper than a new connection.
const MAX_DRAINED_BYTES: u64 = 64 << 10;
const TIME_TO_DRAIN: Duration = Duration::from_millis(100);

/// Holds a body until that has been read to its end.
#[derive(Clone)]
struct SharedBody(Arc<Mutex<Option<Body>>>);

pub async fn drain_or_close(request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    // Reading would ask such a client to send a body that nobody wants.
    let awaits_permission = request.headers().contains_key(EXPECT);
    let (parts, body) = request.into_parts();
    let shared = SharedBody(Arc::new(Mutex::new(Some(body))));
    let mut response = next.run(Request::from_parts(parts, Body::new(shared.clone()))).await;
    let unread = shared.0.lock().take();
    if let Some(unread) = unread
        && (awaits_permission || !drain(unread).await)
    {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// False if the body is too long or too slow.
async fn drain(body: Body) -> bool {
    let is_short = body.size_hint().upper().is_some_and(|bytes| bytes <= MAX_DRAINED_BYTES);
    let draining = body.into_data_stream().try_for_each(async |_| Ok(()));
    is_short && matches!(tokio::time::timeout(TIME_TO_DRAIN, draining).await, Ok(Ok(())))
}

impl HttpBody for SharedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let mut slot = self.0.lock();
        let Some(body) = slot.as_mut() else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context));
        if frame.is_none() {
            *slot = None;
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}
