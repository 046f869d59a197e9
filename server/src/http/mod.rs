//! The HTTP service. docs/api.md describes the routes.

mod admin;
mod body;
mod connections;
mod events;
mod health;
mod items;
mod keys;
mod problem;
mod recommend;
mod routes;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use axum::error_handling::HandleErrorLayer;
use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;

use axum::{BoxError, Router};
pub use connections::serve;
pub use keys::Keys;
pub use routes::{Access, Route, routes};
use tower::ServiceBuilder;

use self::problem::Problem;
use crate::behavior::EventChoice;
use crate::budget::{Budget, Ledger};
use crate::catalog::{Catalog, Events};
use crate::generation::registry::Registry;
use crate::inference::ModelChoice;
use crate::jobs::{Queue, Supervisor};
use crate::live::Library;
use crate::metrics::Metrics;
use crate::recommend::Recommender;
use crate::refusal::Code;

/// Long enough for a rollback to replay a large import.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Service {
    pub catalog: Catalog,
    pub events: Events,
    pub registry: Registry,
    pub queue: Queue,
    pub library: Arc<Library>,
    pub recommender: Recommender,
    pub supervisor: Supervisor,
    /// The server's settings, which a re-index takes unless it names a model.
    pub choice: ModelChoice,
    pub event_choice: EventChoice,
    pub budget: Budget,
    /// The memory for requests in flight.
    pub ledger: Ledger,
    pub keys: Keys,
    pub metrics: Metrics,
    /// Set once the start-up import is stored and the active generation has been tried.
    pub started: AtomicBool,
}

type App = State<Arc<Service>>;
type Answer<T = Response> = Result<T, Problem>;

pub fn router(service: Arc<Service>) -> Router {
    let mut router = Router::new();
    for Route { access, path, handler, .. } in routes() {
        let guard = from_fn_with_state((service.clone(), access), keys::require);
        router = router.route(path, handler.route_layer(guard));
    }
    let timed_out =
        |_: BoxError| async { Problem::from(Code::Timeout.because("the request took too long")) };
    let layers = ServiceBuilder::new()
        .layer(from_fn_with_state(service.clone(), measure))
        .layer(HandleErrorLayer::new(timed_out))
        .timeout(REQUEST_TIMEOUT);
    router
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(layers)
        .with_state(service)
}

/// Labels hold the route's pattern and a known method, so no client can add to them.
async fn measure(State(service): App, request: Request, next: Next) -> Response {
    let (started, matched) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let known =
        [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::HEAD];
    let method = known.into_iter().find(|method| method == request.method());
    let response = next.run(request).await;
    let route = matched.as_ref().map_or("unmatched", MatchedPath::as_str);
    let (method, status) = (method.as_ref().map_or("other", Method::as_str), response.status());
    service.metrics.requests.with_label_values(&[route, method, status.as_str()]).inc();
    service
        .metrics
        .request_seconds
        .with_label_values(&[route])
        .observe(started.elapsed().as_secs_f64());
    response
}
