//! A bundle's graphs, loaded in a job's share.

use anyhow::Result;
use nextup_model::{
    Bundle, Device, EncoderStats, Error, Limits, Model, Replayed, Role, Stored, TextEncoder, Towers,
};

use super::needs;
use crate::budget::{Budget, ModelNeeds, process};
use crate::generation::ModelInput;

/// An item's vector, or why the model has none for it.
pub type Encoded = Result<Vec<f32>, String>;

pub struct Loaded<'a> {
    bundle: &'a Bundle,
    stored: &'a Stored,
    encoder: Option<TextEncoder>,
    towers: Option<Towers>,
    /// The width of the items' vectors, without a bias. 0 if the bundle is only a ranker.
    pub dim: usize,
    /// As measured.
    pub needs: ModelNeeds,
}

impl<'a> Loaded<'a> {
    /// Also makes sure that serving's share will hold the model.
    pub fn new(
        bundle: &'a Bundle,
        stored: &'a Stored,
        device: Device,
        budget: &Budget,
    ) -> Result<Self> {
        let known = needs(bundle, device)?;
        budget.require(known)?;
        let limits = limits_for_job(device, budget);
        let mut loaded = Self { bundle, stored, encoder: None, towers: None, dim: 0, needs: known };
        process::trim_heap();
        match loaded.load(limits) {
            Err(Error::TooLittleMemory { needed, .. }) => {
                return Err(budget.too_small(known.measured(needed)).into());
            }
            outcome => outcome?,
        }
        budget.require(loaded.needs)?;
        stored.check_width(bundle, loaded.dim)?;
        Ok(loaded)
    }

    fn load(&mut self, limits: Limits) -> Result<(), Error> {
        let bundle = self.bundle;
        let dim =
            self.stored.item_shape().map(|(_, dim)| dim).or(bundle.item().is_none().then_some(0));
        self.dim = dim.unwrap_or(0);
        if let Some(spec) = bundle.text() {
            let encoder = self.encoder.insert(TextEncoder::load(bundle, spec, limits)?);
            (self.dim, self.needs) =
                (encoder.dim(), self.needs.measured(encoder.least_host_bytes()));
        } else if bundle.needs_runtime() {
            let towers = self.towers.insert(Towers::load(bundle, dim, limits)?);
            self.dim = towers.dim();
            self.needs = ModelNeeds {
                serving_bytes: towers.least_host_bytes(bundle, false)?,
                job_bytes: towers.least_host_bytes(bundle, dim.is_none())?,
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
                Ok(Some(ModelNeeds { job_bytes: needed, ..self.needs }))
            }
            outcome => Ok(outcome.map(|()| None)?),
        }
    }

    pub fn replay_cases(&mut self) -> Result<Replayed> {
        let Self { bundle, stored, dim, .. } = *self;
        let model = Model { bundle, stored, towers: self.towers.as_ref(), dim };
        Ok(model.replay_cases(self.encoder.as_mut())?)
    }

    /// The most heap that `input` takes while its chunk is encoded.
    pub fn chunk_bytes(&self, input: &ModelInput) -> u64 {
        let by_graph = (input.text.len() + input.names.len() + self.dim * 4 + 128) as u64;
        self.encoder.as_ref().map_or(by_graph, |encoder| encoder.chunk_bytes(&input.text))
    }

    pub fn encode(&mut self, texts: &[&str], progress: impl FnMut(usize)) -> Result<Vec<Encoded>> {
        let Self { bundle, stored, dim, .. } = *self;
        if let Some(spec) = bundle.text() {
            self.encoder = self
                .encoder
                .take()
                .map(|encoder| encoder.spread(bundle, spec, texts.len()))
                .transpose()?;
        }
        match &mut self.encoder {
            Some(encoder) => encode_texts(encoder, texts, progress),
            None => encode_by_graph(
                Model { bundle, stored, towers: self.towers.as_ref(), dim },
                texts,
                progress,
            ),
        }
    }

    /// For each graph that is loaded, by the name of its part.
    pub fn stats(&self) -> Vec<(&'static str, EncoderStats)> {
        let of_towers = self.towers.iter().flat_map(Towers::stats);
        self.encoder.iter().map(|encoder| ("item", encoder.stats())).chain(of_towers).collect()
    }

    pub fn gpu_bytes(&self) -> Result<Option<u64>> {
        Ok(match (&self.encoder, &self.towers) {
            (Some(encoder), _) => encoder.gpu_bytes()?,
            (_, Some(towers)) => towers.gpu_bytes()?,
            _ => None,
        })
    }
}

pub fn limits_for_job(device: Device, budget: &Budget) -> Limits {
    let share = budget.split().job;
    Limits {
        device,
        host_bytes: share.model_bytes,
        gpu_bytes: budget.gpu_bytes,
        threads: share.threads,
    }
}

/// What user towers and rankers get, in a server and in a job that evaluates them.
pub fn limits_for_scoring(device: Device, budget: &Budget) -> Limits {
    Limits {
        device,
        host_bytes: budget.split().serving.model_bytes,
        gpu_bytes: budget.with_half_the_gpu().gpu_bytes,
        // The other cores stay free for searches.
        threads: (budget.cores / 2).clamp(1, 4),
    }
}

/// One text that the model fails on does not take the others with it.
pub fn encode_texts(
    encoder: &mut TextEncoder,
    texts: &[&str],
    mut progress: impl FnMut(usize),
) -> Result<Vec<Encoded>> {
    let outcomes = encoder.encode_each(texts, Role::Item, |done| {
        progress(done);
        true
    });
    Ok(with_reasons(outcomes?))
}

/// `texts` are those of [`ModelInput`]s.
pub fn encode_by_graph(
    model: Model,
    texts: &[&str],
    progress: impl FnMut(usize),
) -> Result<Vec<Encoded>> {
    let items = texts.iter().map(|json| serde_json::from_str(json).unwrap_or_default());
    Ok(with_reasons(model.encode_items(items, progress)?))
}

fn with_reasons(outcomes: Vec<Result<Vec<f32>, Error>>) -> Vec<Encoded> {
    outcomes.into_iter().map(|outcome| outcome.map_err(|error| error.to_string())).collect()
}
