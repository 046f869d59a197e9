//! What a batch costs in memory, measured on the loaded model.

use ort::session::RunOptions;

use super::batched::{Batched, shrink};
use crate::runtime::CappedSession;
use crate::{Device, Error, Result};

/// For what a few probes miss: the arena rounds sizes up, and cannot always reuse a region.
const MARGIN: f64 = 1.2;
/// On a CPU, larger batches fall out of the cache and run slower.
const FASTEST_THREAD_TOKENS: usize = 512;
const FASTEST_CPU_TOKENS: usize = 1024;
/// Enough to fill a large card.
const FASTEST_GPU_TOKENS: usize = 65_536;
const SHORT_PROBE: (usize, usize) = (8, 16);
const LONG_PROBE_TOKENS: usize = 128;

/// `inputs * (per_token * length + per_token_pair * length²)`: the layers, and attention.
pub struct BatchCost {
    per_token: f64,
    per_token_pair: f64,
    limit: u64,
}

impl BatchCost {
    pub fn calibrate(graph: &impl Batched, session: &mut CappedSession) -> Result<Self> {
        shrink(graph, session)?;
        let (weights, max_tokens) = (session.held_bytes()?, graph.longest());
        let available = session.cap().saturating_sub(weights);
        let fastest_tokens = match session.spec().device() {
            Device::Cpu => {
                FASTEST_CPU_TOKENS.min(FASTEST_THREAD_TOKENS * session.spec().threads.max(1))
            }
            Device::Cuda(_) => FASTEST_GPU_TOKENS,
        };

        let length = SHORT_PROBE.1.min(max_tokens);
        let inputs = graph.most_inputs(length).clamp(1, SHORT_PROBE.0);
        let short = measure(graph, session, inputs, length, weights)?;
        let per_token = (short / (inputs * length) as f64).max(1.0);
        let mut cost = Self { per_token, per_token_pair: 0.0, limit: available };
        // Each length predicts the next, so that a model that cannot fit is refused with the
        // figure that it needs, rather than by running out.
        let doublings = std::iter::successors(Some(LONG_PROBE_TOKENS), |n| n.checked_mul(2));
        for length in doublings.take_while(|&length| length < max_tokens).chain([max_tokens]) {
            if cost.bytes(1, length) > available {
                break;
            }
            let beyond_layers =
                measure(graph, session, 1, length, weights)? - per_token * length as f64;
            cost.per_token_pair = cost.per_token_pair.max(beyond_layers / (length as f64).powi(2));
        }
        let longest = cost.bytes(1, max_tokens);
        if longest > available {
            return Err(session.shortfall(longest - available));
        }
        cost.limit = available.min(cost.bytes(fastest_tokens / length, length).max(longest));
        Ok(cost)
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn bytes(&self, inputs: usize, length: usize) -> u64 {
        let length = length as f64;
        (MARGIN * inputs as f64 * length * (self.per_token + self.per_token_pair * length)) as u64
    }

    /// How many inputs padded to `length` fit in the limit.
    pub fn batch_size(&self, length: usize) -> usize {
        (self.limit / self.bytes(1, length).max(1)) as usize
    }

    /// A batch of this shape did not fit, so later ones stay well below it.
    pub fn lower_limit_below(&mut self, inputs: usize, length: usize) {
        self.limit = self.limit.min(self.bytes(inputs, length) / 2);
    }

    pub fn remove_limit(&mut self) {
        self.limit = u64::MAX;
    }
}

/// How much an arena that holds only the weights grows to run `count` inputs of `length`.
fn measure(
    graph: &impl Batched,
    session: &mut CappedSession,
    count: usize,
    length: usize,
    weights: u64,
) -> Result<f64> {
    let input = graph.dummy_input(length);
    match graph.run(&mut session.session, &vec![&input; count], RunOptions::new()?) {
        Err(Error::OutOfMemory(_)) => {
            return Err(session.shortfall(session.cap().saturating_sub(weights)));
        }
        Err(Error::Inference(cause)) => return Err(graph.cannot_run(count, length, &cause)),
        outcome => outcome?,
    };
    let grown = session.held_bytes()?.saturating_sub(weights);
    shrink(graph, session)?;
    Ok(grown as f64)
}
