//! The blocking work of jobs. `job/` is for every kind of job, and the rest is a re-index.
//!
//! Each stage of a re-index reads what the earlier ones left in the generation's folder and in the
//! [`Checkpoint`], and can start again after a crash.

mod behavior;
mod check;
mod checkpoint;
pub mod clean;
mod distribute;
mod encode;
mod exchange;
mod gpu_fault;
mod graph;
mod inherit;
mod job;
mod key_rows;
mod pictures;
mod prepare;
mod sequence;
mod share;
mod snapshot;
mod space;
mod stages;
mod state;
mod train;
mod whiten;
mod words;

pub use check::quality_verdict;
pub use checkpoint::{Checkpoint, REINDEX_STAGES, ReindexStage, TRAINING_STAGES};
pub use distribute::help;
pub use exchange::{ChunkQueue, Exchange};
pub use job::{JobContext, PictureReport, PlannedStage, Progress, Report, Stage};
pub use state::Build;
