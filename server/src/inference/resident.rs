//! One model that a server holds in memory.

use std::sync::Arc;

use anyhow::Result;
use nextup_model::{GpuQuota, LoadedModel, Model, Towers};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::generation::Generation;
use crate::store::blocking;

/// What the models have done since the process began, and what they hold now.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub batches: u64,
    pub split_batches: u64,
    pub tokens: u64,
    pub largest_batch: usize,
    pub reserved_bytes: u64,
    pub gpu_bytes: Option<u64>,
}

/// Its memory comes back when the last request that uses it has ended.
pub struct LoadedGraphs {
    pub(super) fingerprint: String,
    model: Box<dyn LoadedModel>,
    pub(super) gpu: Option<GpuQuota>,
    /// The parts of the server's share for models that it takes.
    pub(super) parts: OwnedSemaphorePermit,
    /// Callers wait here in order of arrival, so that they block no thread.
    callers: Arc<Semaphore>,
    /// Its batches, split batches and tokens that are in the usage already.
    counted: Mutex<[u64; 3]>,
}

impl LoadedGraphs {
    pub(super) fn new(
        fingerprint: &str,
        model: Box<dyn LoadedModel>,
        gpu: Option<GpuQuota>,
        parts: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            fingerprint: fingerprint.to_owned(),
            callers: Arc::new(Semaphore::new(model.parallel_callers().min(Semaphore::MAX_PERMITS))),
            counted: Mutex::default(),
            model,
            gpu,
            parts,
        }
    }

    pub fn towers(&self) -> Option<&Towers> {
        self.model.towers()
    }

    /// Runs `work` off the async runtime.
    pub(super) async fn encode<T: Send + 'static>(
        self: Arc<Self>,
        generation: Arc<Generation>,
        work: impl FnOnce(&dyn LoadedModel, Model) -> T + Send + 'static,
    ) -> Result<T> {
        let permit = self.callers.clone().acquire_owned().await?;
        blocking(move || {
            let _permit = permit;
            Ok(work(&*self.model, generation.model(self.towers())))
        })
        .await
    }

    /// Adds what the model has done since the last call.
    pub(super) fn count_into(&self, usage: &mut Usage) {
        let (graphs, mut counted) = (self.model.stats(), self.counted.lock());
        let Usage { batches, split_batches, tokens, largest_batch, .. } = usage;
        for (at, total) in [batches, split_batches, tokens].into_iter().enumerate() {
            let done: u64 =
                graphs.iter().map(|(_, of)| [of.batches, of.split_batches, of.tokens][at]).sum();
            *total += done.saturating_sub(counted[at]);
            counted[at] = counted[at].max(done);
        }
        *largest_batch =
            graphs.iter().map(|(_, of)| of.largest_batch).fold(*largest_batch, usize::max);
    }
}
