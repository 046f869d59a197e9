//! The report of what placements served and earned.

use std::sync::Arc;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::catalog::{ATTRIBUTION_DAYS, DAYS_ON_RECORD, PlacementReport};
use crate::error::api_bail;
use crate::http::body::{QueryOf, RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::placement::{Editor, Placer};

/// The most placements with the most generations, as rows and as JSON.
const REPORT_BYTES: u64 = 1 << 20;
/// The same for one day of one placement.
const DAY_BYTES: u64 = 512;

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
    /// A purchase is credited to a click on its item that came at most so many days before it.
    attribution_days: i64,
    /// Those that served in the period, the most served first.
    placements: Vec<PlacementReport>,
    /// The names of those that are saved.
    saved: Vec<String>,
    next_cursor: Option<String>,
}

/// Clicks, users and revenue, by placement and day
#[utoipa::path(get, path = "/v1/admin/placements", tag = "Placements", params(ReportParams), responses((status = 200, description = "The report", body = PlacementList)))]
pub async fn placements(
    State(placer): State<Arc<Placer>>,
    State(editor): State<Editor>,
    RequestMemory(mut memory): RequestMemory,
    period: QueryOf<ReportParams>,
) -> ApiResult {
    let days = period?.0.days.unwrap_or(30);
    if !(1..=DAYS_ON_RECORD).contains(&days) {
        api_bail!(InvalidRequest, "days must be from 1 to {DAYS_ON_RECORD}, not {days}");
    }
    placer.counter.store_if_room().await?;
    memory.grow(REPORT_BYTES + placer.counter.daily_rows(days).await? * DAY_BYTES)?;
    let (placements, saved) = (placer.counter.report(days).await?, editor.names().await?);
    respond(
        &PlacementList {
            days,
            attribution_days: ATTRIBUTION_DAYS,
            placements,
            saved,
            next_cursor: None,
        },
        memory,
    )
}
