//! Several workers encode one job's items. It only fills the job's own vector cache, so
//! whatever goes wrong here, the encode stage then finds the vector missing and makes it itself.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use nextup_model::{Bundle, DeviceRequest, Error};
use tokio::runtime::Handle;

use super::exchange::{ChunkId, Exchange, KeyedInput};
use super::job::JobContext;
use super::state::Build;
use crate::budget::Budget;
use crate::generation::{self, ModelInput};
use crate::inference::{
    DeviceChoice, Encoded, JobModel, MOST_CHUNK_ITEMS, WorkerGpu, gpu_not_used, keyed_vectors,
};

const POLL: Duration = Duration::from_millis(100);
/// Another worker gets this long for a chunk, beside a few times what the job's own worker takes.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// A helper leaves when nothing has been on offer for so long.
const LONGEST_IDLE: Duration = Duration::from_secs(2);
/// The rest of the stage copies the vectors into the index.
const SHARE_OF_STAGE: f64 = 0.95;

pub struct DistributedEncoding<'a, 'm> {
    pub build: &'a Build,
    pub exchange: &'a Exchange,
    pub model: &'a JobModel<'m>,
    pub width: usize,
}

impl DistributedEncoding<'_, '_> {
    /// Takes in what was encoded before the job came to this worker.
    pub fn resume(&self) -> Result<()> {
        self.add_to_cache(self.build.job.runtime.block_on(self.exchange.delivered(true))?)
    }

    /// Offers the inputs that have no vector yet, and works on them along with whoever helps.
    pub fn encode(&self, inputs: impl Iterator<Item = Result<ModelInput>>) -> Result<()> {
        let Self {
            build: Build { job: JobContext { runtime, progress, .. }, cache, .. },
            exchange,
            ..
        } = *self;
        let (chunks, items) = self.offer(inputs)?;
        let note_progress = || {
            let workers = runtime.block_on(exchange.done_by_worker())?;
            let done: i64 = workers.iter().map(|(_, chunks)| chunks).sum();
            progress.advance(SHARE_OF_STAGE * done as f64 / chunks.max(1) as f64);
            progress.update(|report| {
                report.items_encoded = (items * done / chunks.max(1)) as u32;
                report.chunks_by_worker = workers.into_iter().collect();
            });
            anyhow::Ok(done)
        };
        let mut slowest = Duration::ZERO;
        while let Some((chunk, inputs)) = runtime.block_on(exchange.claim())? {
            let started = Instant::now();
            let (keys, encoded) = encode_chunk(self.model, inputs)?;
            // Delivering may wait out an outage, which says nothing of a chunk's cost.
            slowest = slowest.max(started.elapsed());
            let vectors = keyed_vectors(&keys, &encoded);
            runtime.block_on(cache.put(&vectors))?;
            runtime.block_on(exchange.deliver(chunk, &vectors))?;
            note_progress()?;
        }
        let deadline = Instant::now() + GRACE_PERIOD + slowest * 3;
        while note_progress()? < chunks && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
        self.add_to_cache(runtime.block_on(exchange.delivered(false))?)?;
        progress.update(|report| report.items_encoded = 0);
        Ok(())
    }

    /// Returns how many chunks and items it offered. Less than a chunk is not worth sharing.
    fn offer(&self, mut inputs: impl Iterator<Item = Result<ModelInput>>) -> Result<(i64, i64)> {
        let Build { job: JobContext { runtime, .. }, cache, .. } = self.build;
        let (mut chunk, mut bytes, mut chunks, mut items) = (Vec::<KeyedInput>::new(), 0, 0, 0);
        let preparer = self.model.preparer();
        let mut send = |chunk: Vec<KeyedInput>, is_full: bool| {
            if !chunk.is_empty() && (is_full || chunks > 0) {
                runtime.block_on(self.exchange.offer(chunks, &chunk))?;
                (chunks, items) = (chunks + 1, items + chunk.len() as i64);
            }
            anyhow::Ok(())
        };
        loop {
            let some: Vec<ModelInput> = inputs.by_ref().take(64).collect::<Result<_>>()?;
            if some.is_empty() {
                break;
            }
            let keys = Vec::from_iter(some.iter().map(|input| input.key));
            let mut known =
                HashSet::<u128>::from_iter(runtime.block_on(cache.get(&keys))?.into_keys());
            for input in some.into_iter().filter(|input| known.insert(input.key)) {
                let more = preparer.chunk_bytes(&input);
                if chunk.len() == MOST_CHUNK_ITEMS || bytes + more > Budget::LEAST_CHUNK_BYTES {
                    send(std::mem::take(&mut chunk), true)?;
                    bytes = 0;
                }
                bytes += more;
                chunk.push((input.key, input.text));
            }
        }
        send(chunk, false)?;
        Ok((chunks, items))
    }

    fn add_to_cache(&self, chunks: Vec<ChunkId>) -> Result<()> {
        let Build { job: JobContext { runtime, .. }, cache, .. } = self.build;
        for chunk in chunks {
            match runtime.block_on(self.exchange.vectors(chunk, self.width)) {
                Ok(vectors) => {
                    let vectors =
                        Vec::from_iter(vectors.iter().map(|(key, vector)| (*key, &vector[..])));
                    runtime.block_on(cache.put(&vectors))?;
                }
                Err(error) => tracing::warn!("chunk {} is encoded again: {error:#}", chunk.number),
            }
        }
        Ok(())
    }
}

/// Encodes chunks of another worker's job, whose model is in `folder`. Returns how many. It blocks.
pub fn help(
    exchange: &Exchange,
    folder: &Path,
    device: DeviceRequest,
    budget: &Budget,
) -> Result<u64> {
    let bundle = Bundle::open(&folder.join(generation::MODEL))?;
    let gpu = WorkerGpu::default();
    let help_on = |choice: DeviceChoice| {
        tracing::info!("running the model on {} ({})", choice.device(), choice.reason);
        let stored = generation::stored_in(folder, &bundle)?;
        let model =
            JobModel::new(&bundle, &stored, gpu.open(&choice, budget, &[&bundle])?, budget)?;
        encode_offered(exchange, model, budget)
    };
    let outcome = help_on(DeviceChoice::find(device)?.for_bundle(&bundle, budget)?);
    let Some(fault) = gpu.fault(device, &outcome) else { return outcome };
    Handle::current().block_on(exchange.retract())?;
    if device != DeviceRequest::Auto {
        return Err(Error::Gpu(fault).into());
    }
    tracing::warn!("{}", gpu_not_used(&fault));
    help_on(DeviceChoice::after_fault(fault))
}

fn encode_offered(exchange: &Exchange, model: JobModel, budget: &Budget) -> Result<u64> {
    let runtime = Handle::current();
    if let Some(needs) = model.load_item_graph()? {
        return Err(budget.too_small(needs).into());
    }
    let (mut done, mut idle_since) = (0, Instant::now());
    while idle_since.elapsed() < LONGEST_IDLE {
        match runtime.block_on(exchange.claim())? {
            Some((chunk, inputs)) => {
                let (keys, encoded) = encode_chunk(&model, inputs)?;
                runtime.block_on(exchange.deliver(chunk, &keyed_vectors(&keys, &encoded)))?;
                (done, idle_since) = (done + 1, Instant::now());
            }
            None => std::thread::sleep(POLL),
        }
    }
    Ok(done)
}

/// An item that the model fails on is not delivered, so the encode stage meets it and reports it.
fn encode_chunk(model: &JobModel, inputs: Vec<KeyedInput>) -> Result<(Vec<u128>, Vec<Encoded>)> {
    let (keys, texts) = inputs.into_iter().unzip();
    Ok((keys, model.encode(model.preparer().prepare(texts), |_| ())?))
}
