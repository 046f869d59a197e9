//! Every route, with the key that it takes. No route exists outside this table.

mod capabilities;
mod data;
mod evaluate;
mod events;
mod experiments;
mod facets;
mod generations;
mod health;
mod items;
mod jobs;
mod memory;
mod metrics;
mod pages;
mod placements;
mod public;
mod recommend;
mod report;
mod schemas;
mod script;
mod similar;
mod status;
mod tokens;
mod users;
mod vectors;

pub use pages::OpenApiJson;
use utoipa_axum::routes as declared;

use super::access::Access;
use super::route::{Route, page, route};

pub fn routes() -> Vec<Route> {
    use Access::*;
    vec![
        route(Api, declared!(recommend::recommend)),
        route(Api, declared!(recommend::recommend_batch)),
        route(Api, declared!(similar::similar)),
        route(Api, declared!(recommend::search)),
        route(Api, declared!(facets::facets)),
        route(Api, declared!(capabilities::capabilities)),
        route(Api, declared!(items::get_item)),
        route(Admin, declared!(items::list_items)),
        route(Admin, declared!(items::put_items)),
        route(Admin, declared!(items::patch_item)),
        route(Admin, declared!(items::delete_item)),
        route(Admin, declared!(vectors::put_vectors)),
        route(Admin, declared!(vectors::delete_vector)),
        route(Users, declared!(events::add_events)),
        route(Users, declared!(events::merge_user)),
        route(Admin, declared!(users::list_users)),
        route(Admin, declared!(events::get_user)),
        route(Admin, declared!(events::erase_user)),
        route(Public, declared!(public::recommend::public_recommend)),
        route(Public, declared!(public::events::public_events)),
        route(Public, declared!(public::login::public_login)),
        route(Users, declared!(tokens::user_token)),
        route(Admin, declared!(tokens::rotate_tokens)),
        route(Admin, declared!(jobs::reindex)),
        route(Admin, declared!(jobs::train)),
        route(Admin, declared!(evaluate::evaluate)),
        route(Admin, declared!(jobs::jobs)),
        route(Admin, declared!(jobs::job)),
        route(Admin, declared!(jobs::cancel_job)),
        route(Admin, declared!(generations::generations)),
        route(Admin, declared!(generations::delete_generation)),
        route(Admin, declared!(generations::activate)),
        route(Admin, declared!(status::status)),
        route(Admin, declared!(data::data)),
        route(Admin, declared!(memory::memory_history)),
        route(Admin, declared!(report::placements)),
        route(Admin, declared!(placements::get_placement)),
        route(Admin, declared!(placements::put_placement)),
        route(Admin, declared!(placements::delete_placement)),
        route(Admin, declared!(placements::placement_versions)),
        route(Admin, declared!(placements::restore_placement)),
        route(Admin, declared!(placements::preview_placement)),
        route(Admin, declared!(experiments::experiments)),
        route(Admin, declared!(experiments::get_experiment)),
        route(Admin, declared!(experiments::start_experiment)),
        route(Admin, declared!(experiments::stop_experiment)),
        route(Admin, declared!(experiments::delete_experiment)),
        route(Open, declared!(health::livez)),
        route(Open, declared!(health::readyz)),
        route(Open, declared!(metrics::metrics)),
        route(Open, declared!(pages::openapi)),
        page("/nextup.js", script::script),
        page("/", pages::console),
        page("/console/{*file}", pages::console),
        page("/docs", pages::api_page),
        page("/docs/", pages::api_page),
        page("/docs/{*file}", pages::api_page),
    ]
}
