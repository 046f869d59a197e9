//! The two ways to the best rows: a scan of the codes, and a walk over the sketches. Both give
//! scores at full precision.

use std::collections::BinaryHeap;

use crate::codes::{Codes, QuantizedQuery};
use crate::graph;
use crate::kernel::{Kernel, prefetch};
use crate::mapped::row_of;
use crate::sketch::Estimator;
use crate::top::{Hit, Top};
use crate::walk::WalkTarget;

const LISTED_AT_ONCE: usize = 1024;
const RESCORED_AT_ONCE: usize = 512;
const LOOKAHEAD: usize = 8;

/// Says which rows a search may return.
pub trait RowFilter: Fn(u32) -> bool {}

impl<F: Fn(u32) -> bool> RowFilter for F {}

/// Exact, yet it reads the full vector only of rows whose code leaves them a chance.
pub struct Scan<'a> {
    pub query: QuantizedQuery,
    pub codes: Codes<'a>,
    pub vectors: &'a [f32],
    pub top: Top,
}

impl Scan<'_> {
    /// The rows that pass are listed first, without a branch, so that their codes can be loaded ahead.
    pub fn offer_all(&mut self, rows: u32, filter: impl RowFilter) {
        let (mut listed, mut candidates) = ([0; LISTED_AT_ONCE], Vec::new());
        for start in (0..rows).step_by(LISTED_AT_ONCE) {
            let (mut count, threshold) = (0, self.top.threshold());
            for row in start..rows.min(start.saturating_add(LISTED_AT_ONCE as u32)) {
                listed[count] = row;
                count += usize::from(filter(row));
            }
            listed[..count.min(LOOKAHEAD)].iter().for_each(|&row| self.codes.prefetch(row));
            for (at, &row) in listed[..count].iter().enumerate() {
                if let Some(&ahead) = listed[..count].get(at + LOOKAHEAD) {
                    self.codes.prefetch(ahead);
                }
                let upper_bound =
                    self.codes.has(row).then(|| self.codes.upper_bound(&self.query, row));
                candidates.extend(
                    upper_bound.filter(|&score| score >= threshold).map(|score| Hit { row, score }),
                );
            }
            if candidates.len() >= RESCORED_AT_ONCE {
                self.rescore(&mut candidates);
            }
        }
        self.rescore(&mut candidates);
    }

    /// Takes the highest upper bounds first, after which most of the others have no chance.
    fn rescore(&mut self, candidates: &mut Vec<Hit>) {
        let vector = |row| row_of(self.vectors, self.query.vector.len(), row);
        let mut best_first = BinaryHeap::from(std::mem::take(candidates));
        while let Some(Hit { row, .. }) =
            best_first.pop().filter(|hit| hit.score >= self.top.threshold())
        {
            best_first.peek().into_iter().for_each(|next| prefetch(vector(next.row)));
            self.top
                .offer(Hit { row, score: self.codes.kernel.dot(&self.query.vector, vector(row)) });
        }
    }

    /// `is_wanted` is asked only if the row has a chance.
    #[inline]
    pub fn offer(&mut self, row: u32, is_wanted: impl RowFilter) {
        let Self { query, codes, vectors, top } = self;
        if codes.has(row) && codes.upper_bound(query, row) >= top.threshold() && is_wanted(row) {
            let vector = row_of(vectors, query.vector.len(), row);
            top.offer(Hit { row, score: codes.kernel.dot(&query.vector, vector) });
        }
    }
}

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

    #[inline]
    fn passing_duplicates(&self, row: u32) -> impl Iterator<Item = u32> {
        graph::with_duplicates(self.duplicates, row).filter(|&row| (self.filter)(row))
    }
}

impl<F: RowFilter> WalkTarget for Walk<'_, F> {
    #[inline]
    fn prefetch(&self, node: u32) {
        self.estimator.prefetch(node);
    }

    #[inline]
    fn score(&self, node: u32) -> f32 {
        self.estimator.estimate(node)
    }

    #[inline]
    fn accepts(&self, node: u32) -> bool {
        let row = self.estimator.node(node).row;
        (row as usize) < self.duplicates.len()
            && ((self.filter)(row) || self.passing_duplicates(row).next().is_some())
    }
}
