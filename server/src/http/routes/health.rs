//! Liveness and readiness.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::problem::ApiResult;
use crate::http::services::Readiness;

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ready")]
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
}

/// Whether the process answers
#[utoipa::path(get, path = "/livez", tag = "Health", responses((status = 200, description = "It does", body = Health)))]
pub async fn livez() -> Json<Health> {
    Json(Health { status: "alive", generation: None })
}

/// Whether it can recommend
///
/// While the first index builds, the 503 has the `job`, its `stage` and its `progress`.
#[utoipa::path(get, path = "/readyz", tag = "Health", responses((status = 200, description = "It can", body = Health)))]
pub async fn readyz(State(readiness): State<Arc<Readiness>>) -> ApiResult<Json<Health>> {
    let generation = readiness.require().await?;
    readiness.require_current()?;
    Ok(Json(Health { status: "ready", generation: Some(generation) }))
}
