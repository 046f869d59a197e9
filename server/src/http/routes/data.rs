//! `/v1/admin/data`.

use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use crate::catalog::{Census, Coverage, Events, TotalsSample, UnknownShare};
use crate::http::body::{RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::import::ImportRecord;
use crate::store::Database;

/// As a row and as JSON.
const SAMPLE_BYTES: u64 = 192;

#[derive(Serialize, ToSchema)]
struct DataReport {
    /// The items and events that were stored, over 90 days. The last is of this moment.
    totals: Vec<TotalsSample>,
    /// What the last re-index counted among all events.
    census: Option<Census>,
    /// About the last thousand that were stored.
    latest_events: UnknownShare,
    recommended: Coverage,
    /// The last three of items and of events, newest first.
    imports: Vec<ImportRecord>,
}

/// Items and events over time, unknown and recommended items, and the latest imports
#[utoipa::path(get, path = "/v1/admin/data", tag = "Operations", responses((status = 200, description = "The report", body = DataReport)))]
pub async fn data(
    State(database): State<Database>,
    RequestMemory(mut memory): RequestMemory,
) -> ApiResult {
    memory.grow(TotalsSample::MOST * SAMPLE_BYTES + ImportRecord::MOST_BYTES)?;
    let events = Events::new(&database);
    let report = DataReport {
        latest_events: events.unknown_among_latest().await?,
        totals: TotalsSample::all(&database).await?,
        census: events.census().await?,
        recommended: Coverage::read(&database).await?,
        imports: ImportRecord::all(&database).await?,
    };
    respond(&report, memory)
}
