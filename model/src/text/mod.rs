//! Turns texts into vectors within a stated number of bytes.

mod cost;
mod graph;
mod pooling;
mod tokens;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use self::cost::BatchCost;
use self::graph::{Graph, Input};
pub use self::tokens::Role;
use self::tokens::Tokens;
use crate::runtime::SessionLimits;
use crate::{Bundle, Device, Error, Result, TextSpec};

const MIB: u64 = 1 << 20;
/// ONNX Runtime's own heap: operator schemas, kernel registries and thread pools.
const RUNTIME_BYTES: u64 = 24 * MIB;
/// An allowance for the host side of the CUDA libraries. It has not been measured.
const CUDA_HOST_BYTES: u64 = 1024 * MIB;
/// A loaded tokenizer, and the parsing of its file, for each byte of that file.
const TOKENIZER_GROWTH: u64 = 16;
/// Room to calibrate in, before the model's own needs are known: for inputs of up to 256 tokens.
/// Attention makes it four times that at 512, beyond which models differ too much to guess.
const LEAST_ACTIVATION_BYTES: u64 = 16 * MIB;

#[derive(Clone, Copy)]
pub struct EncoderLimits {
    pub device: Device,
    /// Covers the runtime, the tokenizer, the weights and every batch.
    pub host_bytes: u64,
    pub gpu_bytes: Option<u64>,
    pub threads: usize,
}

/// The sizes that an encoder derived from its limits, and how it has fared.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EncoderStats {
    pub arena_cap_bytes: u64,
    pub batch_limit_bytes: u64,
    pub longest_input_bytes: u64,
    pub largest_batch: usize,
    pub batches: u64,
    pub split_batches: u64,
    pub tokens: u64,
}

pub struct TextEncoder {
    tokens: Tokens,
    graph: Graph,
    cost: BatchCost,
    stats: EncoderStats,
    least_host_bytes: u64,
    /// Batches of new shapes take new regions, and would fill the arena to its cap.
    shrink_above: u64,
}

impl TextEncoder {
    /// The least `host_bytes` with which loading is tried. A model whose longest input is costly
    /// turns out to need more, and `load` then says how much.
    pub fn minimum_host_bytes(bundle: &Bundle, spec: &TextSpec, device: Device) -> Result<u64> {
        let weights = bundle.bytes_of(spec.weight_files())?;
        let activations =
            (LEAST_ACTIVATION_BYTES * spec.max_tokens.clamp(256, 512).pow(2) as u64) >> 16;
        Ok(bytes_outside_arena(bundle, spec, device)? + weights + activations)
    }

    /// Loads the model and runs the longest input that it allows, so that a limit too small for
    /// that input fails now rather than when such a text turns up.
    pub fn load(bundle: &Bundle, spec: &TextSpec, limits: EncoderLimits) -> Result<Self> {
        let EncoderLimits { device, host_bytes: allowed, gpu_bytes, threads } = limits;
        let needed = Self::minimum_host_bytes(bundle, spec, device)?;
        if allowed < needed {
            return Err(Error::TooLittleMemory { needed, allowed });
        }
        let outside = bytes_outside_arena(bundle, spec, device)?;
        let tokens = Tokens::load(bundle, spec)?;
        let limits = SessionLimits { device, host_bytes: allowed - outside, gpu_bytes, threads };
        let calibrated = Graph::load(bundle, spec, limits).and_then(|mut graph| {
            let cost = BatchCost::calibrate(&mut graph, spec.max_tokens, limits.host_bytes)?;
            Ok((graph, cost))
        });
        let (graph, cost) = calibrated.map_err(|error| match error {
            Error::TooLittleMemory { needed, .. } => {
                Error::TooLittleMemory { needed: needed + outside, allowed }
            }
            other => other,
        })?;
        let stats = EncoderStats {
            arena_cap_bytes: graph.session().cap(),
            batch_limit_bytes: cost.limit(),
            longest_input_bytes: cost.bytes(1, spec.max_tokens),
            ..EncoderStats::default()
        };
        let least_host_bytes = match device {
            Device::Cpu => {
                needed.max(outside + graph.session().held_bytes()? + stats.longest_input_bytes)
            }
            Device::Cuda(_) => needed,
        };
        let shrink_above = graph.session().held_bytes()? + 2 * cost.limit();
        Ok(Self { tokens, graph, cost, stats, least_host_bytes, shrink_above })
    }

    /// The least `host_bytes` with which this model loads, now that it has been measured.
    pub fn least_host_bytes(&self) -> u64 {
        self.least_host_bytes
    }

    pub fn dim(&self) -> usize {
        self.graph.dim()
    }

    pub fn stats(&self) -> EncoderStats {
        self.stats
    }

    /// What this process holds on the card, by NVML; `None` on CPU.
    pub fn gpu_bytes(&self) -> Result<Option<u64>> {
        self.graph.session().gpu_bytes()
    }

    /// The most heap that `text` takes while its chunk is encoded: itself, its ids and its vector.
    pub fn chunk_bytes(&self, text: &str) -> u64 {
        (text.len() + self.tokens.most_ids(text) * 4 + self.dim() * 4 + 128) as u64
    }

    /// Like [`TextEncoder::encode_each`], with the vectors end to end. One bad text fails them all.
    pub fn encode(
        &mut self,
        texts: &[impl AsRef<str>],
        role: Role,
        progress: impl FnMut(usize) -> bool,
    ) -> Result<Vec<f32>> {
        let vectors = self.encode_each(texts, role, progress)?.into_iter();
        Ok(vectors.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Encodes one chunk, and returns for each text its vector or the error that is its fault.
    ///
    /// `progress` hears how many texts are done after each batch, and cancels by returning false.
    pub fn encode_each(
        &mut self,
        texts: &[impl AsRef<str>],
        role: Role,
        mut progress: impl FnMut(usize) -> bool,
    ) -> Result<Vec<Result<Vec<f32>>>> {
        let (mut inputs, mut vectors) = (Vec::new(), Vec::new());
        for (text, content) in texts.iter().enumerate() {
            let input = self.tokens.input(content.as_ref(), role);
            let queued = input.map(|input| inputs.push((text, input)));
            vectors.push(
                queued.map(|()| Vec::new()).map_err(|detail| Error::Rejected { text, detail }),
            );
        }
        // Longest first: little is padded, and the first batch's memory serves the later ones.
        inputs.sort_by_key(|(_, input)| Reverse(input.ids.len()));

        let mut done = 0;
        while let Some((_, longest)) = inputs.get(done) {
            let size = self.cost.batch_size(longest.ids.len()).min(inputs.len() - done);
            self.run(&inputs[done..done + size], &mut vectors)?;
            done += size;
            if self.graph.session().held_bytes()? > self.shrink_above {
                self.graph.shrink()?;
            }
            if !progress(done) {
                return Err(Error::Canceled);
            }
        }
        if inputs.len() > 1 {
            self.graph.shrink()?;
        }
        Ok(vectors)
    }

    fn run(&mut self, batch: &[(usize, Input)], vectors: &mut [Result<Vec<f32>>]) -> Result<()> {
        let members: Vec<&Input> = batch.iter().map(|(_, input)| input).collect();
        let mut outcome = self.graph.run(&members);
        if matches!(outcome, Err(Error::OutOfMemory(_))) {
            // The arena may hold enough, in regions of the wrong sizes.
            self.graph.shrink()?;
            outcome = self.graph.run(&members);
        }
        let is_finite = |numbers: &[f32]| numbers.iter().all(|x| x.is_finite());
        let pooled = match outcome {
            Err(Error::OutOfMemory(_)) if batch.len() > 1 => {
                self.stats.split_batches += 1;
                self.cost.lower_limit_below(batch.len(), members[0].ids.len());
                self.stats.batch_limit_bytes = self.cost.limit();
                self.graph.shrink()?;
                return self.run_halves(batch, vectors);
            }
            // A quantised graph scales a whole batch at once, so one text's NaN reaches the rest.
            Ok(pooled) if batch.len() > 1 && !is_finite(&pooled) => {
                return self.run_halves(batch, vectors);
            }
            Err(Error::Inference(detail)) => {
                // If the graph now fails on any input, no text is at fault.
                self.graph.shrink()?;
                let &[(text, _)] = batch else { return self.run_halves(batch, vectors) };
                vectors[text] = Err(Error::Rejected { text, detail });
                return Ok(());
            }
            outcome => outcome?,
        };
        self.stats.batches += 1;
        self.stats.largest_batch = self.stats.largest_batch.max(batch.len());
        self.stats.tokens += members.iter().map(|input| input.ids.len() as u64).sum::<u64>();
        for (&(text, _), vector) in batch.iter().zip(pooled.chunks(self.dim())) {
            vectors[text] = if is_finite(vector) {
                Ok(vector.to_vec())
            } else {
                Err(Error::NotFinite { text })
            };
        }
        Ok(())
    }

    fn run_halves(
        &mut self,
        batch: &[(usize, Input)],
        vectors: &mut [Result<Vec<f32>>],
    ) -> Result<()> {
        let (first, second) = batch.split_at(batch.len() / 2);
        self.run(first, vectors)?;
        self.run(second, vectors)
    }
}

/// Loading holds the weights twice, as parsed and as tensors, and the arena counts one copy.
fn bytes_outside_arena(bundle: &Bundle, spec: &TextSpec, device: Device) -> Result<u64> {
    let libraries = RUNTIME_BYTES + if device == Device::Cpu { 0 } else { CUDA_HOST_BYTES };
    let tokenizer = bundle.bytes_of([&spec.tokenizer].into_iter())? * TOKENIZER_GROWTH;
    Ok(libraries + tokenizer + bundle.bytes_of(spec.weight_files())?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{ModelSource, Precision, TextOverrides};

    #[test]
    fn a_batch_that_overflows_the_arena_is_split_and_gives_the_same_vectors() {
        let (source, overrides) = (ModelSource::default(), TextOverrides::default());
        let (bundle, _) =
            Bundle::fetch(&source, &[Precision::Fp32], &overrides, Arc::new(|_, _| ())).unwrap();
        let spec = bundle.text().unwrap();
        let host_bytes = TextEncoder::minimum_host_bytes(&bundle, spec, Device::Cpu).unwrap();
        let limits = EncoderLimits { device: Device::Cpu, host_bytes, gpu_bytes: None, threads: 2 };
        let mut encoder = TextEncoder::load(&bundle, spec, limits).unwrap();
        let texts: Vec<_> = (0..16).map(|n| format!("chapter {n} ").repeat(150)).collect();

        let planned = encoder.encode(&texts, Role::Item, |_| true).unwrap();
        assert_eq!(encoder.stats().split_batches, 0, "calibration should have kept batches inside");
        encoder.cost.lift_limit();
        let split = encoder.encode(&texts, Role::Item, |_| true).unwrap();

        assert!(encoder.stats().split_batches > 0, "the cap did not bind");
        assert!(planned.iter().zip(&split).all(|(a, b)| (a - b).abs() < 1e-4));
    }
}
