//! One session of a graph. It takes batches from a list, and splits one that runs out of memory or
//! fails.

use std::sync::Arc;

use ort::session::{RunOptions, Session};
use parking_lot::Mutex;

use super::batched::{Batched, Indexed, IndexedOutputs, shrink};
use super::cost::BatchCost;
use super::stats::EncoderStats;
use crate::runtime::{CappedSession, SessionSpec};
use crate::{Error, Result};

pub struct PooledSession<G> {
    pub graph: Arc<G>,
    /// Towers that name one graph share it.
    pub session: Arc<Mutex<CappedSession>>,
    pub(super) cost: BatchCost,
    pub stats: EncoderStats,
    /// Batches of new shapes take new regions, and would fill the arena to its cap.
    shrink_above: u64,
}

impl<G: Batched> PooledSession<G> {
    /// `bind` finds the graph's inputs and outputs in a session, and runs it once.
    pub fn open(spec: &SessionSpec, bind: impl Fn(&mut Session) -> Result<G>) -> Result<Self> {
        let session = CappedSession::open(spec, |session| bind(session).map(drop))?;
        Self::within(Arc::new(Mutex::new(session)), bind)
    }

    /// Runs the longest input that the graph allows, so that a cap too small for it fails now.
    pub fn within(
        shared: Arc<Mutex<CappedSession>>,
        bind: impl Fn(&mut Session) -> Result<G>,
    ) -> Result<Self> {
        let mut session = shared.lock();
        let graph = bind(&mut session.session).map_err(|error| match error {
            Error::OutOfMemory(_) => session.shortfall(session.cap()),
            other => other,
        })?;
        let cost = BatchCost::calibrate(&graph, &mut session)?;
        let stats = EncoderStats {
            sessions: 1,
            arena_cap_bytes: session.cap(),
            batch_limit_bytes: cost.limit(),
            longest_input_bytes: cost.bytes(1, graph.longest()),
            ..EncoderStats::default()
        };
        let shrink_above = session.held_bytes()? + 2 * cost.limit();
        drop(session);
        Ok(Self { graph: Arc::new(graph), session: shared, cost, stats, shrink_above })
    }

    /// The most inputs of this length that share a batch.
    pub(super) fn batch_size(&self, length: usize) -> usize {
        self.cost.batch_size(length).min(self.graph.most_inputs(length)).max(1)
    }

    pub(super) fn shrink(&self) -> Result<()> {
        shrink(&*self.graph, &mut self.session.lock())
    }

    /// Runs all of `inputs`, which are sorted with the longest first.
    pub(super) fn run(&mut self, inputs: &[Indexed<G>]) -> Result<IndexedOutputs> {
        self.drain(&Mutex::new(inputs), &mut |_| true)
    }

    /// Takes batches until none is waiting. After a failure, none is.
    ///
    /// `left` hears how many inputs still wait after each batch, and cancels by returning false.
    pub(super) fn drain(
        &mut self,
        waiting: &Mutex<&[Indexed<G>]>,
        left: &mut dyn FnMut(usize) -> bool,
    ) -> Result<IndexedOutputs> {
        let mut done = Vec::new();
        let mut run_all = || loop {
            let batch = self.next_batch(&mut waiting.lock());
            if batch.is_empty() {
                return Ok(());
            }
            self.run_batch(batch, &mut done)?;
            if self.session.lock().held_bytes()? > self.shrink_above {
                self.shrink()?;
            }
            let count = waiting.lock().len();
            if !left(count) {
                return Err(Error::Canceled);
            }
        };
        run_all().inspect_err(|_| *waiting.lock() = &[]).map(|()| done)
    }

    fn next_batch<'a, 'i>(&self, waiting: &mut &'a [Indexed<'i, G>]) -> &'a [Indexed<'i, G>] {
        let mut lengths = waiting.iter().map(|(_, input)| self.graph.length(input)).peekable();
        let most = lengths.peek().map_or(0, |&longest| self.batch_size(longest));
        waiting.split_off(..self.graph.batching().next_batch(lengths, most)).unwrap_or_default()
    }

    fn run_batch(&mut self, batch: &[Indexed<G>], done: &mut IndexedOutputs) -> Result<()> {
        let members = Vec::from_iter(batch.iter().map(|&(_, input)| input));
        let attempt =
            || self.graph.run(&mut self.session.lock().session, &members, RunOptions::new()?);
        let mut outcome = attempt();
        if matches!(outcome, Err(Error::OutOfMemory(_))) {
            // The arena may hold enough, in regions of the wrong sizes.
            self.shrink()?;
            outcome = attempt();
        }
        let length = self.graph.length(members[0]);
        // A fold has no early exit, and so it is vectorised.
        let is_finite = |numbers: &[f32]| numbers.iter().fold(true, |all, x| all & x.is_finite());
        match (outcome, batch) {
            (Ok(numbers), _) if is_finite(&numbers) => {
                self.stats.batches += 1;
                self.stats.largest_batch = self.stats.largest_batch.max(batch.len());
                self.stats.tokens +=
                    members.iter().map(|m| self.graph.length(m) as u64).sum::<u64>();
                self.stats.padded_tokens += (batch.len() * length) as u64;
                let each = numbers.chunks(numbers.len() / batch.len());
                done.extend(batch.iter().zip(each).map(|((at, _), own)| (*at, Ok(own.to_vec()))));
                return Ok(());
            }
            (Ok(_), &[(input, _)]) => done.push((input, Err(Error::NotFinite { input }))),
            // The NaN may be the padding's, or come from another input.
            (Ok(_), _) => {}
            (Err(Error::OutOfMemory(_)), [_, _, ..]) => {
                self.stats.split_batches += 1;
                self.cost.lower_limit_below(batch.len(), length);
                self.stats.batch_limit_bytes = self.cost.limit();
                self.shrink()?;
            }
            (Err(Error::Inference(detail)), _) => {
                // If the graph now fails on any input, none of these is at fault.
                self.shrink()?;
                if let &[(input, _)] = batch {
                    done.push((input, Err(Error::Rejected { input, detail })));
                }
            }
            (Err(other), _) => return Err(other),
        }
        if batch.len() > 1 {
            for half in batch.chunks(batch.len().div_ceil(2)) {
                self.run_batch(half, done)?;
            }
        }
        Ok(())
    }
}
