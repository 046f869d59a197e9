//! Runs any graph on any number of inputs within its arena: in batches that are sized by measured
//! bytes, and on a GPU only while the CPU confirms its results.

mod batched;
mod check;
mod cost;
mod plan;
mod pooled_session;
mod queue;
mod runner;
mod stats;

pub use self::batched::{Batched, Output};
pub use self::check::Checks;
pub use self::plan::Batching;
pub use self::pooled_session::PooledSession;
pub use self::queue::BatchQueue;
pub use self::runner::Runner;
pub use self::stats::EncoderStats;
