//! What a search's walk looks for: it scores sketches, and then the best rows at full precision.

use crate::filter::RowFilter;
use crate::graph;
use crate::kernel::{BATCH, Kernel, prefetch};
use crate::mapped::row_of;
use crate::sketch::Estimator;
use crate::top::{Hit, Top};
use crate::walk::WalkTarget;

pub struct Walk<'a, F> {
    pub query: &'a [f32],
    pub estimator: Estimator<'a>,
    pub vectors: &'a [f32],
    pub duplicates: &'a [u32],
    pub filter: &'a F,
}

impl<F: RowFilter> Walk<'_, F> {
    /// The best `k` rows of the nodes that a walk has found.
    pub fn rescore(&self, found: &[Hit], k: usize) -> Vec<Hit> {
        let (mut top, kernel) = (Top::new(k), Kernel::best());
        let contender = |hit: &Hit, top: &Top| {
            let node = self.estimator.node(hit.row);
            (self.estimator.upper_bound(node, hit.score) >= top.threshold())
                .then(|| (node.row, row_of(self.vectors, self.query.len(), node.row)))
        };
        for (at, hit) in found.iter().enumerate() {
            let Some((row, vector)) = contender(hit, &top) else { continue };
            if let Some((row, vector)) = found.get(at + 1).and_then(|next| contender(next, &top)) {
                prefetch(row_of(self.duplicates, 1, row));
                prefetch(vector);
            }
            let score = kernel.dot(self.query, vector);
            if score >= top.threshold() {
                self.passing_duplicates(row).for_each(|row| top.offer(Hit { row, score }));
            }
        }
        top.into_best_first()
    }

    /// The same with the walk's own scores, for which no vector is read.
    pub fn rows_of(&self, found: &[Hit], k: usize) -> Vec<Hit> {
        let mut top = Top::new(k);
        for hit in found.iter().take(k) {
            let (row, score) = (self.estimator.node(hit.row).row, self.estimator.likely(hit.score));
            if score >= top.threshold() {
                self.passing_duplicates(row).for_each(|row| top.offer(Hit { row, score }));
            }
        }
        top.into_best_first()
    }

    #[inline]
    fn passing_duplicates(&self, row: u32) -> impl Iterator<Item = u32> {
        graph::with_duplicates(self.duplicates, row).filter(|&row| self.filter.passes(row))
    }
}

impl<F: RowFilter> WalkTarget for Walk<'_, F> {
    #[inline]
    fn prefetch(&self, node: u32) {
        self.estimator.prefetch(node);
    }

    #[inline]
    fn score(&self, nodes: [u32; BATCH]) -> [f32; BATCH] {
        self.estimator.estimate(nodes)
    }

    #[inline]
    fn accepts(&self, node: u32) -> bool {
        let row = self.estimator.node(node).row;
        (row as usize) < self.duplicates.len()
            && (self.filter.passes(row) || self.passing_duplicates(row).next().is_some())
    }
}
