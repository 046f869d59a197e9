//! A bundle's graphs, loaded in a job's share.

use std::sync::Arc;

use anyhow::Result;
use nextup_model::{
    Bundle, BundleTables, EncoderStats, Error, GpuQuota, Limits, Model, PromptKind, Replayed,
    TextEncoder, TextTokenizer, Tokenized, Towers,
};

use super::needs::{cuda_bytes, limits_for_job, needs};
use crate::budget::{Budget, ModelNeeds, process};
use crate::generation::ModelInput;

/// An item's vector, or why the model has none for it.
pub type Encoded = Result<Vec<f32>, String>;

pub struct JobModel<'a> {
    bundle: &'a Bundle,
    stored: &'a BundleTables,
    limits: Limits,
    encoder: Option<TextEncoder>,
    towers: Option<Towers>,
    /// The width of the items' vectors, without a bias. 0 if the bundle is only a ranker.
    pub dim: usize,
    /// As measured.
    pub needs: ModelNeeds,
}

/// Does what can be done for a chunk while the model is busy with another.
pub struct Preparer {
    tokenizer: Option<Arc<TextTokenizer>>,
    threads: usize,
    dim: usize,
}

pub struct PreparedChunk {
    count: usize,
    inputs: Inputs,
}

enum Inputs {
    Tokens(Tokenized),
    /// Items as JSON.
    Items(Vec<String>),
}

impl<'a> JobModel<'a> {
    /// Also makes sure that serving's share will hold the model.
    pub fn new(
        bundle: &'a Bundle,
        stored: &'a BundleTables,
        gpu: Option<GpuQuota>,
        budget: &Budget,
    ) -> Result<Self> {
        let known = needs(bundle, gpu.is_some())?;
        budget.require(known)?;
        let limits = limits_for_job(gpu, budget);
        let mut loaded =
            Self { bundle, stored, limits, encoder: None, towers: None, dim: 0, needs: known };
        process::trim_heap();
        match loaded.load() {
            Err(Error::TooLittleMemory { needed, .. }) => {
                return Err(budget.too_small(known.measured(needed + cuda_bytes())).into());
            }
            outcome => outcome?,
        }
        budget.require(loaded.needs)?;
        stored.check_width(bundle, loaded.dim)?;
        Ok(loaded)
    }

    fn load(&mut self) -> Result<(), Error> {
        let (bundle, limits) = (self.bundle, &self.limits);
        let cuda = if limits.gpu.is_some() { cuda_bytes() } else { 0 };
        let dim =
            self.stored.item_shape().map(|(_, dim)| dim).or(bundle.item().is_none().then_some(0));
        self.dim = dim.unwrap_or(0);
        if let Some(spec) = bundle.text() {
            let encoder = self.encoder.insert(TextEncoder::load(bundle, spec, limits)?);
            (self.dim, self.needs) =
                (encoder.dim(), self.needs.measured(encoder.least_host_bytes() + cuda));
        } else if bundle.needs_runtime() {
            let towers = self.towers.insert(Towers::load(bundle, dim, limits)?);
            self.dim = towers.dim();
            self.needs = ModelNeeds {
                serving_bytes: towers.least_host_bytes(bundle, false)?
                    + u64::from(bundle.scores_by_graph()) * cuda,
                job_bytes: towers.least_host_bytes(bundle, dim.is_none())? + cuda,
            };
        }
        Ok(())
    }

    /// Loads an item graph that stands beside stored rows. If there is no room, it gives the needs
    /// with that graph.
    pub fn load_items(&self) -> Result<Option<ModelNeeds>> {
        let towers = self.towers.as_ref().filter(|_| self.bundle.encodes_items());
        match towers.map_or(Ok(()), |towers| towers.load_items(self.bundle)) {
            Err(Error::TooLittleMemory { needed, .. }) => {
                Ok(Some(ModelNeeds { job_bytes: needed + cuda_bytes(), ..self.needs }))
            }
            outcome => Ok(outcome.map(|()| None)?),
        }
    }

    pub fn replay_cases(&mut self) -> Result<Replayed> {
        let Self { bundle, stored, dim, .. } = *self;
        let model = Model { bundle, stored, towers: self.towers.as_ref(), dim };
        Ok(model.replay_cases(self.encoder.as_mut())?)
    }

    pub fn is_on_gpu(&self) -> bool {
        self.limits.gpu.is_some()
    }

    pub fn preparer(&self) -> Preparer {
        Preparer {
            tokenizer: self.encoder.as_ref().map(TextEncoder::tokenizer),
            // A GPU encodes faster than one thread tokenizes.
            threads: if self.is_on_gpu() { self.limits.threads } else { 1 },
            dim: self.dim,
        }
    }

    /// `progress` hears how many are done.
    pub fn encode(
        &mut self,
        chunk: PreparedChunk,
        progress: impl FnMut(usize),
    ) -> Result<Vec<Encoded>> {
        let Self { bundle, stored, dim, .. } = *self;
        if chunk.count == 0 {
            return Ok(Vec::new());
        }
        self.encoder =
            self.encoder.take().map(|encoder| encoder.spread(chunk.count)).transpose()?;
        match (chunk.inputs, &mut self.encoder) {
            (Inputs::Tokens(texts), Some(encoder)) => encode_texts(encoder, texts, progress),
            (Inputs::Tokens(_), None) => anyhow::bail!("the text encoder is not loaded"),
            (Inputs::Items(items), _) => {
                let model = Model { bundle, stored, towers: self.towers.as_ref(), dim };
                encode_by_graph(model, &items, progress)
            }
        }
    }

    /// For each graph that is loaded, by the name of its part.
    pub fn stats(&self) -> Vec<(&'static str, EncoderStats)> {
        let of_towers = self.towers.iter().flat_map(Towers::stats);
        self.encoder.iter().map(|encoder| ("item", encoder.stats())).chain(of_towers).collect()
    }
}

impl Preparer {
    /// The most heap that `input` takes on its way through a chunk: itself, its ids and its vector.
    pub fn chunk_bytes(&self, ModelInput { text, names, .. }: &ModelInput) -> u64 {
        let ids = self.tokenizer.as_ref().map_or(0, |tokenizer| tokenizer.most_ids(text));
        (text.len() + names.len() + (ids + self.dim) * 4 + 192) as u64
    }

    /// `texts` are those of [`ModelInput`]s.
    pub fn prepare(&self, texts: Vec<String>) -> PreparedChunk {
        let count = texts.len();
        let inputs = match &self.tokenizer {
            Some(tokenizer) => {
                Inputs::Tokens(tokenizer.tokenize(&texts, PromptKind::Item, self.threads))
            }
            None => Inputs::Items(texts),
        };
        PreparedChunk { count, inputs }
    }
}

/// One text that the model fails on does not take the others with it.
pub fn encode_texts(
    encoder: &mut TextEncoder,
    texts: Tokenized,
    mut progress: impl FnMut(usize),
) -> Result<Vec<Encoded>> {
    let outcomes = encoder.encode_each(texts, |done| {
        progress(done);
        true
    });
    Ok(with_reasons(outcomes?))
}

/// `texts` are those of [`ModelInput`]s.
pub fn encode_by_graph(
    model: Model,
    texts: &[String],
    progress: impl FnMut(usize),
) -> Result<Vec<Encoded>> {
    let items = texts.iter().map(|json| serde_json::from_str(json).unwrap_or_default());
    Ok(with_reasons(model.encode_items(items, progress)?))
}

fn with_reasons(outcomes: Vec<Result<Vec<f32>, Error>>) -> Vec<Encoded> {
    outcomes.into_iter().map(|outcome| outcome.map_err(|error| error.to_string())).collect()
}
