//! The stages of a re-index, and what it has stored of those that are finished.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use nextup_model::sequence::Pass;
use serde::{Deserialize, Serialize};

use super::job::{PlannedStage, Stage};
use crate::generation::{
    Blend, BuildSettings, Checksums, FitPoint, HeldBack, Manifest, SequenceSettings, SpaceName,
    SpaceSummary, Tuning,
};

/// In the order in which they run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReindexStage {
    #[default]
    Prepare,
    Snapshot,
    Encode,
    /// Only with an image field.
    Pictures,
    Graph,
    Behavior,
    Train,
    Sequence,
    Tune,
    Refit,
    Check,
    Publish,
    Clean,
}

/// One for each [`ReindexStage`], in the same order.
pub const REINDEX_STAGES: [PlannedStage; ReindexStage::Clean as usize + 1] = [
    PlannedStage::new(Stage::Prepare, 0.02),
    PlannedStage::new(Stage::Snapshot, 0.03),
    PlannedStage::new(Stage::Encode, 0.35),
    PlannedStage::new(Stage::Pictures, 0.15),
    PlannedStage::new(Stage::Graph, 0.28),
    PlannedStage::new(Stage::Behavior, 0.04),
    PlannedStage::new(Stage::Train, 0.0),
    PlannedStage::new(Stage::Sequence, 0.0),
    PlannedStage::new(Stage::Tune, 0.06),
    PlannedStage::new(Stage::Refit, 0.0),
    PlannedStage::new(Stage::Check, 0.05),
    PlannedStage::new(Stage::Publish, 0.01),
    PlannedStage::new(Stage::Clean, 0.01),
];

/// Training is a re-index with more stages, which take most of the time.
pub const TRAINING_STAGES: [PlannedStage; REINDEX_STAGES.len()] = {
    let mut stages = REINDEX_STAGES;
    stages[ReindexStage::Encode as usize].weight = 0.04;
    stages[ReindexStage::Pictures as usize].weight = 0.01;
    stages[ReindexStage::Graph as usize].weight = 0.02;
    stages[ReindexStage::Train as usize].weight = 0.38;
    stages[ReindexStage::Sequence as usize].weight = 0.04;
    stages[ReindexStage::Refit as usize].weight = 0.24;
    stages
};

impl From<ReindexStage> for Stage {
    fn from(stage: ReindexStage) -> Self {
        REINDEX_STAGES[stage as usize].stage
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The first stage that is not finished.
    pub stage: ReindexStage,
    /// The id of the data dir that has the files.
    pub made_in: String,
    /// The files that the object store has too.
    pub files: Option<Checksums>,
    #[serde(rename = "recipe")]
    pub(super) settings: Option<BuildSettings>,
    /// Whether the model is the one being served, so that an item it fails on is the item's fault.
    pub(super) proven_model: bool,
    pub(super) device: String,
    pub(super) revision: i64,
    /// Cached vectors after this number may belong to items that the snapshot lacks.
    #[serde(rename = "output_at_snapshot")]
    pub cached_at_snapshot: i64,
    pub(super) rows: u32,
    pub(super) dim: usize,
    pub(super) whitened_at: Option<FitPoint>,
    /// It has the active generation's index, through links that must not be written to.
    pub(super) has_linked_index: bool,
    pub(super) spaces: BTreeMap<SpaceName, SpaceSummary>,
    pub(super) events: u64,
    pub(super) half_life_seconds: Option<f64>,
    pub(super) popular_at: Option<i64>,
    pub(super) unknown_items: Vec<(String, f64)>,
    #[serde(rename = "activity")]
    pub(super) event_offset: i64,
    pub(super) training: Option<TrainingPlan>,
    /// The fingerprint of the model that the training starts from.
    pub(super) starts_from: Option<String>,
    /// Those of the held-back model, which the refit follows.
    pub(super) passes: Vec<Pass>,
    pub(super) sequence: Option<SequenceSettings>,
    /// There were too few events to train on, so the job ends without a generation.
    pub is_abandoned: bool,
    pub(super) blend: Option<Blend>,
    pub(super) tuned_at: Option<FitPoint>,
    pub(super) tuning: Tuning,
    pub(super) checksums: Checksums,
}

/// What a training job settles before its first pass.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TrainingPlan {
    /// What the model that it starts from has held back.
    pub held_back: Option<HeldBack>,
    /// If the ranker is trained by replay, where that starts. The model then learns nothing later.
    pub replay_from: Option<i64>,
}

impl Checkpoint {
    /// The catalogue and the events that this job has read.
    pub(super) fn fit_point(&self) -> FitPoint {
        FitPoint { revision: self.revision, items: self.rows, events: self.events }
    }

    /// Whether the other generation has the same vectors for the same items.
    pub(super) fn has_vectors_of(&self, other: &Manifest) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.has_space_of(&other.settings))
            && self.whitened_at == other.whitened_at
    }

    pub(super) fn settings(&self) -> Result<&BuildSettings> {
        self.settings.as_ref().context("the job's checkpoint has no model")
    }
}
