//! Several sessions of one graph, which take batches from one list.
//!
//! The threads of one session meet after every operator, and all wait for any one that has lost
//! its core. Sessions with a thread each never wait, at the price of a copy of the weights.

use std::cmp::Reverse;
use std::panic::resume_unwind;
use std::sync::Mutex;

use super::{Batcher, EncoderStats, Graph, Outputs, shrink};
use crate::Result;
use crate::runtime::CappedSession;

pub struct Lane {
    pub session: CappedSession,
    pub batcher: Batcher,
}

pub struct Lanes {
    pub first: Lane,
    pub others: Vec<Lane>,
}

impl Lane {
    pub fn calibrate(graph: &impl Graph, mut session: CappedSession) -> Result<Self> {
        Ok(Self { batcher: Batcher::calibrate(graph, &mut session)?, session })
    }
}

impl Lanes {
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        std::iter::once(&mut self.first).chain(&mut self.others)
    }

    /// Limits are those of one lane, and counts those of all.
    pub fn stats(&self) -> EncoderStats {
        let others = self.others.iter().map(|lane| lane.batcher.stats());
        others.fold(self.first.batcher.stats(), |sum, lane| EncoderStats {
            lanes: sum.lanes + 1,
            largest_batch: sum.largest_batch.max(lane.largest_batch),
            batches: sum.batches + lane.batches,
            split_batches: sum.split_batches + lane.split_batches,
            tokens: sum.tokens + lane.tokens,
            ..sum
        })
    }

    /// Like [`Batcher::run`]. Lanes of equal limits form the same batches, whichever is quicker.
    pub fn run<G: Graph<Input: Sync> + Sync>(
        &mut self,
        graph: &G,
        mut inputs: Vec<(usize, G::Input)>,
        outputs: &mut Outputs,
        mut progress: impl FnMut(usize) -> bool,
    ) -> Result<()> {
        inputs.sort_by_key(|(_, input)| Reverse(graph.length(input)));
        let waiting = Mutex::new(&inputs[..]);
        let work = |Lane { session, batcher }: &mut Lane, left: &mut dyn FnMut(usize) -> bool| {
            let done = batcher.drain(graph, session, &waiting, left)?;
            if outputs.len() > 1 {
                shrink(graph, session)?;
            }
            Ok(done)
        };
        let done = std::thread::scope(|scope| {
            let others = self.others.iter_mut();
            let others =
                Vec::from_iter(others.map(|lane| scope.spawn(|| work(lane, &mut |_| true))));
            let own = work(&mut self.first, &mut |left| progress(inputs.len() - left));
            let others =
                others.into_iter().map(|lane| lane.join().unwrap_or_else(|why| resume_unwind(why)));
            others.chain([own]).collect::<Result<Vec<_>>>()
        })?;
        done.into_iter().flatten().for_each(|(at, output)| outputs[at] = output);
        Ok(())
    }
}
