//! Gives a problem document to the requests that hyper cannot parse.
//!
//! hyper answers those itself, with no body, and has no hook for it. So its answer is held back on
//! the way to the socket, and ours is sent once hyper has let go of the connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::http::StatusCode;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::error::ErrorCode;
use crate::http::middleware::observe::{REQUEST_ID, new_request_id};
use crate::http::problem::{PROBLEM_TYPE, Problem};

/// With the request line.
pub const MAX_HEADER_BYTES: usize = 16 << 10;
/// hyper's own limit. Setting one would cost every request an allocation.
const MAX_HEADERS: usize = 100;

pub struct Intercepted<'a> {
    pub stream: &'a mut TcpStream,
    /// The status of the answer that was held back.
    pub rejected: &'a mut Option<StatusCode>,
}

/// The whole of what to send in place of hyper's answer.
pub fn response(status: StatusCode) -> Vec<u8> {
    let error = match status {
        StatusCode::BAD_REQUEST => {
            ErrorCode::InvalidRequest.because("the request line or a header is not valid HTTP/1.1")
        }
        _ => ErrorCode::TooLarge.because(format!(
            "a request may have {MAX_HEADERS} headers, and {MAX_HEADER_BYTES} bytes in its URL and headers"
        )),
    };
    let request_id = new_request_id();
    tracing::info!(target: "nextup::requests", request_id, status = status.as_u16(), "answered");
    let body =
        serde_json::to_string(&Problem::from(error).details_with(status)).unwrap_or_default();
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: {PROBLEM_TYPE}\r\n{REQUEST_ID}: {request_id}\r\n\
         connection: close\r\ncontent-length: {}",
        body.len()
    );
    format!("{head}\r\n\r\n{body}").into_bytes()
}

/// hyper's own answers are the only ones without a request id.
fn status_of_rejection(bytes: &[u8]) -> Option<StatusCode> {
    let status = bytes.strip_prefix(b"HTTP/1.")?.get(2..5)?;
    let status = StatusCode::from_bytes(status).ok().filter(StatusCode::is_client_error)?;
    let head = str::from_utf8(bytes.strip_suffix(b"\r\n\r\n")?).ok()?;
    (!head.contains(REQUEST_ID.as_str())).then_some(status)
}

impl Intercepted<'_> {
    fn holds_back(&mut self, bytes: &[u8]) -> bool {
        status_of_rejection(bytes).map(|status| *self.rejected = Some(status)).is_some()
    }
}

impl AsyncRead for Intercepted<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Intercepted<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        match slices {
            [only] if self.holds_back(only) => Poll::Ready(Ok(only.len())),
            _ => Pin::new(&mut *self.stream).poll_write_vectored(context, slices),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(context)
    }

    /// The stream's owner does that, since it may have more to send.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
