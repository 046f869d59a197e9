//! What a re-index is asked to do.

use nextup_model::DeviceRequest;
use serde::{Deserialize, Serialize};

use crate::behavior::EventChoice;
use crate::inference::ModelChoice;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReindexRequest {
    pub choice: ModelChoice,
    pub events: EventChoice,
    /// By default the worker's own.
    pub device: Option<DeviceRequest>,
    pub label: Option<String>,
    pub activate: bool,
    pub force: bool,
    pub full: bool,
    /// Nobody asked for it: the server queued it by itself.
    pub automatic: bool,
    /// It was queued for the sake of new events.
    pub refresh: bool,
    /// It also trains a sequence model, and is activated only if that brings a gain.
    pub train: bool,
    pub sequence: SequenceChoice,
}

/// Whose sequence model a re-index keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SequenceChoice {
    #[default]
    Active,
    /// A repair keeps that of the damaged generation, whichever is active meanwhile.
    Of(i64),
    Dropped,
}

impl SequenceChoice {
    pub fn dropped_if(is_dropped: bool) -> Self {
        if is_dropped { Self::Dropped } else { Self::Active }
    }
}
