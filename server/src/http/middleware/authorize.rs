//! Lets a request through to its route, or refuses it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;

use super::cors::{self, Origin};
use super::loopback;
use crate::http::access::{Access, Keys};
use crate::http::problem::ApiResult;
use crate::placement::Placer;

/// That of one route.
pub struct Guard {
    pub keys: Arc<Keys>,
    pub access: Access,
    pub origins: Vec<Origin>,
    pub placer: Arc<Placer>,
}

pub async fn authorize(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> ApiResult {
    let headers = request.headers();
    if guard.keys.relies_on_loopback(headers) {
        loopback::check_site(headers, &guard.origins)?;
        if !matches!(guard.access, Access::Open | Access::Public) {
            loopback::check_not_forwarded(headers)?;
            // The sites are then listed for their widgets, and their pages have others' scripts too.
            if guard.placer.has_public() {
                loopback::check_own_site(headers)?;
            }
        }
    } else if guard.access == Access::Public {
        cors::check_origin(headers, &guard.origins)?;
    }
    guard.keys.check(guard.access, headers)?;
    Ok(next.run(request).await)
}
