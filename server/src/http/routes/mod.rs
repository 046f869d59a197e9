//! Every route, with the key that it takes. No route exists outside this table.

mod events;
mod generations;
mod health;
mod items;
mod jobs;
mod memory;
mod metrics;
mod pages;
mod placements;
mod recommend;
mod schemas;
mod status;

pub use pages::OpenApiJson;
use utoipa_axum::routes as declared;

use super::access::Access;
use super::route::{Route, page, route};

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
        route(Admin, declared!(jobs::reindex)),
        route(Admin, declared!(jobs::jobs)),
        route(Admin, declared!(jobs::job)),
        route(Admin, declared!(jobs::cancel_job)),
        route(Admin, declared!(generations::generations)),
        route(Admin, declared!(generations::delete_generation)),
        route(Admin, declared!(generations::activate)),
        route(Admin, declared!(status::status)),
        route(Admin, declared!(memory::memory_history)),
        route(Admin, declared!(placements::placements)),
        route(Open, declared!(health::livez)),
        route(Open, declared!(health::readyz)),
        route(Open, declared!(metrics::metrics)),
        route(Open, declared!(pages::openapi)),
        page("/", pages::console),
        page("/console/{*file}", pages::console),
        page("/docs", pages::api_page),
        page("/docs/", pages::api_page),
        page("/docs/{*file}", pages::api_page),
    ]
}
