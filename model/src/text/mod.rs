//! Turns texts into vectors within a stated number of bytes.

mod graph;
mod pooling;
mod stress;
mod tokens;

use self::graph::TextGraph;
pub(crate) use self::pooling::normalize;
pub use self::stress::Overflow;
pub use self::tokens::Role;
use self::tokens::Tokens;
pub(crate) use self::tokens::{clip, load_tokenizer};
use crate::batch::{Lane, Lanes};
use crate::runtime::{CappedSession, bytes_outside_arenas};
use crate::{Bundle, Device, EncoderStats, Error, Limits, Result, TextSpec};

/// Room to calibrate in, before the model's own needs are known: for inputs of up to 256 tokens.
/// Attention makes it four times that at 512, beyond which models differ too much to guess.
const LEAST_ACTIVATION_BYTES: u64 = 16 << 20;

/// What a further session takes outside its arena: its nodes, its kernels and a thread.
const SESSION_BYTES: u64 = 8 << 20;
/// Fewer are encoded in the time that loading the model again takes.
const TEXTS_PER_LANE: usize = 128;

pub struct TextEncoder {
    tokens: Tokens,
    graph: TextGraph,
    lanes: Lanes,
    least_host_bytes: u64,
    threads: usize,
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
    pub fn load(bundle: &Bundle, spec: &TextSpec, limits: Limits) -> Result<Self> {
        let Limits { device, host_bytes: allowed, .. } = limits;
        let needed = Self::minimum_host_bytes(bundle, spec, device)?;
        if allowed < needed {
            return Err(Error::TooLittleMemory { needed, allowed });
        }
        let outside = bytes_outside_arena(bundle, spec, device)?;
        let tokens = Tokens::load(bundle, spec)?;
        let (limits, path) =
            (Limits { host_bytes: allowed - outside, ..limits }, bundle.folder().join(&spec.graph));
        let calibrated = CappedSession::open(&path, bundle.bytes_of(spec.weight_files())?, limits)
            .and_then(|mut session| {
                let graph = TextGraph::bind(spec, &path, &mut session.session, limits)?;
                Ok((Lane::calibrate(&graph, session.settle()?)?, graph))
            });
        let (first, graph) = calibrated.map_err(|error| match error {
            Error::TooLittleMemory { needed, .. } => {
                Error::TooLittleMemory { needed: needed + outside, allowed }
            }
            other => other,
        })?;
        let least_host_bytes = match device {
            Device::Cpu => needed.max(
                outside + first.session.held_bytes()? + first.batcher.stats().longest_input_bytes,
            ),
            Device::Cuda(_) => needed,
        };
        let lanes = Lanes { first, others: Vec::new() };
        Ok(Self { tokens, graph, lanes, least_host_bytes, threads: limits.threads })
    }

    /// On a CPU, loads the model again in as many lanes as fit and as chunks of so many `texts` keep
    /// busy, up to one a thread. That makes a single text slower.
    pub fn spread(self, bundle: &Bundle, spec: &TextSpec, texts: usize) -> Result<Self> {
        let Lane { session, batcher } = &self.lanes.first;
        let whole = session.limits();
        let EncoderStats { batch_limit_bytes, longest_input_bytes, .. } = batcher.stats();
        let each = SESSION_BYTES + session.held_bytes()? + batch_limit_bytes + longest_input_bytes;
        let fitting = ((whole.host_bytes / each) as usize)
            .min(texts / TEXTS_PER_LANE)
            .clamp(1, whole.threads.max(1));
        let threads = whole.threads.div_ceil(fitting).max(1);
        let count = whole.threads.div_ceil(threads);
        if count < 2 || whole.device != Device::Cpu || !self.lanes.others.is_empty() {
            return Ok(self);
        }
        drop(self.lanes);
        let host_bytes = whole.host_bytes / count as u64 - SESSION_BYTES;
        let (path, weights) =
            (bundle.folder().join(&spec.graph), bundle.bytes_of(spec.weight_files())?);
        let open = |at: usize| {
            let threads = threads.min(whole.threads - at * threads);
            let limits = Limits { host_bytes, threads, ..whole };
            Lane::calibrate(&self.graph, CappedSession::open(&path, weights, limits)?)
        };
        let lanes = Lanes { first: open(0)?, others: (1..count).map(open).collect::<Result<_>>()? };
        Ok(Self { lanes, ..self })
    }

    /// The least `host_bytes` with which this model loads, now that it has been measured.
    pub fn least_host_bytes(&self) -> u64 {
        self.least_host_bytes
    }

    pub fn dim(&self) -> usize {
        self.graph.dim()
    }

    pub fn stats(&self) -> EncoderStats {
        self.lanes.stats()
    }

    /// What this process holds on the card, by NVML; `None` on CPU.
    pub fn gpu_bytes(&self) -> Result<Option<u64>> {
        self.lanes.first.session.gpu_bytes()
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
        progress: impl FnMut(usize) -> bool,
    ) -> Result<Vec<Result<Vec<f32>>>> {
        let (mut inputs, mut vectors) = (Vec::new(), Vec::new());
        let texts = Vec::from_iter(texts.iter().map(AsRef::as_ref));
        for (input, ids) in self.tokens.inputs(&texts, role, self.threads).into_iter().enumerate() {
            let queued = ids.map(|ids| inputs.push((input, ids)));
            vectors.push(
                queued.map(|()| Vec::new()).map_err(|detail| Error::Rejected { input, detail }),
            );
        }
        self.lanes.run(&self.graph, inputs, &mut vectors, progress)?;
        Ok(vectors)
    }
}

fn bytes_outside_arena(bundle: &Bundle, spec: &TextSpec, device: Device) -> Result<u64> {
    let tokenizer = bundle.bytes_of([&spec.tokenizer].into_iter())?;
    Ok(bytes_outside_arenas(device, tokenizer, bundle.bytes_of(spec.weight_files())?))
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
        let limits = Limits { device: Device::Cpu, host_bytes, gpu_bytes: None, threads: 2 };
        let mut encoder = TextEncoder::load(&bundle, spec, limits).unwrap();
        let texts: Vec<_> = (0..16).map(|n| format!("chapter {n} ").repeat(150)).collect();

        let planned = encoder.encode(&texts, Role::Item, |_| true).unwrap();
        assert_eq!(encoder.stats().split_batches, 0, "calibration should have kept batches inside");
        encoder.lanes.first.batcher.lift_limit();
        let split = encoder.encode(&texts, Role::Item, |_| true).unwrap();

        assert!(encoder.stats().split_batches > 0, "the cap did not bind");
        assert!(planned.iter().zip(&split).all(|(a, b)| (a - b).abs() < 1e-4));
    }

    #[test]
    fn lanes_share_the_cap_give_the_same_vectors_and_all_stop_when_canceled() {
        let (source, overrides) = (ModelSource::default(), TextOverrides::default());
        let (bundle, _) =
            Bundle::fetch(&source, &[Precision::Fp32], &overrides, Arc::new(|_, _| ())).unwrap();
        let spec = bundle.text().unwrap();
        let least = TextEncoder::minimum_host_bytes(&bundle, spec, Device::Cpu).unwrap();
        let load = |host_bytes| {
            let limits = Limits { device: Device::Cpu, host_bytes, gpu_bytes: None, threads: 3 };
            TextEncoder::load(&bundle, spec, limits).unwrap()
        };
        let texts = Vec::from_iter((0..150).map(|n| format!("part {n} ").repeat(n % 9 + 1)));
        let mut single = load(least).spread(&bundle, spec, 1024).unwrap();
        assert_eq!(single.stats().lanes, 1);
        let expected = single.encode(&texts, Role::Item, |_| true).unwrap();

        let roomy = load(least * 4).spread(&bundle, spec, 2 * TEXTS_PER_LANE - 1).unwrap();
        assert_eq!(roomy.stats().lanes, 1);
        let cap = roomy.stats().arena_cap_bytes;
        let mut spread = roomy.spread(&bundle, spec, 1024).unwrap();
        let found = spread.encode(&texts, Role::Item, |_| true).unwrap();
        assert_eq!(spread.stats().lanes, 3);
        assert!(spread.stats().arena_cap_bytes * 3 < cap);
        assert!(spread.lanes.others.iter().any(|lane| lane.batcher.stats().batches > 0));
        assert_eq!(found.len(), expected.len());
        assert!(expected.iter().zip(&found).all(|(a, b)| (a - b).abs() < 1e-4));

        let (before, many) = (spread.stats().batches, vec!["word ".repeat(250); 200]);
        assert!(matches!(spread.encode(&many, Role::Item, |_| false), Err(Error::Canceled)));
        assert!(spread.stats().batches - before < 100);
    }
}
