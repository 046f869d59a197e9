//! A request of any kind of job, and what the queue needs to know about it.

use anyhow::Result;
use serde::Serialize;

use super::evaluate::{EVALUATE_STAGES, EvaluateRequest};
use super::job::JobKind;
use super::reindex::ReindexRequest;
use crate::build::{PlannedStage, REINDEX_STAGES, TRAINING_STAGES};

/// Its JSON does not name the kind, which the jobs table has a column for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum JobRequest {
    Reindex(Box<ReindexRequest>),
    Evaluate(EvaluateRequest),
}

impl JobRequest {
    pub(super) fn from_json(kind: JobKind, json: &str) -> Result<Self> {
        Ok(match kind {
            JobKind::Reindex | JobKind::Train => Self::Reindex(serde_json::from_str(json)?),
            JobKind::Evaluate => Self::Evaluate(serde_json::from_str(json)?),
        })
    }

    pub(super) fn kind(&self) -> JobKind {
        match self {
            Self::Reindex(request) if request.train => JobKind::Train,
            Self::Reindex(_) => JobKind::Reindex,
            Self::Evaluate(_) => JobKind::Evaluate,
        }
    }

    pub(super) fn stages(&self) -> &'static [PlannedStage] {
        match self.kind() {
            JobKind::Reindex => &REINDEX_STAGES,
            JobKind::Train => &TRAINING_STAGES,
            JobKind::Evaluate => &EVALUATE_STAGES,
        }
    }

    /// The label of the generation that it is to build.
    pub(super) fn label(&self) -> Option<&str> {
        let Self::Reindex(request) = self else { return None };
        request.label.as_deref()
    }

    pub(super) fn is_automatic(&self) -> bool {
        matches!(self, Self::Reindex(request) if request.automatic)
    }
}

impl From<&ReindexRequest> for JobRequest {
    fn from(request: &ReindexRequest) -> Self {
        Self::Reindex(Box::new(request.clone()))
    }
}

impl From<&EvaluateRequest> for JobRequest {
    fn from(request: &EvaluateRequest) -> Self {
        Self::Evaluate(request.clone())
    }
}
