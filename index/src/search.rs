//! What a search's walk looks for: it scores sketches, and then the best rows at full precision.

use crate::filter::RowFilter;
use crate::graph;
use crate::kernel::{BATCH, Kernel, prefetch};
use crate::mapped::row_of;
use crate::sketch::Estimator;
use crate::top::{Hit, Shortlist, Top};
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

    /// The same with the walk's own scores, for which no vector is read. The first `sought` do not
    /// depend on `k`, even among ties.
    pub fn rows_and_nearby(&self, found: &[Hit], sought: usize, k: usize) -> Vec<Hit> {
        let mut rows = self.rows_of(found, sought);
        if let Some(&last) = rows.last().filter(|_| k > sought) {
            let later = self.rows_of(found, k).into_iter().filter(|&hit| hit < last);
            rows.extend(later.take(k - sought));
        }
        rows
    }

    fn rows_of(&self, found: &[Hit], k: usize) -> Vec<Hit> {
        let row = |hit: &Hit| self.estimator.node(hit.row).row;
        let (found, mut best) = (&found[..k.min(found.len())], Shortlist::new(k, Hit::LOWEST));
        found.iter().for_each(|hit| prefetch(row_of(self.duplicates, 1, row(hit))));
        let mut wanted = k;
        for hit in found {
            if wanted == 0 {
                break;
            }
            for row in self.passing_duplicates(row(hit)) {
                best.offer(Hit { row, score: self.estimator.likely(hit.score) });
                wanted = wanted.saturating_sub(1);
            }
        }
        best.into_best_first()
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
