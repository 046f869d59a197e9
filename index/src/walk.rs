//! Best-first search over the frozen graph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::graph::{self, DEGREE};
use crate::kernel::{BATCH, padded, prefetch};
use crate::top::{Hit, Shortlist};

/// How many nodes ahead of those being scored are already being loaded.
const LOOKAHEAD: usize = 3 * BATCH;

/// What a walk looks for.
pub trait WalkTarget {
    fn prefetch(&self, node: u32);

    /// Higher is better.
    fn score(&self, nodes: [u32; BATCH]) -> [f32; BATCH];

    /// Whether the node may be a result. The walk passes through the others.
    fn accepts(&self, node: u32) -> bool;
}

/// When a walk ends.
#[derive(Clone, Copy)]
pub struct Limits {
    /// It follows the edges of every node that is among the best so many.
    pub beam: usize,
    pub margin: Option<Margin>,
    /// It gives up once it has scored more nodes.
    pub visits: usize,
    /// It also gives any of the best so many nodes that it has scored.
    pub nearby: usize,
}

/// Lets a walk go on past its beam, while nodes score nearly as well as its results. Where the results
/// stand out that is soon over, and where many nodes are alike it takes long.
#[derive(Clone, Copy)]
pub struct Margin {
    /// A node is followed if it is within `score` of the best so many.
    pub results: usize,
    pub score: f32,
    /// It no longer holds once so many nodes have been followed.
    pub steps: usize,
}

impl Limits {
    pub fn of_beam(beam: usize) -> Self {
        Self { beam, margin: None, visits: usize::MAX, nearby: 0 }
    }
}

/// A score and a node, which compare as one integer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ScoredNode(i64);

impl ScoredNode {
    const LOWEST: Self = Self(i64::MIN);
    const HIGHEST: Self = Self(i64::MAX);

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

/// The best so many of the nodes that it is offered.
#[derive(Default)]
struct Best(BinaryHeap<Reverse<ScoredNode>>);

impl Best {
    /// Returns the worst of them, once there are `count`.
    #[inline]
    fn offer(&mut self, key: ScoredNode, count: usize) -> Option<ScoredNode> {
        if self.0.len() < count {
            self.0.push(Reverse(key));
        } else if let Some(mut worst) = self.0.peek_mut().filter(|worst| key > worst.0) {
            worst.0 = key;
        }
        self.worst(count)
    }

    #[inline]
    fn worst(&self, count: usize) -> Option<ScoredNode> {
        self.0.peek().filter(|_| self.0.len() >= count).map(|worst| worst.0)
    }
}

/// The nodes that have been seen.
#[derive(Default)]
struct Trail {
    bits: Vec<u64>,
    /// In the order in which they are scored.
    nodes: Vec<u32>,
}

/// The working memory of one walk, kept for the next.
#[derive(Default)]
pub struct Walker {
    trail: Trail,
    frontier: BinaryHeap<ScoredNode>,
    beam: Best,
    results: Best,
    accepted: Vec<ScoredNode>,
}

impl Walker {
    /// The accepted nodes within the limits, best first; `None` if it gave up.
    pub fn walk(
        &mut self,
        edges: &[u32],
        entries: &[u32],
        target: &impl WalkTarget,
        mut limits: Limits,
    ) -> Option<Vec<Hit>> {
        self.reset(edges.len() / DEGREE);
        self.trail.discover(entries);
        let (mut scored, mut fetched, mut steps) = (0, 0, 0);
        let mut threshold = ScoredNode::LOWEST;
        let bar = if limits.nearby > 0 { ScoredNode::LOWEST } else { ScoredNode::HIGHEST };
        let mut nearby = Shortlist::new(limits.nearby, bar);
        loop {
            // The next node's edges are followed before the last one's are all scored, so that
            // memory is never idle. It changes the order of a walk only slightly.
            while self.visits() - scored < LOOKAHEAD
                && let Some(&next) = self.frontier.peek().filter(|&&next| next >= threshold)
            {
                if self.visits() > limits.visits {
                    return None;
                }
                self.frontier.pop();
                if let Some(after) = self.frontier.peek() {
                    prefetch(graph::slots(edges, after.node()));
                }
                self.trail.discover(graph::slots(edges, next.node()));
                steps += 1;
                if limits.margin.take_if(|margin| steps >= margin.steps).is_some() {
                    threshold = self.beam.worst(limits.beam).unwrap_or(threshold);
                }
            }
            let (end, ahead) = (self.visits().min(scored + BATCH), scored + BATCH + LOOKAHEAD);
            if scored == end {
                break;
            }
            let to_fetch = &self.trail.nodes[fetched..self.visits().min(ahead)];
            to_fetch.iter().for_each(|&node| target.prefetch(node));
            fetched += to_fetch.len();
            let nodes = padded(&self.trail.nodes[scored..end]);
            for (node, score) in nodes.into_iter().zip(target.score(nodes)).take(end - scored) {
                let key = ScoredNode::new(score, node);
                nearby.offer(key);
                if key > threshold {
                    if self.frontier.peek().is_none_or(|&best| key > best) {
                        prefetch(graph::slots(edges, node));
                    }
                    self.frontier.push(key);
                    if target.accepts(key.node()) {
                        threshold = self.admit(key, limits).unwrap_or(threshold);
                    }
                }
            }
            scored = end;
        }
        self.accepted.retain(|&key| key >= threshold);
        self.accepted.sort_unstable_by_key(|&key| Reverse(key));
        let beyond = nearby.into_best_first().into_iter().filter(|&key| key < threshold);
        self.accepted.extend(beyond.filter(|key| target.accepts(key.node())));
        Some(self.accepted.iter().map(|key| Hit { row: key.node(), score: key.score() }).collect())
    }

    /// How many nodes the last walk has scored.
    #[inline]
    pub fn visits(&self) -> usize {
        self.trail.nodes.len()
    }

    /// Returns what a later node must beat.
    #[inline]
    fn admit(&mut self, key: ScoredNode, limits: Limits) -> Option<ScoredNode> {
        self.accepted.push(key);
        let in_beam = self.beam.offer(key, limits.beam);
        let Some(Margin { results, score, .. }) = limits.margin else { return in_beam };
        let last = self.results.offer(key, results)?;
        Some(in_beam?.min(ScoredNode::new(last.score() - score, 0)))
    }

    fn reset(&mut self, nodes: usize) {
        for node in self.trail.nodes.drain(..) {
            self.trail.bits[node as usize / 64] = 0;
        }
        self.trail.bits.resize(nodes.div_ceil(64), 0);
        self.frontier.clear();
        self.beam.0.clear();
        self.results.0.clear();
        self.accepted.clear();
    }
}

impl Trail {
    /// Adds those not seen before, without a branch that could be mispredicted.
    #[inline]
    fn discover(&mut self, nodes: &[u32]) {
        let mut end = self.nodes.len();
        self.nodes.extend_from_slice(nodes);
        let (bits, trail) = (&mut self.bits[..], &mut self.nodes[..]);
        for &node in nodes {
            // The padding of a node's edges ends here too.
            let Some(word) = bits.get_mut(node as usize / 64) else { break };
            trail[end] = node;
            end += usize::from(*word >> (node % 64) & 1 == 0);
            *word |= 1 << (node % 64);
        }
        self.nodes.truncate(end);
    }
}
