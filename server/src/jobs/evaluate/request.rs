//! What an evaluation is asked to do, and its one stage.

use serde::{Deserialize, Serialize};

use crate::behavior::EventChoice;
use crate::build::{PlannedStage, Stage};
use crate::evaluate::Protocol;

pub const EVALUATE_STAGES: [PlannedStage; 1] = [PlannedStage::new(Stage::Evaluate, 1.0)];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvaluateRequest {
    /// The id of the generation, and how to measure it.
    pub evaluation: (i64, Protocol),
    #[serde(default)]
    pub events: EventChoice,
}
