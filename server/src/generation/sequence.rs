//! The sequence model that `nextup train` has given a generation.

use std::path::Path;

use anyhow::Result;
use nextup_index::mapped::Mapped;
use nextup_model::sequence::NativeTower;
use nextup_model::{Bundle, BundleTables, LinearMap, Model, Towers};
use serde::{Deserialize, Serialize};

use super::layout::{MODEL, NAMES, SPACES};
use super::names::BundleNames;
use super::spaces::SpaceName;

/// The map from the generation's own vectors, if the model was trained on others.
pub const ADAPTER: &str = "adapter.f32";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SequenceSettings {
    pub fingerprint: String,
    /// The time of the latest event that it has learnt from, in Unix milliseconds.
    pub trained_until: Option<i64>,
    pub held_back: HeldBack,
    /// Whether it improved the blend when it was trained.
    pub is_blended: bool,
    pub has_adapter: bool,
    /// The fingerprint of the refitted model, if there is one. The other fields are of the held-back one.
    #[serde(default)]
    pub refitted: Option<String>,
}

/// Which of two trainings. Each has its own bundle, adapter and index.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// It has not read the events that rankers are tuned on and that evaluations ask for.
    HeldBack,
    /// It has read those too, and is only for serving.
    Refitted,
}

/// Which of the users' latest likes no training has read, so that rankers can learn from them.
/// Wherever a history grows, its last so many likes are new or were its last before. So this holds
/// for later jobs too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldBack {
    /// How many of each user. It is 0 once other weights have changed which events are likes.
    pub most_each: usize,
    /// Only users who are more recent than this have any. `None` stands for all users.
    pub least_recent: Option<Recency>,
}

/// The time of a user's latest like, and for equal times a few bits of the user's hash.
pub type Recency = (i64, u16);

pub struct SequenceModel {
    pub bundle: Bundle,
    pub stored: BundleTables,
    pub dim: usize,
    pub tower: NativeTower,
    adapter: Option<Mapped<f32>>,
}

impl SequenceSettings {
    /// The one that a generation opens.
    pub fn fit(&self) -> Fit {
        if self.refitted.is_some() { Fit::Refitted } else { Fit::HeldBack }
    }

    pub fn without_refit(self) -> Self {
        Self { refitted: None, ..self }
    }
}

impl Fit {
    /// As [`SpaceName::part`].
    pub fn part(self, name: &str) -> String {
        match self {
            Self::HeldBack => SpaceName::Sequence.part(name),
            Self::Refitted => format!("{SPACES}/refitted/{name}").trim_end_matches('/').to_owned(),
        }
    }
}

impl SequenceModel {
    /// `folder` is the generation's.
    pub fn open(folder: &Path, settings: &SequenceSettings) -> Result<Self> {
        let path = |name| folder.join(settings.fit().part(name));
        let bundle = Bundle::open(&path(MODEL))?;
        let stored = BundleNames::open(&path(NAMES))?.tables(&bundle)?;
        let adapter = settings.has_adapter.then(|| Mapped::open_any_length(&path(ADAPTER)));
        let dim = stored.item_shape().map_or(0, |(_, dim)| dim);
        Ok(Self {
            tower: NativeTower::open(&bundle)?,
            bundle,
            stored,
            dim,
            adapter: adapter.transpose()?,
        })
    }

    pub fn model<'a>(&'a self, towers: Option<&'a Towers>) -> Model<'a> {
        Model { bundle: &self.bundle, stored: &self.stored, towers, dim: self.dim }
    }

    /// The vector of an item that is new since training, from the one that it has in the generation.
    pub fn vector_of_content(&self, content: &[f32]) -> Option<Vec<f32>> {
        match &self.adapter {
            Some(weights) => LinearMap { weights }.apply(content, self.dim),
            None => self.stored.item_from_content(content),
        }
    }
}
