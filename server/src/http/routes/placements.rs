//! The report of clicks.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::catalog::{DAYS_ON_RECORD, Placement};
use crate::error::api_bail;
use crate::http::body::{QueryOf, respond};
use crate::http::{Answer, App};

/// The most placements with the most generations, as rows and as JSON.
const REPORT_BYTES: u64 = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Period {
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
#[utoipa::path(get, path = "/v1/admin/placements", tag = "Operations", params(Period), responses((status = 200, description = "The report", body = PlacementList)))]
pub async fn placements(State(service): App, period: QueryOf<Period>) -> Answer {
    let (days, mut memory) = (period?.0.days.unwrap_or(30), service.reserve()?);
    if !(1..=DAYS_ON_RECORD).contains(&days) {
        api_bail!(InvalidRequest, "days must be from 1 to {DAYS_ON_RECORD}, not {days}");
    }
    memory.grow(REPORT_BYTES)?;
    service.recommender.placements.store().await?;
    let placements = service.recommender.placements.report(days).await?;
    respond(&PlacementList { days, placements, next_cursor: None }, memory)
}
