//! Beam search over the frozen graph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::graph::{self, DEGREE};
use crate::kernel::prefetch;
use crate::top::Hit;

/// How many nodes ahead of the one being scored are already being loaded.
const LOOKAHEAD: usize = 8;

/// What a walk looks for.
pub trait WalkTarget {
    fn prefetch(&self, node: u32);

    /// Higher is better.
    fn score(&self, node: u32) -> f32;

    /// Whether the node may be a result. The walk passes through the others.
    fn accepts(&self, node: u32) -> bool;
}

/// A score and a node, which compare as one integer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ScoredNode(i64);

impl ScoredNode {
    const LOWEST: Self = Self(i64::MIN);

    #[inline]
    fn new(score: f32, node: u32) -> Self {
        Self(i64::from(Self::ordered(score.to_bits() as i32)) << 32 | i64::from(node))
    }

    #[inline]
    fn node(self) -> u32 {
        self.0 as u32
    }

    fn score(self) -> f32 {
        f32::from_bits(Self::ordered((self.0 >> 32) as i32) as u32)
    }

    /// The bits of negative floats sort backwards. This is its own inverse.
    #[inline]
    fn ordered(bits: i32) -> i32 {
        bits ^ (bits >> 31 & i32::MAX)
    }
}

/// The working memory of one walk, kept for the next.
#[derive(Default)]
pub struct Walker {
    seen: Vec<u64>,
    /// Every node that has been seen, in the order in which they are scored.
    trail: Vec<u32>,
    frontier: BinaryHeap<ScoredNode>,
    beam: BinaryHeap<Reverse<ScoredNode>>,
}

impl Walker {
    /// The best `ef` accepted nodes found, best first; `None` once more than `max_visits` nodes
    /// have been scored.
    pub fn walk(
        &mut self,
        edges: &[u32],
        entries: &[u32],
        target: &impl WalkTarget,
        ef: usize,
        max_visits: usize,
    ) -> Option<Vec<Hit>> {
        self.reset(edges.len() / DEGREE);
        self.discover(entries);
        let (mut scored, mut fetched, mut threshold) = (0, 0, ScoredNode::LOWEST);
        loop {
            // The next node's edges are followed before the last one's are all scored, so that
            // memory is never idle. It changes the order of a walk only slightly.
            while self.trail.len() - scored <= LOOKAHEAD
                && let Some(&next) = self.frontier.peek().filter(|&&next| next >= threshold)
            {
                if self.trail.len() > max_visits {
                    return None;
                }
                self.frontier.pop();
                if let Some(after) = self.frontier.peek() {
                    prefetch(graph::slots(edges, after.node()));
                }
                self.discover(graph::slots(edges, next.node()));
            }
            let Some(&node) = self.trail.get(scored) else { break };
            while fetched < self.trail.len().min(scored + LOOKAHEAD) {
                target.prefetch(self.trail[fetched]);
                fetched += 1;
            }
            scored += 1;
            let key = ScoredNode::new(target.score(node), node);
            if key > threshold {
                if self.frontier.peek().is_none_or(|&best| key > best) {
                    prefetch(graph::slots(edges, node));
                }
                self.frontier.push(key);
                if target.accepts(node) {
                    threshold = self.admit(key, ef);
                }
            }
        }
        let mut found = std::mem::take(&mut self.beam).into_vec();
        found.sort_unstable();
        let hits = found.drain(..).map(|Reverse(key)| Hit { row: key.node(), score: key.score() });
        let hits = hits.collect();
        self.beam = found.into();
        Some(hits)
    }

    /// Returns what a later node must beat.
    #[inline]
    fn admit(&mut self, key: ScoredNode, ef: usize) -> ScoredNode {
        if self.beam.len() < ef {
            self.beam.push(Reverse(key));
        } else if let Some(mut worst) = self.beam.peek_mut() {
            worst.0 = key;
        }
        self.beam
            .peek()
            .filter(|_| self.beam.len() >= ef)
            .map_or(ScoredNode::LOWEST, |worst| worst.0)
    }

    /// Adds those not seen before to the trail, without a branch that could be mispredicted.
    #[inline]
    fn discover(&mut self, nodes: &[u32]) {
        let mut end = self.trail.len();
        self.trail.extend_from_slice(nodes);
        for &node in nodes {
            // The padding of a node's edges ends here too.
            let Some(word) = self.seen.get_mut(node as usize / 64) else { break };
            self.trail[end] = node;
            end += usize::from(*word >> (node % 64) & 1 == 0);
            *word |= 1 << (node % 64);
        }
        self.trail.truncate(end);
    }

    fn reset(&mut self, nodes: usize) {
        for node in self.trail.drain(..) {
            self.seen[node as usize / 64] = 0;
        }
        self.seen.resize(nodes.div_ceil(64), 0);
        self.frontier.clear();
        self.beam.clear();
    }
}
