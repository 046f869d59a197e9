//! The one encoder that a server holds, for text queries and new items.

use std::sync::Arc;

use anyhow::{Context, Result};
use nextup_model::{Device, EncoderLimits, Error, TextEncoder};
use tokio::sync::Mutex;

use crate::budget::{Budget, ModelNeeds, process};
use crate::generation::Generation;
use crate::store::blocking;

pub struct ServingModel {
    budget: Budget,
    /// With the fingerprint of its bundle.
    loaded: Arc<Mutex<Option<(String, TextEncoder)>>>,
}

impl ServingModel {
    pub fn new(budget: Budget) -> Self {
        Self { budget, loaded: Arc::default() }
    }

    /// Runs `work` with the generation's encoder, off the async runtime. Callers take turns in the
    /// order in which they came. Another model is dropped before this one is loaded.
    pub async fn with<T: Send + 'static>(
        &self,
        generation: &Arc<Generation>,
        work: impl FnOnce(&mut TextEncoder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut loaded = self.loaded.clone().lock_owned().await;
        let (generation, budget) = (generation.clone(), self.budget);
        blocking(move || {
            let wanted = &generation.manifest.recipe.fingerprint;
            let (_, encoder) = match loaded.take().filter(|(fingerprint, _)| fingerprint == wanted)
            {
                Some(same) => loaded.insert(same),
                None => loaded.insert((wanted.clone(), load(&generation, &budget)?)),
            };
            work(encoder)
        })
        .await
    }
}

fn load(generation: &Generation, budget: &Budget) -> Result<TextEncoder> {
    let spec = generation.bundle.text().context("the model is not a text encoder")?;
    let limits = EncoderLimits {
        device: Device::Cpu,
        host_bytes: budget.split().serving.model_bytes,
        gpu_bytes: None,
        // The other cores stay free for searches.
        threads: (budget.cores / 2).clamp(1, 4),
    };
    process::trim_heap();
    let encoder =
        TextEncoder::load(&generation.bundle, spec, limits).map_err(|error| match error {
            Error::TooLittleMemory { needed, .. } => {
                budget.too_small(ModelNeeds { serving_bytes: needed, job_bytes: needed }).into()
            }
            other => anyhow::Error::from(other),
        });
    process::trim_heap();
    encoder
}
