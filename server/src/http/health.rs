//! Liveness, readiness, status and metrics.

use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{Answer, App, Service};
use crate::budget::process;
use crate::catalog::CatalogState;
use crate::jobs::{Job, Status};
use crate::live::Counts;
use crate::refusal::refuse;

pub async fn livez() -> Json<Value> {
    Json(json!({"status": "alive"}))
}

pub async fn readyz(State(service): App) -> Answer<Json<Value>> {
    Ok(Json(json!({"status": "ready", "generation": service.require_ready().await?})))
}

pub async fn status(State(service): App) -> Answer<Json<Value>> {
    let (live, CatalogState { items, events, .. }) =
        (service.library.active(), service.catalog.state().await?);
    let generation = live.as_ref().map(|live| &live.generation);
    let counts =
        live.as_ref().map_or(Counts { pending: items, ..Counts::default() }, |live| live.counts());
    let [server_bytes, worker_bytes] = service.used_bytes();
    let device = match generation {
        Some(generation) => Some(generation.manifest.summary.device.clone()),
        None => service.queue.latest().await?.and_then(|job| job.report.device),
    };
    let mut problems = Vec::from_iter(service.library.trouble().map(|trouble| trouble.to_string()));
    problems.extend(service.library.damage_reports().await?);
    problems.dedup();
    Ok(Json(json!({
        "items": items,
        "events": events,
        "pending_items": counts.pending,
        "items_without_vector": counts.without_vector,
        "generation": generation.map(|generation| generation.id),
        "model": generation.map(|generation| &generation.manifest.recipe.model),
        "device": device,
        "rolled_back": service.registry.pointer().await?.rolled_back,
        "problems": problems,
        "memory": {
            "budget_bytes": service.budget.host_bytes,
            "used_bytes": server_bytes.map(|bytes| bytes + worker_bytes.unwrap_or(0)),
            "server_bytes": server_bytes,
            "worker_bytes": worker_bytes,
            "reserved_bytes": service.ledger.held(),
            "working_set_bytes": generation.map(|generation| generation.working_set_bytes()),
            "split": service.budget.split(),
        },
    })))
}

pub async fn metrics(State(service): App) -> Answer {
    let (metrics, live) = (&service.metrics, service.library.active());
    let (CatalogState { items, events, .. }, counts) =
        (service.catalog.state().await?, live.as_ref().map(|live| live.counts()));
    metrics.items.set(items);
    metrics.events.set(events);
    metrics.pending_items.set(counts.map_or(items, |counts| counts.pending));
    metrics.items_without_vector.set(counts.map_or(0, |counts| counts.without_vector));
    metrics.ready.set(live.is_some().into());
    metrics.generation.set(live.as_ref().map_or(0, |live| live.generation.id));
    metrics.generation_damaged.set(service.library.damage_reports().await?.len() as i64);
    metrics.working_set.set(live.map_or(0, |live| live.generation.working_set_bytes() as i64));
    metrics.memory_budget.set(service.budget.host_bytes as i64);
    for (process, bytes) in ["server", "worker"].into_iter().zip(service.used_bytes()) {
        metrics.memory_used.with_label_values(&[process]).set(bytes.unwrap_or(0) as i64);
    }
    let jobs = service.queue.counts_by_status().await?;
    for status in ["queued", "running", "succeeded", "failed", "canceled"] {
        let count = jobs.iter().find(|(name, _)| name == status).map_or(0, |(_, count)| *count);
        metrics.jobs.with_label_values(&[status]).set(count);
    }
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics.render()?).into_response())
}

impl Service {
    /// The generation being served, or a problem that says why there is none.
    pub(super) async fn require_ready(&self) -> Answer<i64> {
        if let Some(live) = self.library.active() {
            return Ok(live.generation.id);
        }
        if !self.started.load(Ordering::Relaxed) {
            refuse!(NotReady, "the server is starting");
        }
        if let Some(trouble) = self.library.trouble() {
            refuse!(NotReady, "{trouble}");
        }
        match self.queue.latest().await? {
            Some(Job { id, error: Some(error), .. }) => {
                refuse!(NotReady, "job {id} failed: {error}")
            }
            Some(Job { id, status: Status::Queued | Status::Running, progress, .. }) => {
                refuse!(
                    NotReady,
                    "job {id} is building the first generation: {:.0}%",
                    progress * 100.0
                )
            }
            _ if self.catalog.state().await?.items == 0 => {
                refuse!(
                    NotReady,
                    "the catalogue is empty; add items with `nextup import items` or PUT /v1/items"
                )
            }
            _ => refuse!(NotReady, "no generation is active yet"),
        }
    }

    fn used_bytes(&self) -> [Option<u64>; 2] {
        [process::held_bytes(std::process::id()), self.supervisor.worker_bytes()]
    }
}
