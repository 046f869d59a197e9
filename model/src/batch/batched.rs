//! What a graph must say and do to be run in batches.

use ort::session::{RunOptions, Session};

use super::plan::Batching;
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
pub type Indexed<'a, G> = (usize, &'a <G as Batched>::Input);
/// Outputs, each with its input's index.
pub type IndexedOutputs = Vec<(usize, Output)>;

/// Gives the arena's idle regions back, which ONNX Runtime does only at the end of a run.
pub fn shrink(graph: &impl Batched, session: &mut CappedSession) -> Result<()> {
    let (options, input) = (session.shrinking_run()?, graph.dummy_input(graph.longest().min(2)));
    // Once for the peak, and once for what is left.
    session.held_bytes()?;
    graph.run(&mut session.session, &[&input], options)?;
    session.held_bytes().map(drop)
}
