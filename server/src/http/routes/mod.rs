//! Every route, with the key that it takes. No route exists outside this table.

mod admin;
mod events;
mod health;
mod items;
pub(super) mod memory;
mod openapi;
mod pages;
mod placements;
mod recommend;
mod scrape;
mod shapes;

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodRouter, get};
use utoipa::openapi::path::{Operation, Paths};
use utoipa::openapi::{RefOr, Schema};
use utoipa_axum::router::UtoipaMethodRouter;
use utoipa_axum::routes as declared;

use super::Service;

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
    pub path: String,
    pub(super) handler: MethodRouter<Arc<Service>>,
    /// Its part of the OpenAPI document, which a page does not have.
    pub(super) paths: Paths,
    pub(super) schemas: Vec<(String, RefOr<Schema>)>,
}

pub fn routes() -> Vec<Route> {
    use Access::*;
    vec![
        route(Api, declared!(recommend::recommend)),
        route(Api, declared!(recommend::recommend_batch)),
        route(Api, declared!(recommend::similar)),
        route(Api, declared!(recommend::search)),
        route(Api, declared!(items::get_item)),
        route(Admin, declared!(items::list_items)),
        route(Admin, declared!(items::put_items)),
        route(Admin, declared!(items::patch_item)),
        route(Admin, declared!(items::delete_item)),
        route(Users, declared!(events::add_events)),
        route(Users, declared!(events::merge_user)),
        route(Admin, declared!(events::get_user)),
        route(Admin, declared!(events::erase_user)),
        route(Admin, declared!(admin::reindex)),
        route(Admin, declared!(admin::jobs)),
        route(Admin, declared!(admin::job)),
        route(Admin, declared!(admin::cancel_job)),
        route(Admin, declared!(admin::generations)),
        route(Admin, declared!(admin::delete_generation)),
        route(Admin, declared!(admin::activate)),
        route(Admin, declared!(health::status)),
        route(Admin, declared!(memory::memory_history)),
        route(Admin, declared!(placements::placements)),
        route(Open, declared!(health::livez)),
        route(Open, declared!(health::readyz)),
        route(Open, declared!(scrape::metrics)),
        route(Open, declared!(openapi::openapi)),
        page("/", pages::console),
        page("/console/{*file}", pages::console),
        page("/docs", pages::api_page),
        page("/docs/", pages::api_page),
        page("/docs/{*file}", pages::api_page),
    ]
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

fn route(access: Access, (schemas, mut paths, handler): UtoipaMethodRouter<Arc<Service>>) -> Route {
    let (path, method) = operations(&mut paths)
        .next()
        .map(|(path, method, _)| (path.clone(), method))
        .unwrap_or_default();
    Route { access, method, path, handler, paths, schemas }
}

fn page<T: 'static>(path: &str, handler: impl Handler<T, Arc<Service>>) -> Route {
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
