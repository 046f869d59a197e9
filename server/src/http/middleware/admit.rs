//! What a request for a public route passes: its address's limit on the way in, and on the way out
//! a check that its error tells nothing of the server.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::error::ErrorCode;
use crate::http::problem::{ApiResult, Problem};
use crate::http::services::Gate;

pub async fn admit(
    State(gate): State<Arc<Gate>>,
    Extension(peer): Extension<SocketAddr>,
    mut request: Request,
    next: Next,
) -> ApiResult {
    let caller = gate.admit(peer.ip(), request.headers())?;
    request.extensions_mut().insert(caller);
    Ok(conceal_fault(next.run(request).await))
}

/// The detail of the server's own fault may name a file, a host or an attribute.
fn conceal_fault(response: Response) -> Response {
    match response.extensions().get::<ErrorCode>() {
        Some(&code) if response.status().is_server_error() => {
            Problem::concealed(code).into_response()
        }
        _ => response,
    }
}
