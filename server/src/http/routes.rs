//! Every route, with the key that it takes. No route exists outside this table.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};

use super::{Service, admin, events, health, items, recommend};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Open,
    Api,
    /// The API key, even where anonymous requests are allowed.
    Users,
    Admin,
}

pub struct Route {
    pub access: Access,
    pub method: Method,
    pub path: &'static str,
    pub(super) handler: MethodRouter<Arc<Service>>,
}

pub fn routes() -> Vec<Route> {
    use Access::*;
    const GET: Verb = (Method::GET, MethodFilter::GET);
    const POST: Verb = (Method::POST, MethodFilter::POST);
    const PUT: Verb = (Method::PUT, MethodFilter::PUT);
    const PATCH: Verb = (Method::PATCH, MethodFilter::PATCH);
    const DELETE: Verb = (Method::DELETE, MethodFilter::DELETE);
    vec![
        route(Open, GET, "/livez", health::livez),
        route(Open, GET, "/readyz", health::readyz),
        route(Open, GET, "/metrics", health::metrics),
        route(Api, POST, "/v1/recommend", recommend::recommend),
        route(Api, POST, "/v1/recommend/batch", recommend::batch),
        route(Api, GET, "/v1/items/{id}/similar", recommend::similar),
        route(Api, GET, "/v1/items/{id}", items::get),
        route(Users, POST, "/v1/events", events::add),
        route(Users, POST, "/v1/users/{id}/merge", events::merge),
        route(Admin, GET, "/v1/users/{id}", events::of_user),
        route(Admin, DELETE, "/v1/users/{id}", events::erase),
        route(Admin, GET, "/v1/items", items::list),
        route(Admin, PUT, "/v1/items", items::put),
        route(Admin, PATCH, "/v1/items/{id}", items::patch),
        route(Admin, DELETE, "/v1/items/{id}", items::delete),
        route(Admin, POST, "/v1/admin/reindex", admin::reindex),
        route(Admin, GET, "/v1/admin/jobs", admin::jobs),
        route(Admin, GET, "/v1/admin/jobs/{id}", admin::job),
        route(Admin, POST, "/v1/admin/jobs/{id}/cancel", admin::cancel),
        route(Admin, GET, "/v1/admin/generations", admin::generations),
        route(Admin, DELETE, "/v1/admin/generations/{id}", admin::delete_generation),
        route(Admin, POST, "/v1/admin/generations/{id}/activate", admin::activate),
        route(Admin, GET, "/v1/admin/status", health::status),
    ]
}

type Verb = (Method, MethodFilter);

fn route<T: 'static>(
    access: Access,
    (method, filter): Verb,
    path: &'static str,
    handler: impl Handler<T, Arc<Service>>,
) -> Route {
    Route { access, method, path, handler: on(filter, handler) }
}
