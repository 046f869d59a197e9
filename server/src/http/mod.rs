//! The HTTP service. docs/api.md describes the routes.

mod body;
mod connections;
mod middleware;
mod problem;
mod routes;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use axum::error_handling::HandleErrorLayer;
use axum::extract::State;

use axum::middleware::from_fn_with_state;
use axum::response::Response;

use axum::{BoxError, Router};
pub use connections::serve;
pub use middleware::cors::Origin;
pub use middleware::keys::Keys;
pub use routes::{Access, Route, routes};
use tower::ServiceBuilder;

use self::middleware::{cors, keys, observe};
use self::problem::Problem;
use self::routes::memory::MemoryLog;
use crate::behavior::EventChoice;
use crate::budget::{Budget, Ledger};
use crate::catalog::{Catalog, Events};
use crate::error::ErrorCode;
use crate::generation::registry::Registry;
use crate::inference::ModelChoice;
use crate::jobs::{Queue, Supervisor};
use crate::metrics::Metrics;
use crate::recommend::Recommender;
use crate::serving::GenerationManager;
use crate::store::{Database, Members};

/// Long enough for a rollback to replay a large import.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Service {
    pub database: Database,
    pub members: Members,
    pub catalog: Catalog,
    pub events: Events,
    pub registry: Registry,
    pub queue: Queue,
    pub manager: Arc<GenerationManager>,
    pub recommender: Recommender,
    pub supervisor: Supervisor,
    /// The server's settings, which a re-index takes unless it names a model.
    pub choice: ModelChoice,
    pub event_choice: EventChoice,
    pub budget: Budget,
    /// The memory for requests in flight.
    pub ledger: Ledger,
    pub keys: Keys,
    pub metrics: Arc<Metrics>,
    pub memory_log: MemoryLog,
    /// Set once the start-up import is stored and the active generation has been tried.
    pub started: AtomicBool,
}

type App = State<Arc<Service>>;
type Answer<T = Response> = Result<T, Problem>;

pub fn router(service: Arc<Service>, origins: &[Origin]) -> Router {
    let mut router = Router::new();
    for Route { access, path, handler, .. } in routes() {
        let guard = from_fn_with_state((service.clone(), access, origins.into()), keys::require);
        router = router.route(&path, handler.route_layer(guard));
    }
    let timed_out = |_: BoxError| async {
        Problem::from(ErrorCode::Timeout.because("the request took too long"))
    };
    let layers = ServiceBuilder::new()
        .layer(from_fn_with_state(service.clone(), observe::observe))
        .option_layer(cors::layer(origins))
        .layer(HandleErrorLayer::new(timed_out))
        .timeout(REQUEST_TIMEOUT);
    router
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(layers)
        .with_state(service)
}
