//! The routes for experiments.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::placements::{DEFINITION_BYTES, MOST_LISTED};
use crate::http::body::{Deleted, PathOf, QueryOf, RequestMemory, read_json, respond};
use crate::http::paging::Paging;
use crate::http::problem::ApiResult;
use crate::placement::{Experiment, ExperimentReport, Experiments, MOST_SNAPSHOT_BYTES, Placer};
use crate::recommend::Name;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListParams {
    /// Only those on this placement.
    placement: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    #[param(value_type = Option<String>)]
    cursor: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct ExperimentList {
    experiments: Vec<ExperimentReport>,
    next_cursor: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// The arm that is to become the placement.
    keep: Option<Name>,
}

/// The experiments: the running ones first, and then the newest
#[utoipa::path(
    get,
    path = "/v1/admin/experiments",
    tag = "Experiments",
    params(ListParams),
    responses((status = 200, description = "A page of up to 5", body = ExperimentList)),
)]
pub async fn experiments(
    State(store): State<Experiments>,
    State(placer): State<Arc<Placer>>,
    RequestMemory(mut memory): RequestMemory,
    query: QueryOf<ListParams>,
) -> ApiResult {
    let ListParams { placement, limit, cursor } = query?.0;
    let (skip, limit) =
        (cursor.unwrap_or(0), Paging { limit, cursor }.limit(1000)?.min(MOST_LISTED));
    memory.grow(u64::from(limit + 1) * DEFINITION_BYTES)?;
    placer.counter.store_if_room().await?;
    let mut experiments = store.list(placement.as_deref(), skip, limit + 1).await?;
    let next_cursor = (experiments.len() > limit as usize).then(|| (skip + limit).to_string());
    experiments.truncate(limit as usize);
    respond(&ExperimentList { experiments, next_cursor }, memory)
}

/// An experiment, with its figures and its winner
#[utoipa::path(
    get,
    path = "/v1/admin/experiments/{name}",
    tag = "Experiments",
    params(("name" = String, Path, example = "more-variety")),
    responses((status = 200, description = "It", body = ExperimentReport)),
)]
pub async fn get_experiment(
    State(store): State<Experiments>,
    State(placer): State<Arc<Placer>>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
) -> ApiResult {
    memory.grow(DEFINITION_BYTES)?;
    placer.counter.store_if_room().await?;
    respond(&store.get(&name?).await?, memory)
}

/// Start an experiment
#[utoipa::path(
    put,
    path = "/v1/admin/experiments/{name}",
    tag = "Experiments",
    params(("name" = String, Path, example = "more-variety")),
    request_body(content = Experiment, example = json!({
        "placement": "home", "arms": {"a": {"share": 50}, "b": {"share": 50, "request": {"diversity": 0.3}}},
    })),
    responses((status = 200, description = "It runs", body = ExperimentReport)),
)]
pub async fn start_experiment(
    State(store): State<Experiments>,
    State(placer): State<Arc<Placer>>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
    body: Body,
) -> ApiResult {
    let experiment = read_json(body, &mut memory).await?;
    memory.grow(MOST_SNAPSHOT_BYTES)?;
    let report = store.start(&name?, experiment).await?;
    placer.follow().await?;
    respond(&report, memory)
}

/// Stop an experiment
///
/// Its figures stay.
#[utoipa::path(
    post,
    path = "/v1/admin/experiments/{name}/stop",
    tag = "Experiments",
    params(("name" = String, Path, example = "more-variety")),
    request_body(content = Stop, example = json!({"keep": "b"})),
    responses((status = 200, description = "It has stopped", body = ExperimentReport)),
)]
pub async fn stop_experiment(
    State(store): State<Experiments>,
    State(placer): State<Arc<Placer>>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
    body: Body,
) -> ApiResult {
    let Stop { keep } = read_json(body, &mut memory).await?;
    memory.grow(MOST_SNAPSHOT_BYTES)?;
    placer.counter.store().await?;
    let report = store.stop(&name?, keep.as_ref().map(|arm| &*arm.0)).await?;
    placer.follow().await?;
    respond(&report, memory)
}

/// Delete an experiment, running or not
#[utoipa::path(
    delete,
    path = "/v1/admin/experiments/{name}",
    tag = "Experiments",
    params(("name" = String, Path, example = "more-variety")),
    responses((status = 200, description = "It is gone", body = Deleted<String>)),
)]
pub async fn delete_experiment(
    State(store): State<Experiments>,
    State(placer): State<Arc<Placer>>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
) -> ApiResult {
    let name = name?.0;
    memory.grow(MOST_SNAPSHOT_BYTES)?;
    store.delete(&name).await?;
    placer.follow().await?;
    respond(&Deleted { id: name, deleted: true }, memory)
}
