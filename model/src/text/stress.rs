//! Checks of a device that a job never makes, since they cost time and memory.

use serde::Serialize;

use super::graph::TextGraph;
use super::{Role, TextEncoder};
use crate::runtime::{CappedSession, Operators};
use crate::{Bundle, Limits, Result, TextSpec};

const DISTINCT_TEXTS: usize = 4;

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
    pub fn trace(bundle: &Bundle, spec: &TextSpec, limits: Limits) -> Result<Operators> {
        let path = bundle.folder().join(&spec.graph);
        CappedSession::trace(&path, bundle.bytes_of(spec.weight_files())?, limits, |session| {
            TextGraph::bind(spec, &path, session, limits).map(drop)
        })
    }

    /// Runs out of memory on purpose. Later batches are no longer sized by the calibration.
    pub fn overflow(&mut self) -> Result<Overflow> {
        let (before, words) = (self.stats(), self.tokens.most());
        let count = (2 * before.arena_cap_bytes / before.longest_input_bytes.max(1)) as usize;
        let distinct = ["red ", "green ", "blue ", "thing "].map(|word| word.repeat(words));
        let texts = Vec::from_iter(distinct.iter().cycle().take(count.max(DISTINCT_TEXTS)));
        let planned = self.encode(&distinct, Role::Item, |_| true)?;
        self.lanes.iter_mut().for_each(|lane| lane.batcher.lift_limit());
        let split = self.encode(&texts, Role::Item, |_| true)?;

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
