//! Loads a text model under its limits, and runs it.

use std::sync::Arc;

use super::footprint::Footprint;
use super::graph::{TextGraph, TokenIds};
use super::tokens::{PromptKind, TextTokenizer, Tokenized};
use crate::batch::{Checks, Output, PooledSession, Runner};
use crate::onnx::GraphFile;
use crate::runtime::SessionSpec;
use crate::{Bundle, EncoderStats, Error, GpuQuota, HostBytes, Limits, Result, TextSpec};

/// What a further session takes outside its arena: its nodes, its kernels and a thread.
const SESSION_BYTES: u64 = 8 << 20;
/// For fewer texts, loading another session takes longer than it saves.
const TEXTS_PER_SESSION: usize = 128;

pub struct TextEncoder {
    tokenizer: Arc<TextTokenizer>,
    pub(super) runner: Runner<TextGraph>,
    least_host_bytes: HostBytes,
    threads: usize,
}

impl TextEncoder {
    /// The least `host_bytes` with which loading is tried. A model whose longest input is costly
    /// turns out to need more, and `load` then says how much.
    pub fn minimum_host_bytes(bundle: &Bundle, spec: &TextSpec) -> Result<HostBytes> {
        let footprint = Footprint::of(bundle, spec)?;
        Ok(footprint.with_arena(footprint.least_arena_bytes(!footprint.can_stay_mapped)))
    }

    /// Loads the model and runs the longest input that it allows, so that a limit too small for
    /// that input fails now rather than when such a text turns up.
    pub fn load(bundle: &Bundle, spec: &TextSpec, limits: &Limits) -> Result<Self> {
        let (footprint, allowed) = (Footprint::of(bundle, spec)?, limits.host_bytes);
        let fixed = footprint.fixed_bytes(limits.gpu.is_some());
        let least_arena = footprint.least_arena_bytes(!footprint.can_stay_mapped);
        if allowed < fixed + least_arena {
            return Err(Error::TooLittleMemory { needed: fixed + least_arena, allowed });
        }
        let tokenizer = Arc::new(TextTokenizer::load(bundle, spec)?);
        let cpu = open_on_cpu(spec, &footprint, allowed - fixed, limits);
        let cpu = cpu.map_err(|error| match error {
            Error::TooLittleMemory { needed, .. } => {
                Error::TooLittleMemory { needed: needed + fixed, allowed }
            }
            other => other,
        })?;
        let weights = match footprint.can_stay_mapped {
            true => 0,
            false => cpu.session.lock().held_bytes()?,
        };
        let least_host_bytes =
            footprint.with_arena(least_arena.max(weights + cpu.stats.longest_input_bytes));

        let mut runner = Runner::new(cpu, Vec::new());
        if let Some(quota) = &limits.gpu {
            let (session, file) = on_gpu(bundle, &footprint, &runner.cpu.graph, quota)?;
            let open =
                || PooledSession::open(&session, |on| TextGraph::bind(spec, &file, &session, on));
            runner.add_gpu(quota, file.precision, Checks::EveryRun, open)?;
        }
        Ok(Self { tokenizer, runner, least_host_bytes, threads: limits.threads })
    }

    /// On a CPU, reloads the model as a pool of sessions: at most one a thread, and no more than fit
    /// or than chunks of `texts` texts keep busy. Chunks get faster, and a single text slower.
    pub fn into_pool(self, texts: usize) -> Result<Self> {
        if self.runner.gpu_session().is_some() || !self.runner.more_on_cpu.is_empty() {
            return Ok(self);
        }
        let PooledSession { graph, session, stats, .. } = &self.runner.cpu;
        let (graph, whole) = (graph.clone(), session.lock().spec().clone());
        let batches = stats.batch_limit_bytes + stats.longest_input_bytes;
        let each = SESSION_BYTES + session.lock().held_bytes()? + batches;
        let fitting = ((whole.host_bytes / each) as usize)
            .min(texts / TEXTS_PER_SESSION)
            .clamp(1, whole.threads.max(1));
        let threads = whole.threads.div_ceil(fitting).max(1);
        let count = whole.threads.div_ceil(threads);
        if count < 2 {
            return Ok(self);
        }
        drop(self.runner);
        let host_bytes = whole.host_bytes / count as u64 - SESSION_BYTES;
        let open = |at: usize| {
            let threads = threads.min(whole.threads - at * threads);
            PooledSession::open(&SessionSpec { host_bytes, threads, ..whole.clone() }, |_| {
                Ok((*graph).clone())
            })
        };
        let runner = Runner::new(open(0)?, (1..count).map(open).collect::<Result<_>>()?);
        Ok(Self { runner, ..self })
    }

    /// The least `host_bytes` with which this model loads, now that it has been measured.
    pub fn least_host_bytes(&self) -> HostBytes {
        self.least_host_bytes
    }

    pub fn dim(&self) -> usize {
        self.runner.cpu.graph.dim()
    }

    pub fn stats(&self) -> EncoderStats {
        self.runner.stats()
    }

    /// With it, another thread can prepare the next chunk while this one is encoded.
    pub fn tokenizer(&self) -> Arc<TextTokenizer> {
        self.tokenizer.clone()
    }

    /// Like [`TextEncoder::encode_each`], with the vectors end to end. One bad text fails them all.
    pub fn encode(
        &mut self,
        texts: &[impl AsRef<str>],
        kind: PromptKind,
        progress: impl FnMut(usize) -> bool,
    ) -> Result<Vec<f32>> {
        let vectors =
            self.encode_each(self.tokenizer.tokenize(texts, kind, self.threads), progress)?;
        Ok(vectors.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// Encodes one chunk, and returns for each text its vector or the error that is its fault.
    ///
    /// `progress` hears how many texts are done after each batch, and cancels by returning false.
    pub fn encode_each(
        &mut self,
        texts: Tokenized,
        progress: impl FnMut(usize) -> bool,
    ) -> Result<Vec<Output>> {
        let (mut inputs, mut vectors) = (Vec::<(usize, TokenIds)>::new(), Vec::new());
        for (input, ids) in texts.0.into_iter().enumerate() {
            let queued = ids.map(|ids| inputs.push((input, ids)));
            vectors.push(
                queued.map(|()| Vec::new()).map_err(|detail| Error::Rejected { input, detail }),
            );
        }
        self.runner.run(&inputs, &mut vectors, progress)?;
        if inputs.len() > 1 {
            self.runner.shrink()?;
        }
        Ok(vectors)
    }
}

/// Packs the weights where there is room for that.
pub fn open_on_cpu(
    spec: &TextSpec,
    footprint: &Footprint,
    arena_bytes: u64,
    limits: &Limits,
) -> Result<PooledSession<TextGraph>> {
    // Beside a GPU it computes a few texts now and then, and idle threads would spin.
    let threads = if limits.gpu.is_some() { limits.threads.div_ceil(4) } else { limits.threads };
    let open = |packs_weights| {
        let session = footprint.on_cpu(arena_bytes, threads, packs_weights);
        PooledSession::open(&session, |on| TextGraph::bind(spec, &footprint.graph, &session, on))
    };
    let packs = !footprint.can_stay_mapped || arena_bytes >= footprint.least_arena_bytes(true);
    match open(packs) {
        Err(Error::TooLittleMemory { .. }) if packs && footprint.can_stay_mapped => open(false),
        outcome => outcome,
    }
}

/// The GPU's session, and the file of its graph. A graph that leaves the pooling out has it added.
pub fn on_gpu(
    bundle: &Bundle,
    footprint: &Footprint,
    on_cpu: &TextGraph,
    quota: &GpuQuota,
) -> Result<(SessionSpec, GraphFile)> {
    let spec = &on_cpu.spec;
    let graph = bundle.folder().join(spec.cuda_graph.as_ref().unwrap_or(&spec.graph));
    let file = GraphFile::read(&graph)?;
    let session = SessionSpec {
        graph,
        suffix: on_cpu.pooling_suffix(&file),
        weight_bytes: file.file_bytes + file.external_bytes,
        gpu: Some(quota.clone()),
        ..footprint.on_cpu(footprint.gpu_host_arena_bytes(), 1, true)
    };
    Ok((session, file))
}

#[cfg(test)]
mod tests;
