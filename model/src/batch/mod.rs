//! Runs any graph on any number of inputs within its arena: in batches that are sized by measured
//! bytes, and on a GPU only while the CPU confirms its results.

mod check;
mod cost;
mod plan;
mod pooled_session;
mod queue;
mod runner;

use ort::session::{RunOptions, Session};
use serde::{Deserialize, Serialize};

pub use self::check::Checks;
pub use self::plan::Batching;
pub use self::pooled_session::PooledSession;
pub use self::queue::BatchQueue;
pub use self::runner::Runner;
use crate::runtime::CappedSession;
use crate::{Error, Result};

pub trait Batched: Send + Sync {
    type Input: Sync;

    /// The length that a batch is padded to for this input's sake.
    fn length(&self, input: &Self::Input) -> usize;

    fn longest(&self) -> usize;

    /// A dummy input, for measuring: memory depends on an input's length alone.
    fn dummy_input(&self, length: usize) -> Self::Input;

    /// A bound on a batch of inputs of this length, for the memory that its arena does not count.
    fn most_inputs(&self, length: usize) -> usize;

    fn batching(&self) -> Batching;

    /// As many numbers for each input, end to end.
    fn run(
        &self,
        session: &mut Session,
        batch: &[&Self::Input],
        options: RunOptions,
    ) -> Result<Vec<f32>>;

    /// What to tell the user if the graph cannot run dummy inputs.
    fn cannot_run(&self, count: usize, length: usize, cause: &str) -> Error;
}

/// An input's numbers, or the error that is its fault.
pub type Output = Result<Vec<f32>>;
/// An input, with its index among the caller's.
type Indexed<'a, G> = (usize, &'a <G as Batched>::Input);
/// Outputs, each with its input's index.
type IndexedOutputs = Vec<(usize, Output)>;

/// The sizes that were derived for a graph from its limits, and how it has fared.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EncoderStats {
    /// The size of the session pool: sessions that run side by side, each with an arena of its own.
    #[serde(rename = "lanes")]
    pub sessions: usize,
    pub arena_cap_bytes: u64,
    pub batch_limit_bytes: u64,
    pub longest_input_bytes: u64,
    pub largest_batch: usize,
    pub batches: u64,
    pub split_batches: u64,
    pub tokens: u64,
    /// The tokens and their padding.
    pub padded_tokens: u64,
    /// The GPU's results that were computed on the CPU too.
    pub checked_inputs: u64,
    /// The largest distance between such a pair, over the length of the CPU's.
    pub largest_error: f32,
}

/// Gives the arena's idle regions back, which ONNX Runtime does only at the end of a run.
fn shrink(graph: &impl Batched, session: &mut CappedSession) -> Result<()> {
    let (options, input) = (session.shrinking_run()?, graph.dummy_input(graph.longest().min(2)));
    // Once for the peak, and once for what is left.
    session.held_bytes()?;
    graph.run(&mut session.session, &[&input], options)?;
    session.held_bytes().map(drop)
}
