//! The models that a server holds: one in its whole share, or two that each fit in half of it, so
//! that a canary or a new generation need not evict the active one. Under `--device cuda`, a sequence
//! model's small tower is taken off that share first.

use std::sync::Arc;

use anyhow::{Context, Result};
use nextup_model::{
    Bundle, DeviceRequest, Error, Gpu, GpuFault, GpuQuota, ItemBatch, Limits, LoadedModel, OnFault,
    Workload,
};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::device::gpu_not_used;
use super::encoded::{Encoded, with_reasons};
use super::gpu::ServerGpu;
use super::image_model::image_model_in;
use super::needs::{cuda_bytes, limits_for_scoring};
use super::new_pictures::{NewPicture, encode_new};
use super::resident::{LoadedGraphs, Usage};
use crate::budget::{Budget, ModelNeeds, process};
use crate::error::{ErrorCode, api_bail};
use crate::generation::Generation;
use crate::pictures::Fetched;
use crate::store::blocking;

/// The share for models is handed out in so many parts.
const PARTS: u32 = 1024;

/// One of a generation's two models.
#[derive(Clone)]
struct Wanted {
    generation: Arc<Generation>,
    is_sequence: bool,
}

pub struct ServingModel {
    budget: Budget,
    gpu: Arc<ServerGpu>,
    /// The one that was used last comes last.
    held: Mutex<Vec<Arc<LoadedGraphs>>>,
    parts: Arc<Semaphore>,
    loading: Arc<tokio::sync::Mutex<()>>,
    usage: Mutex<Usage>,
}

impl ServingModel {
    pub fn new(budget: Budget, device: DeviceRequest) -> Arc<Self> {
        Arc::new(Self {
            budget,
            gpu: Arc::new(ServerGpu::new(device)),
            held: Mutex::default(),
            parts: Arc::new(Semaphore::new(PARTS as usize)),
            loading: Arc::default(),
            usage: Mutex::default(),
        })
    }

    /// This blocks while a tower runs. A text encoder that is busy is counted the next time.
    pub fn usage(&self) -> Usage {
        let (models, mut usage) = (self.held.lock().clone(), self.usage.lock());
        let parts = u64::from(PARTS) - self.parts.available_permits() as u64;
        usage.reserved_bytes = self.budget.split().serving.model_bytes * parts / u64::from(PARTS);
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

    /// The sequence model is too small to be worth the memory that CUDA takes, unless that is asked for.
    pub fn runs_sequence_on_gpu(&self) -> bool {
        matches!(self.gpu.request, DeviceRequest::Cuda(_))
    }

    /// The sequence model's user tower, if the generation has one and it runs on a GPU.
    pub async fn for_sequence(
        self: &Arc<Self>,
        generation: &Arc<Generation>,
    ) -> Result<Option<Arc<LoadedGraphs>>> {
        if generation.sequence.is_none() || !self.runs_sequence_on_gpu() {
            return Ok(None);
        }
        self.get_wanted(Wanted { generation: generation.clone(), is_sequence: true })
            .await
            .map(Some)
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

    /// On the CPU, in memory that it borrows for this batch.
    pub async fn encode_pictures(
        &self,
        generation: &Arc<Generation>,
        files: Vec<Fetched>,
    ) -> Result<Vec<NewPicture>> {
        let parts = self.borrow_parts().await?;
        let (gpu, generation, budget) = (self.gpu.clone(), generation.clone(), self.budget);
        blocking(move || {
            if generation.bundle.workload() != Workload::Scoring {
                // This settles which build of the runtime the process has.
                gpu.choose(&generation.bundle, &budget)?;
            }
            let whole = limits_for_scoring(None, &budget);
            let host_bytes = whole.host_bytes * parts.num_permits() as u64 / u64::from(PARTS);
            encode_new(
                &image_model_in(&generation.folder)?,
                &files,
                &Limits { host_bytes, ..whole },
            )
        })
        .await
    }

    /// Up to half of the share. A text encoder makes way if it must. Towers never do, since every
    /// request would wait for them.
    async fn borrow_parts(&self) -> Result<OwnedSemaphorePermit> {
        let _no_loads = self.loading.lock().await;
        let count = {
            let mut held = self.held.lock();
            let left_by = |held: &[Arc<LoadedGraphs>]| {
                PARTS - held.iter().map(|held| held.parts.num_permits() as u32).sum::<u32>()
            };
            if left_by(&held) < PARTS / 4 {
                held.retain(|held| held.towers().is_some());
            }
            left_by(&held).min(PARTS / 2)
        };
        Ok(self.parts.clone().acquire_many_owned(count).await?)
    }

    async fn get(self: &Arc<Self>, generation: &Arc<Generation>) -> Result<Arc<LoadedGraphs>> {
        self.get_wanted(Wanted { generation: generation.clone(), is_sequence: false }).await
    }

    async fn get_wanted(self: &Arc<Self>, wanted: Wanted) -> Result<Arc<LoadedGraphs>> {
        if let Some(held) = self.find(&wanted) {
            return Ok(held);
        }
        let (permit, this) = (self.loading.clone().lock_owned().await, self.clone());
        // A task of its own, so that a caller who gives up does not take the load with it.
        let loading = tokio::spawn(async move {
            let _permit = permit;
            match this.find(&wanted) {
                Some(held) => Ok(held),
                None => this.load(wanted).await,
            }
        });
        loading.await?
    }

    fn find(&self, wanted: &Wanted) -> Option<Arc<LoadedGraphs>> {
        let mut held = self.held.lock();
        let at = held.iter().position(|held| held.fingerprint == wanted.fingerprint())?;
        held[at..].rotate_left(1);
        held.last().cloned()
    }

    async fn load(&self, wanted: Wanted) -> Result<Arc<LoadedGraphs>> {
        let gpu = self.gpu_for(&wanted).await?;
        let outcome = self.load_within(&wanted, gpu, limits_for_scoring(None, &self.budget)).await;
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
        self.load_within(&wanted, None, whole).await
    }

    /// In half of `whole` if it fits there.
    async fn load_within(
        &self,
        wanted: &Wanted,
        gpu: Option<Arc<Gpu>>,
        whole: Limits,
    ) -> Result<Arc<LoadedGraphs>> {
        let (estimating, on_gpu, bytes) = (wanted.clone(), gpu.is_some(), whole.host_bytes);
        let has_tower = self.runs_sequence_on_gpu();
        let counts = blocking(move || estimating.parts_to_try(bytes, on_gpu, has_tower)).await?;
        let mut counts = counts.into_iter().peekable();
        loop {
            let count = counts.next().context("the model has no share left to try")?;
            let fraction = f64::from(count) / f64::from(PARTS);
            let quota = gpu.clone().map(|gpu| GpuQuota::new(gpu, fraction, OnFault::UseCpu));
            let host_bytes = whole.host_bytes * u64::from(count) / u64::from(PARTS);
            let limits = Limits { host_bytes, threads: whole.threads, gpu: quota.clone() };
            let (parts, loading) = (self.make_room(count).await?, wanted.clone());
            let loaded = blocking(move || Ok(load(&loading, &limits))).await?;
            let graphs = match (loaded, quota.as_ref().and_then(GpuQuota::fault)) {
                (Err(Error::TooLittleMemory { .. }), _) | (_, Some(GpuFault::Full(_)))
                    if counts.peek().is_some() =>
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
            let held = Arc::new(LoadedGraphs::new(wanted.fingerprint(), graphs, quota, parts));
            self.held.lock().push(held.clone());
            return Ok(held);
        }
    }

    async fn gpu_for(&self, wanted: &Wanted) -> Result<Option<Arc<Gpu>>> {
        self.collect_faults();
        let (gpu, wanted, budget) = (self.gpu.clone(), wanted.clone(), self.budget);
        let (gpu, info) =
            blocking(move || Ok((gpu.clone(), gpu.choose(wanted.bundle().0, &budget)?))).await?;
        let Some(info) = info else { return Ok(None) };
        if !Gpu::was_opened() {
            // NVIDIA's libraries take part of the share that these were loaded in.
            drop(self.make_room(PARTS).await?);
        }
        blocking(move || gpu.open(info, &budget)).await
    }

    async fn make_room(&self, count: u32) -> Result<OwnedSemaphorePermit> {
        {
            let mut held = self.held.lock();
            while held.iter().map(|held| held.parts.num_permits() as u32).sum::<u32>() + count
                > PARTS
            {
                held.remove(0);
            }
        }
        Ok(self.parts.clone().acquire_many_owned(count).await?)
    }
}

impl Wanted {
    /// With the width of its vectors.
    fn bundle(&self) -> (&Bundle, usize) {
        match self.generation.sequence.as_ref().filter(|_| self.is_sequence) {
            Some(sequence) => (&sequence.bundle, sequence.dim),
            None => (&self.generation.bundle, self.generation.dim()),
        }
    }

    fn fingerprint(&self) -> &str {
        let manifest = &self.generation.manifest;
        let sequence = manifest.sequence.as_ref().filter(|_| self.is_sequence);
        let of_sequence = sequence.map(|of| of.refitted.as_ref().unwrap_or(&of.fingerprint));
        of_sequence.unwrap_or(&manifest.settings.fingerprint)
    }

    /// Of a share of so many bytes. The fewest come first.
    fn parts_to_try(&self, bytes: u64, on_gpu: bool, has_tower: bool) -> Result<Vec<u32>> {
        let parts_for = |needed: u64| {
            (needed * u64::from(PARTS)).div_ceil(bytes.max(1)).min(PARTS.into()) as u32
        };
        let sequence = self.generation.sequence.as_ref().filter(|_| has_tower);
        let tower = sequence.map(|sequence| sequence.bundle.estimate_memory()).transpose()?;
        let tower = parts_for(tower.map_or(0, |memory| memory.to_serve.on_gpu));
        if self.is_sequence {
            return Ok(vec![tower]);
        }
        let (least, rest) =
            (self.bundle().0.estimate_memory()?.all_graphs.on(on_gpu), PARTS - tower);
        Ok(if parts_for(least) > rest / 2 { vec![rest] } else { vec![rest / 2, rest] })
    }
}

fn load(wanted: &Wanted, limits: &Limits) -> Result<Box<dyn LoadedModel>, Error> {
    process::trim_heap();
    let (bundle, dim) = wanted.bundle();
    let loaded = bundle.load(Some(dim), limits);
    process::trim_heap();
    loaded
}

fn too_small(budget: &Budget, needed: u64) -> anyhow::Error {
    let needed = needed + cuda_bytes();
    budget.too_small(ModelNeeds { serving_bytes: needed, job_bytes: needed }).into()
}
