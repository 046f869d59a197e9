//! What a batch costs in memory, measured on the loaded model.

use super::graph::{Graph, Input};
use crate::{Device, Error, Result};

/// For what a few probes miss: the arena rounds sizes up, and cannot always reuse a region.
const MARGIN: f64 = 1.2;
/// On a CPU, larger batches fall out of the cache and run slower.
const FASTEST_CPU_TOKENS: usize = 1024;
/// Enough to fill a large card.
const FASTEST_GPU_TOKENS: usize = 65_536;
const SHORT_PROBE: (usize, usize) = (8, 16);
const LONG_PROBE_TOKENS: usize = 128;

/// `texts * (per_token * length + per_token_pair * length²)`: the layers, and attention.
pub struct BatchCost {
    per_token: f64,
    per_token_pair: f64,
    limit: u64,
    /// On CUDA the outputs come back to the host, whose arena has a cap of its own.
    most_tokens: usize,
}

impl BatchCost {
    pub fn calibrate(graph: &mut Graph, max_tokens: usize, host_bytes: u64) -> Result<Self> {
        graph.shrink()?;
        let weights = graph.session().held_bytes()?;
        let room = graph.session().cap().saturating_sub(weights);
        let (fastest_tokens, most_tokens) = match graph.session().device() {
            Device::Cpu => (FASTEST_CPU_TOKENS, usize::MAX),
            Device::Cuda(_) => (FASTEST_GPU_TOKENS, host_bytes as usize / (graph.dim() * 16)),
        };

        let (texts, length) = (SHORT_PROBE.0, SHORT_PROBE.1.min(max_tokens));
        let short = measure(graph, texts, length, weights, room)?;
        let per_token = (short / (texts * length) as f64).max(1.0);
        let mut cost = Self { per_token, per_token_pair: 0.0, limit: room, most_tokens };
        // Each length predicts the next, so that a model that cannot fit is refused with the
        // figure that it needs, rather than by running out.
        let doublings = std::iter::successors(Some(LONG_PROBE_TOKENS), |n| n.checked_mul(2));
        for length in doublings.take_while(|&length| length < max_tokens).chain([max_tokens]) {
            if cost.bytes(1, length) > room {
                break;
            }
            let beyond_layers =
                measure(graph, 1, length, weights, room)? - per_token * length as f64;
            cost.per_token_pair = cost.per_token_pair.max(beyond_layers / (length as f64).powi(2));
        }
        let longest = cost.bytes(1, max_tokens);
        if longest > room {
            return Err(graph.session().shortfall(longest - room));
        }
        cost.limit = room.min(cost.bytes(fastest_tokens / length, length).max(longest));
        Ok(cost)
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn bytes(&self, texts: usize, length: usize) -> u64 {
        let length = length as f64;
        (MARGIN * texts as f64 * length * (self.per_token + self.per_token_pair * length)) as u64
    }

    /// How many texts padded to `length` go into one batch.
    pub fn batch_size(&self, length: usize) -> usize {
        let by_bytes = self.limit / self.bytes(1, length).max(1);
        (by_bytes as usize).min(self.most_tokens / length.max(1)).max(1)
    }

    /// A batch of this shape did not fit, so later ones stay well below it.
    pub fn lower_limit_below(&mut self, texts: usize, length: usize) {
        self.limit = self.limit.min(self.bytes(texts, length) / 2);
    }

    #[cfg(test)]
    pub fn lift_limit(&mut self) {
        self.limit = u64::MAX;
    }
}

/// How much an empty arena grows to run `texts` inputs of `length` tokens.
fn measure(graph: &mut Graph, texts: usize, length: usize, weights: u64, room: u64) -> Result<f64> {
    let input = Input::filler(length);
    match graph.run(&vec![&input; texts]) {
        Err(Error::OutOfMemory(_)) => return Err(graph.session().shortfall(room)),
        Err(Error::Inference(cause)) => {
            return Err(Error::Inference(format!(
                "the graph cannot run {texts} texts of {length} tokens; export it with dynamic \
                 axes, or lower --max-tokens. {cause}"
            )));
        }
        outcome => outcome?,
    };
    let grown = graph.session().held_bytes()?.saturating_sub(weights);
    graph.shrink()?;
    Ok(grown as f64)
}
