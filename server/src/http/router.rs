//! Puts the routes behind their middleware.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::error_handling::HandleErrorLayer;
use axum::extract::FromRef;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::{BoxError, Extension, Router};
use tower::ServiceBuilder;

use super::access::Access;
use super::middleware::admit::admit;
use super::middleware::authorize::{Guard, authorize};
use super::middleware::cors::{self, Origin};
use super::middleware::{observe, unread_body};
use super::openapi;
use super::problem::{self, Problem};
use super::route::Route;
use super::routes::{OpenApiJson, routes};
use super::state::AppState;
use crate::error::ErrorCode;

/// Long enough for a rollback to replay a large import.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub fn router(state: AppState, origins: &[Origin]) -> Result<Router> {
    let document = OpenApiJson(openapi::document(routes()).to_json()?.into());
    let mut router = Router::new();
    for Route { access, path, mut handler, .. } in routes() {
        if path == OpenApiJson::PATH {
            handler = handler.layer(Extension(document.clone()));
        }
        if access == Access::Public {
            handler = handler.route_layer(from_fn_with_state(state.clone(), admit));
        }
        let (keys, placer) = (Arc::from_ref(&state), Arc::from_ref(&state));
        let guard = Arc::new(Guard { keys, access, origins: origins.into(), placer });
        router = router.route(&path, handler.route_layer(from_fn_with_state(guard, authorize)));
    }
    let timed_out = |_: BoxError| async {
        Problem::from(ErrorCode::Timeout.because("the request took too long"))
    };
    let layers = ServiceBuilder::new()
        .layer(from_fn(unread_body::drain_or_close))
        .layer(from_fn_with_state(state.clone(), observe::observe))
        .option_layer(cors::layer(origins))
        .layer(HandleErrorLayer::new(timed_out))
        .timeout(REQUEST_TIMEOUT);
    Ok(router
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(layers)
        .with_state(state))
}
