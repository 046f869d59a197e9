//! Checks of a device that a job never makes, since they cost time and memory.

use serde::Serialize;

use super::encoder::{TextEncoder, on_gpu, open_on_cpu};
use super::footprint::Footprint;
use super::graph::TextGraph;
use super::tokens::PromptKind;
use crate::runtime::{CappedSession, NodePlacement};
use crate::{Bundle, Limits, Result, TextSpec};

const DISTINCT_TEXTS: usize = 4;
/// The arena that is overflowed has room for so many of the longest texts.
const TEXTS_THAT_FIT: u64 = 4;

/// How a batch fared that was far too large for the arena.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Overflow {
    pub texts: usize,
    pub split_batches: u64,
    /// Of any vector with the one that its text has in a batch that fits.
    pub least_cosine: f32,
}

impl TextEncoder {
    /// Runs the graph once in a session of its own, so call it while no other is loaded.
    pub fn trace(bundle: &Bundle, spec: &TextSpec, limits: &Limits) -> Result<NodePlacement> {
        let footprint = Footprint::of(bundle, spec)?;
        let arena = limits.host_bytes.saturating_sub(footprint.fixed_bytes(limits.gpu.is_some()));
        let cpu = open_on_cpu(spec, &footprint, arena, limits)?;
        let (session, file) = match &limits.gpu {
            Some(quota) => on_gpu(bundle, &footprint, &cpu.graph, quota)?,
            None => (cpu.session.lock().spec().clone(), footprint.graph),
        };
        drop(cpu);
        CappedSession::trace(&session, |on| TextGraph::bind(spec, &file, &session, on).map(drop))
    }

    /// Runs out of memory on purpose, in an arena that is cut down so that few texts do it.
    pub fn overflow(bundle: &Bundle, spec: &TextSpec, limits: &Limits) -> Result<Overflow> {
        let roomy = Self::load(bundle, spec, limits)?;
        let working = roomy.runner.gpu_session().unwrap_or(&roomy.runner.cpu);
        let weights = working.session.lock().spec().weight_bytes;
        let arena = weights + TEXTS_THAT_FIT * roomy.stats().longest_input_bytes;
        let tight = match &limits.gpu {
            Some(quota) => Limits { gpu: Some(quota.capped_at(arena)), ..limits.clone() },
            None => {
                let host_bytes = limits.host_bytes.min(roomy.least_host_bytes().on_cpu + arena);
                Limits { host_bytes, ..limits.clone() }
            }
        };
        drop(roomy);
        Self::load(bundle, spec, &tight)?.overflow_arena(spec)
    }

    fn overflow_arena(mut self, spec: &TextSpec) -> Result<Overflow> {
        let before = self.stats();
        let count = (2 * before.arena_cap_bytes / before.longest_input_bytes.max(1)) as usize;
        let distinct =
            ["red ", "green ", "blue ", "thing "].map(|word| word.repeat(spec.max_tokens));
        let texts = Vec::from_iter(distinct.iter().cycle().take(count.max(DISTINCT_TEXTS)));
        let planned = self.encode(&distinct, PromptKind::Item, |_| true)?;
        self.runner.remove_limit();
        let split = self.encode(&texts, PromptKind::Item, |_| true)?;

        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let pairs = split.chunks(self.dim()).zip(planned.chunks(self.dim()).cycle());
        let cosines = pairs.map(|(a, b)| dot(a, b) / (dot(a, a) * dot(b, b)).sqrt());
        Ok(Overflow {
            texts: texts.len(),
            split_batches: self.stats().split_batches - before.split_batches,
            least_cosine: cosines.fold(1.0, f32::min),
        })
    }
}
