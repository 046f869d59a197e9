//! Liveness, readiness and status.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::State;
use nextup_model::ModelSource;
use serde::Serialize;
use utoipa::ToSchema;

use crate::budget::{BudgetSplit, process};
use crate::catalog::CatalogState;
use crate::error::api_bail;
use crate::http::problem::Problem;
use crate::http::{Answer, App, Service};
use crate::inference::gpu_not_used;
use crate::jobs::{Job, Status};
use crate::serving::Counts;
use crate::store::{Member, MemberRole};

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ready")]
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct ServerStatus {
    items: i64,
    events: i64,
    /// New or edited items that wait for a vector.
    pending_items: i64,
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

/// Whether the process answers
#[utoipa::path(get, path = "/livez", tag = "Health", responses((status = 200, description = "It does", body = Health)))]
pub async fn livez() -> Json<Health> {
    Json(Health { status: "alive", generation: None })
}

/// Whether it can recommend
///
/// While the first index builds, the 503 has the `job`, its `stage` and its `progress`.
#[utoipa::path(get, path = "/readyz", tag = "Health", responses((status = 200, description = "It can", body = Health)))]
pub async fn readyz(State(service): App) -> Answer<Json<Health>> {
    Ok(Json(Health { status: "ready", generation: Some(service.require_ready().await?) }))
}

/// Counts, memory and problems
#[utoipa::path(get, path = "/v1/admin/status", tag = "Operations", responses((status = 200, description = "The status", body = ServerStatus)))]
pub async fn status(State(service): App) -> Answer<Json<ServerStatus>> {
    let (searcher, CatalogState { items, events, .. }) =
        (service.manager.active(), service.catalog.state().await?);
    let generation = searcher.as_ref().map(|searcher| &searcher.generation);
    let counts = searcher
        .as_ref()
        .map_or(Counts { pending: items, ..Counts::default() }, |searcher| searcher.counts());
    let (server_bytes, worker_bytes) =
        (process::held_bytes(std::process::id()), service.supervisor.worker_bytes());
    let device = match generation {
        Some(generation) => Some(generation.manifest.summary.device.clone()),
        None => service.queue.latest().await?.and_then(|job| job.report.device),
    };
    let mut problems = Vec::from_iter(service.manager.trouble().map(|trouble| trouble.to_string()));
    problems.extend(service.manager.damage_reports().await?);
    problems.extend(service.manager.model.problem());
    let latest = service.queue.latest_started().await?;
    problems.extend(latest.and_then(|job| job.report.gpu_fault).map(gpu_not_used));
    problems.dedup();
    Ok(Json(ServerStatus {
        items,
        events,
        pending_items: counts.pending,
        items_without_vector: counts.without_vector,
        generation: generation.map(|generation| generation.id),
        model: generation.map(|generation| generation.manifest.settings.model.clone()),
        device,
        rolled_back: service.registry.pointer().await?.rolled_back,
        problems,
        memory: Memory {
            budget_bytes: service.budget.host_bytes,
            used_bytes: server_bytes.map(|bytes| bytes + worker_bytes.unwrap_or(0)),
            server_bytes,
            worker_bytes,
            reserved_bytes: service.ledger.held(),
            working_set_bytes: generation.map(|generation| generation.working_set_bytes()),
            split: service.budget.split(),
        },
        replicas: service.members.list(MemberRole::Replica).await?,
        workers: service.members.list(MemberRole::Worker).await?,
    }))
}

impl Service {
    /// The generation being served, or a problem that says why there is none.
    pub(super) async fn require_ready(&self) -> Answer<i64> {
        if let Some(searcher) = self.manager.active() {
            return Ok(searcher.generation.id);
        }
        if !self.started.load(Ordering::Relaxed) {
            api_bail!(NotReady, "the server is starting");
        }
        if let Some(trouble) = self.manager.trouble() {
            api_bail!(NotReady, "{trouble}");
        }
        match self.queue.latest().await? {
            Some(Job { id, error: Some(error), .. }) => {
                api_bail!(NotReady, "job {id} failed: {error}")
            }
            Some(job @ Job { status: Status::Queued | Status::Running, .. }) => {
                Err(Problem::building(&job))
            }
            _ if self.catalog.state().await?.items == 0 => {
                api_bail!(
                    NotReady,
                    "the catalogue is empty; add items with `nextup import items` or PUT /v1/items"
                )
            }
            _ => match self.registry.pointer().await?.active_generation {
                Some(id) => api_bail!(NotReady, "generation {id} is being fetched and opened"),
                None => api_bail!(NotReady, "no generation is active yet"),
            },
        }
    }
}
