//! The models that a server holds: one in its whole share, or two that each fit in half of it, so
//! that a canary or a new generation need not evict the active one.

use std::sync::Arc;

use anyhow::{Context, Result};
use nextup_model::{
    DeviceRequest, Error, Gpu, GpuFault, GpuQuota, ItemBatch, Limits, LoadedModel, OnFault,
    Workload,
};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::device::gpu_not_used;
use super::encoded::{Encoded, with_reasons};
use super::gpu::ServerGpu;
use super::needs::{cuda_bytes, limits_for_scoring};
use super::resident::{LoadedGraphs, Usage};
use crate::budget::{Budget, ModelNeeds, process};
use crate::error::{ErrorCode, api_bail};
use crate::generation::Generation;
use crate::store::blocking;

const HALVES: u32 = 2;

pub struct ServingModel {
    budget: Budget,
    gpu: Arc<ServerGpu>,
    /// The one that was used last comes last.
    held: Mutex<Vec<Arc<LoadedGraphs>>>,
    halves: Arc<Semaphore>,
    loading: Arc<tokio::sync::Mutex<()>>,
    usage: Mutex<Usage>,
}

impl ServingModel {
    pub fn new(budget: Budget, device: DeviceRequest) -> Arc<Self> {
        let halves = Arc::new(Semaphore::new(HALVES as usize));
        Arc::new(Self {
            budget,
            gpu: Arc::new(ServerGpu::new(device)),
            held: Mutex::default(),
            halves,
            loading: Arc::default(),
            usage: Mutex::default(),
        })
    }

    /// This blocks while a tower runs. A text encoder that is busy is counted the next time.
    pub fn usage(&self) -> Usage {
        let (models, mut usage) = (self.held.lock().clone(), self.usage.lock());
        let halves = u64::from(HALVES) - self.halves.available_permits() as u64;
        usage.reserved_bytes = self.budget.split().serving.model_bytes * halves / u64::from(HALVES);
        usage.gpu_bytes = self.gpu.held_bytes();
        models.iter().for_each(|model| model.count_into(&mut usage));
        *usage
    }

    /// Keeps the server off a GPU that has failed a trial.
    pub fn distrust_gpu(&self, fault: String) {
        self.gpu.distrust(fault);
    }

    /// Why a model that should run on the GPU does not.
    pub fn problem(&self) -> Option<String> {
        self.collect_faults();
        self.gpu.fault().map(gpu_not_used)
    }

    /// A fault that one model has met keeps later models off the GPU too.
    fn collect_faults(&self) {
        let held = self.held.lock().clone();
        let faults = held.iter().filter_map(|held| held.gpu.as_ref()?.fault());
        faults.for_each(|fault| self.gpu.avoid(fault.to_string()));
    }

    /// The user tower and the reranker, if the generation has either.
    pub async fn for_scoring(
        self: &Arc<Self>,
        generation: &Arc<Generation>,
    ) -> Result<Option<Arc<LoadedGraphs>>> {
        if generation.bundle.workload() != Workload::Scoring {
            return Ok(None);
        }
        self.get(generation).await.map(Some)
    }

    pub async fn encode_query(
        self: &Arc<Self>,
        generation: &Arc<Generation>,
        text: String,
    ) -> Result<Vec<f32>> {
        if !generation.bundle.item_encoder().encodes_queries() {
            api_bail!(
                InvalidRequest,
                "text needs a text encoder, and the model has none; use history or vector"
            );
        }
        let loaded = self.get(generation).await?;
        let encoding = loaded
            .encode(generation.clone(), move |loaded, model| loaded.encode_query(model, &text));
        match encoding.await? {
            Err(error) if error.input_at_fault().is_some() => {
                api_bail!(InvalidRequest, "text: {error}")
            }
            Err(Error::TooLittleMemory { needed, .. }) => Err(too_small(&self.budget, needed)),
            outcome => Ok(outcome?),
        }
    }

    /// `None` if the server's share has no room for the item graph.
    pub async fn encode_items(
        self: &Arc<Self>,
        generation: &Arc<Generation>,
        texts: Vec<String>,
    ) -> Result<Option<Vec<Encoded>>> {
        let encoding = self.get(generation).await?.encode(generation.clone(), |loaded, model| {
            loaded.encode_items(model, ItemBatch::Contents(texts), &mut |_| ())
        });
        match encoding.await? {
            Err(Error::TooLittleMemory { .. }) => Ok(None),
            outcome => Ok(Some(with_reasons(outcome?))),
        }
    }

    async fn get(self: &Arc<Self>, generation: &Arc<Generation>) -> Result<Arc<LoadedGraphs>> {
        if let Some(held) = self.find(generation) {
            return Ok(held);
        }
        let (permit, this, generation) =
            (self.loading.clone().lock_owned().await, self.clone(), generation.clone());
        // A task of its own, so that a caller who gives up does not take the load with it.
        let loading = tokio::spawn(async move {
            let _permit = permit;
            match this.find(&generation) {
                Some(held) => Ok(held),
                None => this.load(generation).await,
            }
        });
        loading.await?
    }

    fn find(&self, generation: &Generation) -> Option<Arc<LoadedGraphs>> {
        let mut held = self.held.lock();
        let at = held
            .iter()
            .position(|held| held.fingerprint == generation.manifest.settings.fingerprint)?;
        held[at..].rotate_left(1);
        held.last().cloned()
    }

    async fn load(&self, generation: Arc<Generation>) -> Result<Arc<LoadedGraphs>> {
        let gpu = self.gpu_for(&generation).await?;
        let outcome =
            self.load_within(&generation, gpu, limits_for_scoring(None, &self.budget)).await;
        let may_be_cuda = self.gpu.request == DeviceRequest::Auto && Gpu::was_opened();
        let error = match outcome {
            Err(error) if may_be_cuda && ErrorCode::of(&error) == ErrorCode::MemoryBudget => error,
            outcome => return outcome,
        };
        // No model is loaded now, so what CUDA keeps is known, and the allowance for it can go.
        self.gpu.avoid(format!("with CUDA, {error}"));
        let host_bytes =
            self.budget.split().serving.model_bytes.saturating_sub(self.gpu.host_growth_bytes());
        let whole = Limits { host_bytes, ..limits_for_scoring(None, &self.budget) };
        self.load_within(&generation, None, whole).await
    }

    /// In half of `whole` if it fits there.
    async fn load_within(
        &self,
        generation: &Arc<Generation>,
        gpu: Option<Arc<Gpu>>,
        whole: Limits,
    ) -> Result<Arc<LoadedGraphs>> {
        let (estimating, on_gpu) = (generation.clone(), gpu.is_some());
        let memory = blocking(move || Ok(estimating.bundle.estimate_memory()?)).await?;
        let least = memory.all_graphs.on(on_gpu);
        let mut counts = (1..=HALVES).skip(usize::from(least > whole.host_bytes / 2));
        loop {
            let count = counts.next().context("the model has no share left to try")?;
            let fraction = f64::from(count) / f64::from(HALVES);
            let quota = gpu.clone().map(|gpu| GpuQuota::new(gpu, fraction, OnFault::UseCpu));
            let host_bytes = whole.host_bytes * u64::from(count) / u64::from(HALVES);
            let limits = Limits { host_bytes, threads: whole.threads, gpu: quota.clone() };
            let (halves, loading) = (self.make_room(count).await?, generation.clone());
            let loaded = blocking(move || Ok(load(&loading, &limits))).await?;
            let graphs = match (loaded, quota.as_ref().and_then(GpuQuota::fault)) {
                (Err(Error::TooLittleMemory { .. }), _) | (_, Some(GpuFault::Full(_)))
                    if count < HALVES =>
                {
                    continue;
                }
                (Err(Error::TooLittleMemory { needed, .. }), _) => {
                    return Err(too_small(&self.budget, needed));
                }
                (Ok(_), Some(fault)) if self.gpu.request != DeviceRequest::Auto => {
                    return Err(Error::Gpu(fault.clone()).into());
                }
                (loaded, _) => loaded?,
            };
            let held = Arc::new(LoadedGraphs::new(generation, graphs, quota, halves));
            self.held.lock().push(held.clone());
            return Ok(held);
        }
    }

    async fn gpu_for(&self, generation: &Arc<Generation>) -> Result<Option<Arc<Gpu>>> {
        self.collect_faults();
        let (gpu, generation, budget) = (self.gpu.clone(), generation.clone(), self.budget);
        let (gpu, info) =
            blocking(move || Ok((gpu.clone(), gpu.choose(&generation.bundle, &budget)?))).await?;
        let Some(info) = info else { return Ok(None) };
        if !Gpu::was_opened() {
            // NVIDIA's libraries take part of the share that these were loaded in.
            drop(self.make_room(HALVES).await?);
        }
        blocking(move || gpu.open(info, &budget)).await
    }

    async fn make_room(&self, count: u32) -> Result<OwnedSemaphorePermit> {
        {
            let mut held = self.held.lock();
            while held.iter().map(|held| held.halves.num_permits() as u32).sum::<u32>() + count
                > HALVES
            {
                held.remove(0);
            }
        }
        Ok(self.halves.clone().acquire_many_owned(count).await?)
    }
}

fn load(generation: &Generation, limits: &Limits) -> Result<Box<dyn LoadedModel>, Error> {
    process::trim_heap();
    let loaded = generation.bundle.load(Some(generation.dim()), limits);
    process::trim_heap();
    loaded
}

fn too_small(budget: &Budget, needed: u64) -> anyhow::Error {
    let needed = needed + cuda_bytes();
    budget.too_small(ModelNeeds { serving_bytes: needed, job_bytes: needed }).into()
}
