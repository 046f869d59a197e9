//! The server's memory over the last half hour.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::budget::process;
use crate::http::body::{QueryOf, respond};
use crate::http::{Answer, App, Service};
use crate::inference::Usage;
use crate::store::{blocking, now_millis, timestamp};

const EVERY_SECONDS: u64 = 2;
const KEPT_SAMPLES: usize = 900;
/// A copy, and its JSON.
const SAMPLE_BYTES: u64 = 768;

#[derive(Default)]
pub struct MemoryLog(Mutex<VecDeque<Sample>>);

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = MemorySample)]
pub struct Sample {
    time: Timestamp,
    /// Measured: anonymous and shared memory.
    pub server_bytes: u64,
    /// The same of the server's own worker.
    pub worker_bytes: u64,
    /// What is set aside in the server's share, for `request`, `connection` and `model`.
    pub reserved_bytes: BTreeMap<&'static str, u64>,
    pub gpu_bytes: Option<u64>,
}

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
pub async fn memory_history(State(service): App, query: QueryOf<Since>) -> Answer {
    let (since, mut memory) = (query?.0.since, service.reserve()?);
    memory.grow(KEPT_SAMPLES as u64 * SAMPLE_BYTES)?;
    let samples = service
        .memory_log
        .0
        .lock()
        .iter()
        .filter(|sample| Some(sample.time) > since)
        .cloned()
        .collect();
    respond(
        &MemoryHistory {
            budget_bytes: service.budget.host_bytes,
            every_seconds: EVERY_SECONDS,
            samples,
        },
        memory,
    )
}

impl Service {
    /// Runs for ever.
    pub async fn keep_memory_log(&self) {
        loop {
            let sample = self.sample_memory(self.model_usage().await.unwrap_or_default());
            {
                let mut samples = self.memory_log.0.lock();
                if samples.len() == KEPT_SAMPLES {
                    samples.pop_front();
                }
                samples.push_back(sample);
            }
            tokio::time::sleep(Duration::from_secs(EVERY_SECONDS)).await;
        }
    }

    pub(super) async fn model_usage(&self) -> Result<Usage> {
        let model = self.manager.model.clone();
        blocking(move || Ok(model.usage())).await
    }

    pub(super) fn sample_memory(&self, model: Usage) -> Sample {
        let mut reserved_bytes =
            BTreeMap::from([("request", 0), ("connection", 0), ("model", model.reserved_bytes)]);
        reserved_bytes.extend(self.ledger.held());
        Sample {
            time: timestamp(now_millis()),
            server_bytes: process::held_bytes(std::process::id()).unwrap_or(0),
            worker_bytes: self.supervisor.worker_bytes().unwrap_or(0),
            reserved_bytes,
            gpu_bytes: model.gpu_bytes,
        }
    }
}
