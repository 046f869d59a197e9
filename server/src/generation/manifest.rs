//! `generation.json`: what a generation was built from, and what was measured about it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nextup_index::{Beam, BeamTuning, Metric};
use nextup_model::{ModelSource, Precision};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::layout::MANIFEST;
use super::{
    Blend, BuildSettings, Checksums, Comparison, FitPoint, PrecisionSetting, SequenceSettings,
    SpaceName, SpaceSummary, Tuning,
};
use crate::behavior::{HalfLife, Trend, USUAL_HALF_LIFE};
use crate::catalog::EventWeights;
use crate::store::files::{self, AtPath};

pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub revision: i64,
    #[serde(rename = "recipe")]
    pub settings: BuildSettings,
    pub summary: Summary,
    pub blend: Blend,
    #[serde(default)]
    pub sequence: Option<SequenceSettings>,
    /// `None` if the vectors are not whitened.
    pub whitened_at: Option<FitPoint>,
    /// `None` if the blend has the default weights.
    pub tuned_at: Option<FitPoint>,
    /// The time from which the ages of its events count, if they have times.
    #[serde(default)]
    pub popular_at: Option<i64>,
    /// The most popular ids that it has events for and no item, with their decayed counts.
    #[serde(default)]
    pub unknown_items: Vec<(String, f64)>,
    /// How far the event log had come when its events were read.
    #[serde(default, rename = "activity")]
    pub event_offset: i64,
    pub checksums: Checksums,
}

/// What lists of generations show.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    #[schema(value_type = String)]
    pub model: ModelSource,
    /// A hash of the model's files and settings.
    #[serde(default)]
    pub model_fingerprint: String,
    #[schema(value_type = Option<String>)]
    pub precision: Option<Precision>,
    /// Where the items were encoded.
    pub device: String,
    pub items: u32,
    pub items_without_vector: u32,
    pub dim: usize,
    #[schema(value_type = String)]
    pub metric: Metric,
    /// The beam that searches use, and the recall@10 that the check stage measured with it.
    pub ef: usize,
    pub recall: f64,
    /// With it, a search ends once nothing is left that scores within this of its results.
    #[serde(default)]
    pub margin: Option<f32>,
    /// Whether the blend may scan under a filter by one bit for each number.
    #[serde(default)]
    pub sifts: bool,
    pub disk_bytes: u64,
    pub whitened: bool,
    /// Its vector spaces beside the model's own.
    #[serde(default)]
    pub spaces: BTreeMap<SpaceName, SpaceSummary>,
    /// Those that were stored when it was built.
    pub events: u64,
    #[serde(default)]
    #[schema(value_type = std::collections::BTreeMap<String, f64>)]
    pub event_weights: EventWeights,
    pub popular_half_life_seconds: Option<f64>,
    pub tuning: Tuning,
    /// With the generation that was active, if that has other settings.
    pub comparison: Option<Comparison>,
}

/// Unlike damage, this is no reason to replace a generation.
#[derive(Debug, thiserror::Error)]
#[error("{} has format {format}, which needs a newer Nextup; this one reads up to {FORMAT}", path.display())]
pub struct NewerFormat {
    path: PathBuf,
    format: u32,
}

impl Summary {
    pub fn beam(&self) -> Beam {
        Beam { ef: self.ef, margin: self.margin, sifts: self.sifts }
    }

    pub fn set_beam(&mut self, BeamTuning { beam, recall }: BeamTuning) {
        (self.ef, self.margin, self.sifts, self.recall) =
            (beam.ef, beam.margin, beam.sifts, recall);
    }

    /// Format 1 has no fingerprint here, and its models are told apart by their sources alone.
    pub fn has_other_model_than(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|summary| &summary.model_fingerprint);
        let is_trained = |summary: &Self| summary.spaces.contains_key(&SpaceName::Sequence);
        self.model != other.model
            || is_trained(self) != is_trained(other)
            || own != others && !own.is_empty() && !others.is_empty()
    }
}

impl Manifest {
    pub fn without_refit(self) -> Self {
        Self { sequence: self.sequence.map(SequenceSettings::without_refit), ..self }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let path = folder.join(MANIFEST);
        let json = fs_err::read(&path)?;
        let Version { format } = serde_json::from_slice(&json).at(&path)?;
        ensure!(format <= FORMAT, NewerFormat { path, format });
        serde_json::from_slice(&json).at(&path)
    }

    /// `None` if the file is missing or makes no sense. An error means that it may well be intact,
    /// and only cannot be read just now.
    pub fn read_if_intact(folder: &Path) -> Result<Option<Self>> {
        let is_unreadable = |error: &anyhow::Error| {
            error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() != ErrorKind::NotFound)
        };
        match Self::read(folder) {
            Err(error) if is_unreadable(&error) => Err(error),
            outcome => Ok(outcome.ok()),
        }
    }

    /// In format 1, int8 is what `auto` took on a CPU. Any other precision may have been asked for.
    pub fn precision_setting(&self) -> PrecisionSetting {
        let asked_for = self.summary.precision.filter(|&precision| precision != Precision::Int8);
        self.settings.precision.or(asked_for.map(PrecisionSetting::Fixed)).unwrap_or_default()
    }

    /// Whether no item had ever been written, so that its items are the ids that events name.
    pub fn has_no_catalog(&self) -> bool {
        self.revision == 0
    }

    /// What later events are added to.
    pub fn trend(&self) -> Trend {
        let seconds = match (self.popular_at, self.settings.events.half_life) {
            (Some(_), _) => self.summary.popular_half_life_seconds,
            (None, HalfLife::Tuned) => Some(USUAL_HALF_LIFE),
            (None, HalfLife::Seconds(seconds)) => Some(seconds),
            (None, HalfLife::Never) => None,
        };
        Trend::new(seconds, self.popular_at).with_unknown(&self.unknown_items)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_atomically(&folder.join(MANIFEST), &serde_json::to_vec_pretty(self)?)
    }
}
