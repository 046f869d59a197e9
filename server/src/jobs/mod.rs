//! Jobs that re-index or evaluate: their queue, the worker that runs them, and what starts both.

mod backup;
mod helper;
mod lease;
#[cfg(debug_assertions)]
mod pause;
mod queue;
mod repair;
mod schedule;
mod supervisor;
mod worker;
mod worker_priority;

pub use backup::{Backup, back_up};
use jiff::Timestamp;
use nextup_model::DeviceRequest;
pub use queue::Queue;
pub use repair::Repair;
pub use schedule::Schedule;
use serde::{Deserialize, Serialize};
pub use supervisor::{Supervisor, WorkerSettings};
use utoipa::ToSchema;
pub use worker::work;

use crate::behavior::EventChoice;
use crate::build::Report;
use crate::error::ApiError;
use crate::evaluate::Protocol;
use crate::inference::ModelChoice;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRequest {
    pub choice: ModelChoice,
    pub events: EventChoice,
    /// The job then builds nothing, and evaluates this generation.
    pub evaluation: Option<(i64, Protocol)>,
    /// By default the worker's own.
    pub device: Option<DeviceRequest>,
    pub label: Option<String>,
    pub activate: bool,
    pub force: bool,
    pub full: bool,
    /// Nobody asked for it: the server queued it by itself.
    pub automatic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Queued,
    Running,
    Succeeded,
    Failed,
    Canceled,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    Reindex,
    Evaluate,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Job {
    pub id: i64,
    pub kind: JobKind,
    pub status: Status,
    pub progress: f64,
    pub generation: Option<i64>,
    /// Whether the job made its generation the active one.
    pub activated: bool,
    pub error: Option<ApiError>,
    pub label: Option<String>,
    pub automatic: bool,
    pub crashes: i64,
    #[serde(flatten)]
    pub report: Report,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Status {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
