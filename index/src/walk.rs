//! Beam search over the frozen graph.

use std::collections::BinaryHeap;

use crate::graph::{self, DEGREE};
use crate::kernel::prefetch;
use crate::top::{Hit, Top};

/// How many rows ahead of the one being scored are already being loaded.
const LOOKAHEAD: usize = 4;

/// What a walk looks for.
pub trait Goal {
    fn prefetch(&self, row: u32);

    /// Higher is better.
    fn score(&self, row: u32) -> f32;

    /// Whether the row may be a result. The walk passes through the others.
    fn accepts(&self, row: u32) -> bool;
}

/// The working memory of one walk, kept for the next.
pub struct Walker {
    seen: Vec<u64>,
    trail: Vec<u32>,
    frontier: BinaryHeap<Hit>,
}

impl Walker {
    pub fn new(rows: usize) -> Self {
        Self { seen: vec![0; rows.div_ceil(64)], trail: Vec::new(), frontier: BinaryHeap::new() }
    }

    /// Fits the walker to a graph of this many rows.
    pub fn cover(&mut self, rows: usize) {
        self.reset();
        self.seen.resize(rows.div_ceil(64), 0);
    }

    /// The best `ef` accepted rows found, best first; `None` once more than `max_visits` rows have
    /// been scored.
    pub fn walk(
        &mut self,
        edges: &[u32],
        entries: &[u32],
        goal: &impl Goal,
        ef: usize,
        max_visits: usize,
    ) -> Option<Vec<Hit>> {
        self.reset();
        let mut found = Top::new(ef);
        self.visit(entries.iter().copied(), goal, &mut found);
        while let Some(next) = self.frontier.pop() {
            if next.score < found.threshold() {
                break;
            }
            if self.trail.len() > max_visits {
                return None;
            }
            if let Some(after) = self.frontier.peek() {
                prefetch(graph::slots(edges, after.row));
            }
            self.visit(graph::neighbors(edges, next.row), goal, &mut found);
        }
        Some(found.into_best_first())
    }

    #[inline]
    fn visit(&mut self, rows: impl Iterator<Item = u32>, goal: &impl Goal, found: &mut Top) {
        let start = self.trail.len();
        self.trail.reserve(DEGREE);
        for row in rows {
            let bit = 1 << (row % 64);
            if let Some(word) = self.seen.get_mut(row as usize / 64)
                && *word & bit == 0
            {
                *word |= bit;
                self.trail.push(row);
            }
        }
        let fresh = &self.trail[start..];
        fresh.iter().take(LOOKAHEAD).for_each(|&row| goal.prefetch(row));
        for (at, &row) in fresh.iter().enumerate() {
            if let Some(&ahead) = fresh.get(at + LOOKAHEAD) {
                goal.prefetch(ahead);
            }
            let hit = Hit { row, score: goal.score(row) };
            if hit.score > found.threshold() {
                self.frontier.push(hit);
                if goal.accepts(row) {
                    found.offer(hit);
                }
            }
        }
    }

    fn reset(&mut self) {
        for row in self.trail.drain(..) {
            self.seen[row as usize / 64] = 0;
        }
        self.frontier.clear();
    }
}
