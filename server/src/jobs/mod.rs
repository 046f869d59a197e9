//! Background jobs: their queue, the worker that runs them, and what starts both.
//!
//! Each kind of job has a folder with its request and its runner. `request.rs` tells the kinds
//! apart in the queue, and `worker.rs` picks the runner.

mod backup;
mod evaluate;
mod job;
mod lease;
#[cfg(pauses)]
mod pause;
mod pinning;
mod queue;
mod refresh;
mod reindex;
mod repair;
mod request;
mod running;
mod schedule;
mod settings;
mod stores;
mod supervisor;
mod threads;
mod worker;
mod worker_priority;

pub use backup::{Backup, back_up};
pub use evaluate::EvaluateRequest;
pub use job::{Job, JobKind, Status};
pub use queue::Queue;
pub use reindex::{ReindexRequest, SequenceChoice};
pub use repair::Repair;
pub use request::JobRequest;
pub use schedule::{Every, Schedule};
pub use settings::WorkerSettings;
pub use supervisor::Supervisor;
pub use worker::work;
