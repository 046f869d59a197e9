//! Loads an image model under its limits, and runs it.

use bytesize::MIB;

use super::graph::ImageGraph;
use super::model::ImageModel;
use super::preprocessing::Picture;
use crate::batch::{Batching, Checks, Output, PooledSession, Runner};
use crate::onnx::GraphFile;
use crate::runtime::{GPU_SESSION_BYTES, RUNTIME_BYTES, SessionSpec};
use crate::{EncoderStats, Error, HostBytes, Limits, Result};

/// What a session takes outside its arena: its nodes, its kernels, a thread and one input.
const SESSION_BYTES: u64 = 8 * MIB;
/// Room to calibrate in, before the model's own needs are known.
const LEAST_ACTIVATION_BYTES: u64 = 24 * MIB;
/// For fewer pictures, loading another session takes longer than it saves.
const PICTURES_PER_SESSION: usize = 32;

pub struct ImageEncoder {
    runner: Runner<ImageGraph>,
}

/// The memory that an image model takes, as far as its files tell.
struct Footprint {
    graph: GraphFile,
    weight_bytes: u64,
    /// A built graph can compute straight from its mapped file, which is slower.
    is_built: bool,
}

impl Footprint {
    fn of(model: &ImageModel) -> Result<Self> {
        let graph = GraphFile::read(&model.folder.join(&model.spec.graph))?;
        Ok(Self { graph, weight_bytes: model.bytes()?, is_built: model.spec.cuda_graph.is_some() })
    }

    /// Of a supplied graph, whose weights are held once more while they are parsed.
    fn parsed_bytes(&self) -> u64 {
        if self.is_built { 0 } else { self.weight_bytes }
    }

    fn gpu_host_arena_bytes(&self) -> u64 {
        GPU_SESSION_BYTES + self.parsed_bytes()
    }

    /// All but the CPU's sessions.
    fn fixed_bytes(&self, on_gpu: bool) -> u64 {
        let for_gpu = self.parsed_bytes() + self.gpu_host_arena_bytes();
        RUNTIME_BYTES + self.parsed_bytes() + u64::from(on_gpu) * for_gpu
    }

    fn session_bytes(&self, packs_weights: bool) -> u64 {
        SESSION_BYTES + LEAST_ACTIVATION_BYTES + u64::from(packs_weights) * self.weight_bytes
    }

    fn least_bytes(&self, on_gpu: bool) -> u64 {
        self.fixed_bytes(on_gpu) + self.session_bytes(!self.is_built)
    }
}

impl ImageEncoder {
    /// The least `host_bytes` with which loading is tried. It leaves out the decoding of pictures.
    pub fn minimum_host_bytes(model: &ImageModel) -> Result<HostBytes> {
        let footprint = Footprint::of(model)?;
        Ok(HostBytes { on_cpu: footprint.least_bytes(false), on_gpu: footprint.least_bytes(true) })
    }

    /// On a CPU it opens a pool of sessions, as many as fit and as so many `pictures` are worth.
    pub fn load(model: &ImageModel, limits: &Limits, pictures: usize) -> Result<Self> {
        let (footprint, allowed, on_gpu) =
            (Footprint::of(model)?, limits.host_bytes, limits.gpu.is_some());
        let (fixed, least) = (footprint.fixed_bytes(on_gpu), footprint.least_bytes(on_gpu));
        if allowed < least {
            return Err(Error::TooLittleMemory { needed: least, allowed });
        }
        // Beside a GPU, the CPU computes a picture now and then, and idle threads would spin.
        let threads = if on_gpu { limits.threads.div_ceil(4) } else { limits.threads }.max(1);
        let fitting =
            |packs_weights| ((allowed - fixed) / footprint.session_bytes(packs_weights)) as usize;
        let wanted = if on_gpu { 1 } else { (pictures / PICTURES_PER_SESSION).clamp(1, threads) };
        let count = wanted.min(fitting(!footprint.is_built));
        let packs_weights = !footprint.is_built || fitting(true) >= count;

        let (batching, graph) =
            (Batching::of(&footprint.graph), model.folder.join(&model.spec.graph));
        let open = |session: &SessionSpec| {
            PooledSession::open(session, |on| ImageGraph::bind(&model.spec, batching, session, on))
        };
        let session = |count: usize, packs_weights| SessionSpec {
            graph: graph.clone(),
            suffix: Vec::new(),
            weight_bytes: footprint.weight_bytes,
            packs_weights,
            host_bytes: (allowed - fixed) / count as u64 - SESSION_BYTES,
            threads: threads / count,
            gpu: None,
        };
        let pool = |count: usize, packs_weights| {
            let session = session(count, packs_weights);
            Ok(Runner::new(
                open(&session)?,
                (1..count).map(|_| open(&session)).collect::<Result<_>>()?,
            ))
        };
        // A model may take more than the estimate. Then one session gets all.
        let runner = match pool(count, packs_weights) {
            Err(Error::TooLittleMemory { .. }) => pool(1, !footprint.is_built),
            runner => runner,
        };
        let mut runner = runner.map_err(|error| match error {
            Error::TooLittleMemory { needed, .. } => {
                Error::TooLittleMemory { needed: needed + fixed + SESSION_BYTES, allowed }
            }
            other => other,
        })?;
        if let Some(quota) = &limits.gpu {
            let session = SessionSpec {
                graph: model
                    .folder
                    .join(model.spec.cuda_graph.as_ref().unwrap_or(&model.spec.graph)),
                host_bytes: footprint.gpu_host_arena_bytes(),
                threads: 1,
                gpu: Some(quota.clone()),
                ..session(1, true)
            };
            runner
                .add_gpu(quota, footprint.graph.precision, Checks::EveryRun, || open(&session))?;
        }
        Ok(Self { runner })
    }

    pub fn dim(&self) -> usize {
        self.runner.cpu.graph.dim
    }

    pub fn stats(&self) -> EncoderStats {
        self.runner.stats()
    }

    /// For each picture its vector, or the error that is its fault. They must have been prepared
    /// for this model. `progress` hears how many are done.
    pub fn encode(
        &mut self,
        pictures: Vec<Picture>,
        mut progress: impl FnMut(usize),
    ) -> Result<Vec<Output>> {
        let mut vectors = Vec::from_iter(pictures.iter().map(|_| Ok(Vec::new())));
        let inputs = Vec::from_iter(pictures.into_iter().enumerate());
        if !inputs.is_empty() {
            self.runner.run(&inputs, &mut vectors, |done| {
                progress(done);
                true
            })?;
        }
        Ok(vectors)
    }
}
