//! Runs any graph on any number of inputs within its arena: in batches that are sized by measured
//! bytes, and split when one runs out of memory or fails.

mod cost;
mod lanes;
mod queue;

use std::cmp::Reverse;
use std::sync::{Mutex, PoisonError};

use ort::session::{RunOptions, Session};
use serde::{Deserialize, Serialize};

use self::cost::BatchCost;
pub use self::lanes::{Lane, Lanes};
pub use self::queue::Queue;
use crate::runtime::CappedSession;
use crate::{Error, Result};

pub trait Graph {
    type Input;

    /// The length that a batch is padded to for this input's sake.
    fn length(&self, input: &Self::Input) -> usize;

    fn longest(&self) -> usize;

    /// For probing: memory depends on an input's length alone.
    fn filler(&self, length: usize) -> Self::Input;

    /// A bound on the lengths of a batch together, for the memory that its arena does not count.
    fn most_positions(&self) -> usize;

    /// As many numbers for each input, end to end.
    fn run(
        &self,
        session: &mut Session,
        batch: &[&Self::Input],
        options: &RunOptions,
    ) -> Result<Vec<f32>>;

    /// What to tell the user if the graph cannot run fillers.
    fn cannot_run(&self, count: usize, length: usize, cause: &str) -> Error;
}

/// The sizes that were derived for a graph from its limits, and how it has fared.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EncoderStats {
    /// The sessions that run side by side, each with an arena of its own.
    pub lanes: usize,
    pub arena_cap_bytes: u64,
    /// What the session may take of the card. `None` on CPU.
    pub gpu_budget_bytes: Option<u64>,
    pub batch_limit_bytes: u64,
    pub longest_input_bytes: u64,
    pub largest_batch: usize,
    pub batches: u64,
    pub split_batches: u64,
    pub tokens: u64,
}

pub struct Batcher {
    cost: BatchCost,
    stats: EncoderStats,
    /// Batches of new shapes take new regions, and would fill the arena to its cap.
    shrink_above: u64,
}

type Outputs = [Result<Vec<f32>>];
/// Outputs, each with its place.
type Done = Vec<(usize, Result<Vec<f32>>)>;

impl Batcher {
    /// Runs the longest input that the graph allows, so that a cap too small for it fails now.
    pub fn calibrate(graph: &impl Graph, session: &mut CappedSession) -> Result<Self> {
        let cost = BatchCost::calibrate(graph, session)?;
        let stats = EncoderStats {
            lanes: 1,
            arena_cap_bytes: session.cap(),
            gpu_budget_bytes: session.gpu_budget_bytes(),
            batch_limit_bytes: cost.limit(),
            longest_input_bytes: cost.bytes(1, graph.longest()),
            ..EncoderStats::default()
        };
        let shrink_above = session.held_bytes()? + 2 * cost.limit();
        Ok(Self { cost, stats, shrink_above })
    }

    pub fn stats(&self) -> EncoderStats {
        self.stats
    }

    pub fn lift_limit(&mut self) {
        self.cost.lift_limit();
    }

    /// Puts in each input's place in `outputs` its numbers, or the error that is its fault.
    ///
    /// `progress` hears how many inputs are done after each batch, and cancels by returning false.
    pub fn run<G: Graph>(
        &mut self,
        graph: &G,
        session: &mut CappedSession,
        mut inputs: Vec<(usize, G::Input)>,
        outputs: &mut Outputs,
        mut progress: impl FnMut(usize) -> bool,
    ) -> Result<()> {
        // Longest first: little is padded, and the first batch's memory serves the later ones.
        inputs.sort_by_key(|(_, input)| Reverse(graph.length(input)));
        let progress = &mut |left| progress(inputs.len() - left);
        let done = self.drain(graph, session, &Mutex::new(&inputs), progress)?;
        done.into_iter().for_each(|(at, output)| outputs[at] = output);
        Ok(())
    }

    /// Takes batches until none is waiting. After a failure, none is.
    fn drain<G: Graph>(
        &mut self,
        graph: &G,
        session: &mut CappedSession,
        waiting: &Mutex<&[(usize, G::Input)]>,
        left: &mut dyn FnMut(usize) -> bool,
    ) -> Result<Done> {
        let (lock, mut done) =
            (|| waiting.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
        let mut run_all = || loop {
            let mut rest = lock();
            let Some((_, longest)) = rest.first() else { return Ok(()) };
            let batch;
            (batch, *rest) =
                rest.split_at(self.cost.batch_size(graph.length(longest)).min(rest.len()));
            drop(rest);
            self.run_batch(graph, session, batch, &mut done)?;
            if session.held_bytes()? > self.shrink_above {
                shrink(graph, session)?;
            }
            let count = lock().len();
            if !left(count) {
                return Err(Error::Canceled);
            }
        };
        run_all().inspect_err(|_| *lock() = &[]).map(|()| done)
    }

    fn run_batch<G: Graph>(
        &mut self,
        graph: &G,
        session: &mut CappedSession,
        batch: &[(usize, G::Input)],
        done: &mut Done,
    ) -> Result<()> {
        let members = Vec::from_iter(batch.iter().map(|(_, input)| input));
        let options = RunOptions::new()?;
        let mut outcome = graph.run(&mut session.session, &members, &options);
        if matches!(outcome, Err(Error::OutOfMemory(_))) {
            // The arena may hold enough, in regions of the wrong sizes.
            shrink(graph, session)?;
            outcome = graph.run(&mut session.session, &members, &options);
        }
        let is_finite = |numbers: &[f32]| numbers.iter().all(|x| x.is_finite());
        match (outcome, batch) {
            (Ok(numbers), _) if is_finite(&numbers) => {
                self.stats.batches += 1;
                self.stats.largest_batch = self.stats.largest_batch.max(batch.len());
                self.stats.tokens += members.iter().map(|m| graph.length(m) as u64).sum::<u64>();
                let each = numbers.chunks(numbers.len() / batch.len());
                done.extend(batch.iter().zip(each).map(|((at, _), own)| (*at, Ok(own.to_vec()))));
                return Ok(());
            }
            (Ok(_), &[(input, _)]) => done.push((input, Err(Error::NotFinite { input }))),
            // A quantised graph scales a whole batch at once, so one input's NaN reaches the rest.
            (Ok(_), _) => {}
            (Err(Error::OutOfMemory(_)), [_, _, ..]) => {
                self.stats.split_batches += 1;
                self.cost.lower_limit_below(batch.len(), graph.length(members[0]));
                self.stats.batch_limit_bytes = self.cost.limit();
                shrink(graph, session)?;
            }
            (Err(Error::Inference(detail)), _) => {
                // If the graph now fails on any input, none of these is at fault.
                shrink(graph, session)?;
                if let &[(input, _)] = batch {
                    done.push((input, Err(Error::Rejected { input, detail })));
                }
            }
            (Err(other), _) => return Err(other),
        }
        if batch.len() > 1 {
            for half in batch.chunks(batch.len().div_ceil(2)) {
                self.run_batch(graph, session, half, done)?;
            }
        }
        Ok(())
    }
}

/// Gives the arena's idle regions back, which ONNX Runtime does only at the end of a run.
pub fn shrink(graph: &impl Graph, session: &mut CappedSession) -> Result<()> {
    let (options, input) = (session.shrinking_run()?, graph.filler(graph.longest().min(2)));
    graph.run(&mut session.session, &[&input], &options).map(drop)
}
