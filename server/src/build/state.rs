//! A re-index in progress: its settings, and the files that it has written so far.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use nextup_index::Metric;
use nextup_model::{Bundle, ScoreKind};

use super::checkpoint::Checkpoint;
use super::exchange::Exchange;
use super::job::JobContext;
use crate::behavior::EventChoice;
use crate::generation::{self, Generation, Items, Manifest, Summary};
use crate::inference::{self, ModelChoice, VectorCache};
use crate::serving::Overlay;

/// For tuning, which comes before the check has picked a beam.
const PROVISIONAL_EF: usize = 256;

pub struct Build {
    /// Its folder becomes the generation.
    pub job: JobContext,
    pub choice: ModelChoice,
    pub event_choice: EventChoice,
    pub force: bool,
    /// Whether to inherit no graph, whitening or ranker.
    pub full: bool,
    /// It is run for the sake of new events, so the ranker is trained again.
    pub is_refresh: bool,
    /// Whether it trains a sequence model.
    pub trains: bool,
    /// The folder of the generation whose sequence model it keeps, or starts training from.
    pub sequence_from: Option<PathBuf>,
    pub cache: VectorCache,
    /// With it, other workers can help to encode.
    pub exchange: Option<Exchange>,
    pub has_other_workers: bool,
}

impl Build {
    pub(super) fn bundle(&self) -> Result<Bundle> {
        Ok(Bundle::open(&self.job.folder.join(generation::MODEL))?)
    }

    pub(super) fn active_manifest(&self) -> Result<Option<Manifest>> {
        self.job.active.as_deref().map_or(Ok(None), Manifest::read_if_intact)
    }

    /// As far as the checkpoint tells. The check fills in what it measures.
    pub(super) fn manifest_of(&self, checkpoint: &Checkpoint) -> Result<Manifest> {
        let (settings, bundle) = (checkpoint.settings()?.clone(), self.bundle()?);
        let summary = Summary {
            model: settings.model.clone(),
            model_fingerprint: settings.fingerprint.clone(),
            precision: inference::precision_of(&bundle),
            device: checkpoint.device.clone(),
            items: checkpoint.rows,
            items_without_vector: self.job.progress.report().items_without_vector,
            dim: checkpoint.dim,
            metric: metric(&bundle),
            ef: PROVISIONAL_EF,
            recall: 0.0,
            margin: None,
            sifts: false,
            disk_bytes: checkpoint.checksums.bytes_of(""),
            whitened: checkpoint.whitened_at.is_some(),
            spaces: checkpoint.spaces.clone(),
            events: checkpoint.events,
            event_weights: settings.events.weights.clone(),
            popular_half_life_seconds: checkpoint.half_life_seconds,
            tuning: checkpoint.tuning,
            comparison: None,
        };
        Ok(Manifest {
            format: generation::FORMAT,
            revision: checkpoint.revision,
            settings,
            summary,
            blend: checkpoint.blend.clone().context("the job's checkpoint has no blend")?,
            sequence: checkpoint.sequence.clone(),
            whitened_at: checkpoint.whitened_at,
            tuned_at: checkpoint.tuned_at,
            popular_at: checkpoint.popular_at,
            unknown_items: checkpoint.unknown_items.clone(),
            event_offset: checkpoint.event_offset,
            checksums: checkpoint.checksums.clone(),
        })
    }

    /// The generation being built, as a server would read it.
    pub(super) fn overlay_with(&self, manifest: Manifest) -> Result<Overlay> {
        Overlay::new(Arc::new(Generation::with(manifest, 0, &self.job.folder)?), &self.job.folder)
    }

    pub(super) fn items(&self) -> Result<Items> {
        Items::open(&self.job.folder.join(generation::ITEMS))
    }

    pub(super) fn index_folder(&self) -> PathBuf {
        self.job.folder.join(generation::INDEX)
    }
}

pub fn metric(bundle: &Bundle) -> Metric {
    match bundle.vector_space().score {
        ScoreKind::Cosine => Metric::Cosine,
        ScoreKind::Dot => Metric::Dot,
    }
}
