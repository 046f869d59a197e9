//! The report of clicks.

use std::sync::Arc;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::catalog::{DAYS_ON_RECORD, Placement};
use crate::error::{api_bail, is_disk_full};
use crate::http::body::{QueryOf, RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::recommend::Recommender;

/// The most placements with the most generations, as rows and as JSON.
const REPORT_BYTES: u64 = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReportParams {
    /// Today and the days before it, in UTC.
    #[param(minimum = 1, maximum = 90, default = 30)]
    days: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct PlacementList {
    days: u32,
    /// The most served first.
    placements: Vec<Placement>,
    next_cursor: Option<String>,
}

/// Served, clicked and click-through, by placement and generation
#[utoipa::path(get, path = "/v1/admin/placements", tag = "Operations", params(ReportParams), responses((status = 200, description = "The report", body = PlacementList)))]
pub async fn placements(
    State(recommender): State<Arc<Recommender>>,
    RequestMemory(mut memory): RequestMemory,
    period: QueryOf<ReportParams>,
) -> ApiResult {
    let days = period?.0.days.unwrap_or(30);
    if !(1..=DAYS_ON_RECORD).contains(&days) {
        api_bail!(InvalidRequest, "days must be from 1 to {DAYS_ON_RECORD}, not {days}");
    }
    memory.grow(REPORT_BYTES)?;
    match recommender.placements.store().await {
        // The report then lacks the latest counts, which stay in memory.
        Err(error) if is_disk_full(&error) => {}
        stored => stored?,
    }
    let placements = recommender.placements.report(days).await?;
    respond(&PlacementList { days, placements, next_cursor: None }, memory)
}
