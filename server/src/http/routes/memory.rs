//! The server's memory over the last half hour.

use std::sync::Arc;

use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::body::{QueryOf, RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::http::services::{MemoryMonitor, Sample};

/// A copy, and its JSON.
const SAMPLE_BYTES: u64 = 768;

#[derive(Serialize, ToSchema)]
struct MemoryHistory {
    budget_bytes: u64,
    every_seconds: u64,
    /// Oldest first.
    samples: Vec<Sample>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Since {
    /// Only the samples after this time.
    since: Option<Timestamp>,
}

/// Memory over the last half hour
#[utoipa::path(get, path = "/v1/admin/memory", tag = "Operations", params(Since), responses((status = 200, description = "The samples", body = MemoryHistory)))]
pub async fn memory_history(
    State(monitor): State<Arc<MemoryMonitor>>,
    RequestMemory(mut memory): RequestMemory,
    query: QueryOf<Since>,
) -> ApiResult {
    let since = query?.0.since;
    memory.grow(MemoryMonitor::KEPT_SAMPLES as u64 * SAMPLE_BYTES)?;
    let history = MemoryHistory {
        budget_bytes: monitor.budget().host_bytes,
        every_seconds: MemoryMonitor::EVERY_SECONDS,
        samples: monitor.samples_after(since),
    };
    respond(&history, memory)
}
