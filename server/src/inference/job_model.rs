//! A bundle's graphs, loaded within a job's share of the budget.

use anyhow::Result;
use nextup_model::{
    Bundle, BundleTables, EncoderStats, Error, GpuQuota, ItemBatch, Limits, LoadedModel, Model,
    Preprocessor, Replayed,
};

use super::encoded::{Encoded, with_reasons};
use super::needs::{cuda_bytes, limits_for_job, needs, needs_from};
use crate::budget::{Budget, ModelNeeds, process};
use crate::generation::ModelInput;

/// Enough for sorting by length to pay, and only seconds of work to lose in a crash.
pub const MOST_CHUNK_ITEMS: usize = 1024;

pub struct JobModel<'a> {
    bundle: &'a Bundle,
    stored: &'a BundleTables,
    limits: Limits,
    loaded: Box<dyn LoadedModel>,
    /// As measured.
    pub needs: ModelNeeds,
}

/// Prepares a chunk while the model is busy with another.
pub struct Preparer {
    preprocessor: Preprocessor,
    threads: usize,
    dim: usize,
}

impl<'a> JobModel<'a> {
    /// Also makes sure that serving's share will hold the model.
    pub fn new(
        bundle: &'a Bundle,
        stored: &'a BundleTables,
        gpu: Option<GpuQuota>,
        budget: &Budget,
    ) -> Result<Self> {
        let on_gpu = gpu.is_some();
        let estimate = needs(bundle, on_gpu)?;
        budget.require(estimate)?;
        let limits = limits_for_job(gpu, budget);
        process::trim_heap();
        let loaded = match bundle.load(stored.item_shape().map(|(_, dim)| dim), &limits) {
            Err(Error::TooLittleMemory { needed, .. }) => {
                return Err(budget.too_small(estimate.measured(needed + cuda_bytes())).into());
            }
            outcome => outcome?,
        };
        let needs = needs_from(loaded.measured_memory(bundle)?, bundle.workload(), on_gpu);
        budget.require(needs)?;
        stored.check_width(bundle, loaded.dim())?;
        Ok(Self { bundle, stored, limits, loaded, needs })
    }

    /// The width of the items' vectors, without a bias. 0 if the bundle is only a reranker.
    pub fn dim(&self) -> usize {
        self.loaded.dim()
    }

    pub fn index_dim(&self) -> usize {
        self.bundle.vector_space().index_dim(self.dim())
    }

    /// Loads an item graph that comes with stored rows. If it does not fit, returns what would.
    pub fn load_item_graph(&self) -> Result<Option<ModelNeeds>> {
        match self.loaded.load_item_graph(self.bundle) {
            Err(Error::TooLittleMemory { needed, .. }) => {
                Ok(Some(ModelNeeds { job_bytes: needed + cuda_bytes(), ..self.needs }))
            }
            outcome => Ok(outcome.map(|()| None)?),
        }
    }

    pub fn replay_cases(&self) -> Result<Replayed> {
        Ok(self.model().replay_cases(&*self.loaded)?)
    }

    pub fn is_on_gpu(&self) -> bool {
        self.limits.gpu.is_some()
    }

    pub fn preparer(&self) -> Preparer {
        Preparer {
            preprocessor: self.loaded.preprocessor(),
            // A GPU encodes faster than one thread tokenizes.
            threads: if self.is_on_gpu() { self.limits.threads } else { 1 },
            dim: self.dim(),
        }
    }

    /// `progress` hears how many are done.
    pub fn encode(
        &self,
        chunk: ItemBatch,
        mut progress: impl FnMut(usize),
    ) -> Result<Vec<Encoded>> {
        if chunk.count() == 0 {
            return Ok(Vec::new());
        }
        self.loaded.optimize_for_chunks(chunk.count())?;
        Ok(with_reasons(self.loaded.encode_items(self.model(), chunk, &mut progress)?))
    }

    /// For each graph that is loaded, by the name of its table in `bundle.toml`.
    pub fn stats(&self) -> Vec<(&'static str, EncoderStats)> {
        self.loaded.stats()
    }

    fn model(&self) -> Model<'_> {
        let Self { bundle, stored, .. } = *self;
        Model { bundle, stored, towers: self.loaded.towers(), dim: self.dim() }
    }
}

impl Preparer {
    /// The most heap that `input` takes on its way through a chunk: itself, its tokens and its vector.
    pub fn chunk_bytes(&self, ModelInput { text, names, .. }: &ModelInput) -> u64 {
        (text.len() + names.len() + self.preprocessor.added_bytes(text) + self.dim * 4 + 192) as u64
    }

    /// `texts` are those of [`ModelInput`]s.
    pub fn prepare(&self, texts: Vec<String>) -> ItemBatch {
        self.preprocessor.run(texts, self.threads)
    }
}
