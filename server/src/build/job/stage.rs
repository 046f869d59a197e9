//! The names under which jobs report their stages.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A re-index goes from `prepare` to `clean`. An evaluation has only `evaluate`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Prepare,
    Snapshot,
    Encode,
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
    Evaluate,
}

/// One stage in the plan of a kind of job, from which its progress follows.
#[derive(Clone, Copy)]
pub struct PlannedStage {
    pub stage: Stage,
    /// Its part of the whole job's progress.
    pub weight: f64,
}

impl PlannedStage {
    pub const fn new(stage: Stage, weight: f64) -> Self {
        Self { stage, weight }
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
