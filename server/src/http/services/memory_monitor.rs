//! Measures the memory of the server and its worker, and keeps the last half hour.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::budget::{Budget, Ledger, process};
use crate::inference::{ServingModel, Usage};
use crate::jobs::Supervisor;
use crate::store::{blocking, now_millis, timestamp};

pub struct MemoryMonitor {
    budget: Budget,
    request_memory: Ledger,
    supervisor: Supervisor,
    model: Arc<ServingModel>,
    samples: Mutex<VecDeque<Sample>>,
}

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

impl MemoryMonitor {
    pub const EVERY_SECONDS: u64 = 2;
    pub const KEPT_SAMPLES: usize = 900;

    pub fn new(
        budget: Budget,
        request_memory: &Ledger,
        supervisor: &Supervisor,
        model: &Arc<ServingModel>,
    ) -> Self {
        Self {
            budget,
            request_memory: request_memory.clone(),
            supervisor: supervisor.clone(),
            model: model.clone(),
            samples: Mutex::default(),
        }
    }

    /// Runs for ever.
    pub async fn record(&self) {
        loop {
            let sample = self.sample(self.model_usage().await.unwrap_or_default());
            {
                let mut samples = self.samples.lock();
                if samples.len() == Self::KEPT_SAMPLES {
                    samples.pop_front();
                }
                samples.push_back(sample);
            }
            tokio::time::sleep(Duration::from_secs(Self::EVERY_SECONDS)).await;
        }
    }

    /// Oldest first.
    pub fn samples_after(&self, since: Option<Timestamp>) -> Vec<Sample> {
        let is_later = |sample: &&Sample| since.is_none_or(|since| sample.time > since);
        self.samples.lock().iter().filter(is_later).cloned().collect()
    }

    pub fn budget(&self) -> Budget {
        self.budget
    }

    pub fn server_bytes(&self) -> Option<u64> {
        process::held_bytes(std::process::id())
    }

    pub fn worker_bytes(&self) -> Option<u64> {
        self.supervisor.worker_bytes()
    }

    pub fn reserved_for_requests(&self) -> BTreeMap<&'static str, u64> {
        self.request_memory.held()
    }

    pub async fn model_usage(&self) -> Result<Usage> {
        let model = self.model.clone();
        blocking(move || Ok(model.usage())).await
    }

    pub fn sample(&self, model: Usage) -> Sample {
        let mut reserved_bytes =
            BTreeMap::from([("request", 0), ("connection", 0), ("model", model.reserved_bytes)]);
        reserved_bytes.extend(self.reserved_for_requests());
        Sample {
            time: timestamp(now_millis()),
            server_bytes: self.server_bytes().unwrap_or(0),
            worker_bytes: self.worker_bytes().unwrap_or(0),
            reserved_bytes,
            gpu_bytes: model.gpu_bytes,
        }
    }
}
