//! The routes for generations.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use crate::generation::registry::{GenerationRecord, Registry};
use crate::http::body::{Deleted, PathOf};
use crate::http::problem::ApiResult;
use crate::serving::GenerationManager;

#[derive(Serialize, ToSchema)]
pub struct GenerationList {
    generations: Vec<GenerationRecord>,
    next_cursor: Option<String>,
}

/// The kept generations, newest first
#[utoipa::path(
    get,
    path = "/v1/admin/generations",
    tag = "Jobs and generations",
    responses((status = 200, description = "All of them", body = GenerationList)),
)]
pub async fn generations(State(registry): State<Registry>) -> ApiResult<Json<GenerationList>> {
    Ok(Json(GenerationList { generations: registry.list().await?, next_cursor: None }))
}

/// Serve a kept generation: roll back or forward
#[utoipa::path(
    post,
    path = "/v1/admin/generations/{id}/activate",
    tag = "Jobs and generations",
    params(("id" = String, Path, description = "An id or a label", example = "1")),
    responses((status = 200, description = "It is active", body = GenerationRecord)),
)]
pub async fn activate(
    State(registry): State<Registry>,
    State(manager): State<Arc<GenerationManager>>,
    name: PathOf<String>,
) -> ApiResult<Json<GenerationRecord>> {
    let name = name?.0;
    // The pointer never moves to a generation that this server cannot fetch and open.
    manager.named(&name).await?;
    let record = registry.activate(&name, |_| Ok(())).await?;
    manager.follow_pointer().await?;
    Ok(Json(record))
}

/// Delete a generation that is not active
#[utoipa::path(
    delete,
    path = "/v1/admin/generations/{id}",
    tag = "Jobs and generations",
    params(("id" = String, Path, description = "An id or a label", example = "1")),
    responses((status = 200, description = "It is gone", body = Deleted<i64>)),
)]
pub async fn delete_generation(
    State(registry): State<Registry>,
    name: PathOf<String>,
) -> ApiResult<Json<Deleted<i64>>> {
    let record = registry.delete(&name?).await?;
    Ok(Json(Deleted { id: record.id, deleted: true }))
}
