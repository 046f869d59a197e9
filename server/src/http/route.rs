//! A route: its handler, the key that it takes, and its part of the OpenAPI document.

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodRouter, get};
use utoipa::openapi::path::{Operation, Paths};
use utoipa::openapi::{RefOr, Schema};
use utoipa_axum::router::UtoipaMethodRouter;

use super::access::Access;
use super::state::AppState;

pub struct Route {
    pub access: Access,
    pub method: Method,
    pub path: String,
    pub(super) handler: MethodRouter<AppState>,
    /// Its part of the OpenAPI document, which a page does not have.
    pub(super) paths: Paths,
    pub(super) schemas: Vec<(String, RefOr<Schema>)>,
}

pub(super) fn operations(
    paths: &mut Paths,
) -> impl Iterator<Item = (&String, Method, &mut Operation)> {
    paths.paths.iter_mut().flat_map(|(path, item)| {
        let all = [
            (Method::GET, &mut item.get),
            (Method::POST, &mut item.post),
            (Method::PUT, &mut item.put),
            (Method::PATCH, &mut item.patch),
            (Method::DELETE, &mut item.delete),
        ];
        all.into_iter()
            .filter_map(move |(method, operation)| Some((path, method, operation.as_mut()?)))
    })
}

pub(super) fn route(
    access: Access,
    (schemas, mut paths, handler): UtoipaMethodRouter<AppState>,
) -> Route {
    let (path, method) = operations(&mut paths)
        .next()
        .map(|(path, method, _)| (path.clone(), method))
        .unwrap_or_default();
    Route { access, method, path, handler, paths, schemas }
}

pub(super) fn page<T: 'static>(path: &str, handler: impl Handler<T, AppState>) -> Route {
    let (paths, schemas) = Default::default();
    Route {
        access: Access::Open,
        method: Method::GET,
        path: path.into(),
        handler: get(handler),
        paths,
        schemas,
    }
}
