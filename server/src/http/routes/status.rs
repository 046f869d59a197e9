//! `/v1/admin/status`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use nextup_model::ModelSource;
use serde::Serialize;
use utoipa::ToSchema;

use crate::budget::BudgetSplit;
use crate::http::problem::ApiResult;
use crate::http::services::{Gate, MemoryMonitor, Overview};
use crate::inference::gpu_not_used;
use crate::serving::{Counts, GenerationManager};
use crate::store::Member;

#[derive(Serialize, ToSchema)]
pub struct ServerStatus {
    items: i64,
    events: i64,
    /// New or edited items that wait for a vector.
    pending_items: i64,
    /// Those whose pictures wait for a vector.
    pending_pictures: i64,
    items_without_vector: i64,
    /// The one that this server serves.
    generation: Option<i64>,
    #[schema(value_type = Option<String>)]
    model: Option<ModelSource>,
    /// Where its items were encoded.
    device: Option<String>,
    /// While it is true, no automatic re-index activates its generation.
    rolled_back: bool,
    problems: Vec<String>,
    memory: Memory,
    /// Empty with the embedded database, as is `workers`.
    replicas: Vec<Member>,
    workers: Vec<Member>,
}

#[derive(Serialize, ToSchema)]
struct Memory {
    budget_bytes: u64,
    used_bytes: Option<u64>,
    server_bytes: Option<u64>,
    worker_bytes: Option<u64>,
    reserved_bytes: BTreeMap<&'static str, u64>,
    /// The page cache that is wanted for full speed.
    working_set_bytes: Option<u64>,
    #[schema(value_type = Object)]
    split: BudgetSplit,
}

/// Counts, memory and problems
#[utoipa::path(get, path = "/v1/admin/status", tag = "Operations", responses((status = 200, description = "The status", body = ServerStatus)))]
pub async fn status(
    State(overview): State<Arc<Overview>>,
    State(manager): State<Arc<GenerationManager>>,
    State(monitor): State<Arc<MemoryMonitor>>,
    State(gate): State<Arc<Gate>>,
) -> ApiResult<Json<ServerStatus>> {
    let (searcher, stored) = (manager.active(), overview.read().await?);
    let generation = searcher.as_ref().map(|searcher| &searcher.generation);
    let none_encoded = Counts { pending: stored.state.items, ..Counts::default() };
    let counts = searcher.as_ref().map_or(none_encoded, |searcher| searcher.counts());
    let report = stored.latest_job.map(|job| job.report);
    let device = match generation {
        Some(generation) => Some(generation.manifest.summary.device.clone()),
        None => report.as_ref().and_then(|report| report.device.clone()),
    };
    let mut problems = manager.problems().await?;
    problems.extend(overview.feed_problem().await?);
    problems.extend(report.and_then(|report| report.gpu_fault).map(gpu_not_used));
    problems.extend(gate.problem());
    problems.dedup();
    let (server_bytes, worker_bytes) = (monitor.server_bytes(), monitor.worker_bytes());
    Ok(Json(ServerStatus {
        items: stored.state.items,
        events: stored.state.events,
        pending_items: counts.pending,
        pending_pictures: counts.pending_pictures + counts.waiting_pictures,
        items_without_vector: counts.without_vector,
        generation: generation.map(|generation| generation.id),
        model: generation.map(|generation| generation.manifest.settings.model.clone()),
        device,
        rolled_back: stored.pointer.rolled_back,
        problems,
        memory: Memory {
            budget_bytes: monitor.budget().host_bytes,
            used_bytes: server_bytes.map(|bytes| bytes + worker_bytes.unwrap_or(0)),
            server_bytes,
            worker_bytes,
            reserved_bytes: monitor.reserved_for_requests(),
            working_set_bytes: generation.map(|generation| generation.working_set_bytes()),
            split: monitor.budget().split(),
        },
        replicas: stored.replicas,
        workers: stored.workers,
    }))
}
