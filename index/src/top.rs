//! Keeps the best `k` of a stream of scored rows.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub row: u32,
    pub score: f32,
}

impl Eq for Hit {}

impl Ord for Hit {
    /// The greater hit is the better. Ties go by a hash, since the order of rows often follows the
    /// age or popularity of items and must not leak into a ranking.
    fn cmp(&self, other: &Self) -> Ordering {
        let tie_break = |hit: &Self| (xxh3_64(&hit.row.to_le_bytes()), hit.row);
        self.score.total_cmp(&other.score).then_with(|| tie_break(self).cmp(&tie_break(other)))
    }
}

impl PartialOrd for Hit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Top {
    worst_first: BinaryHeap<Reverse<Hit>>,
    k: usize,
}

impl Top {
    pub fn new(k: usize) -> Self {
        Self { worst_first: BinaryHeap::new(), k }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.worst_first.len() >= self.k
    }

    /// A hit that scores below this cannot enter.
    #[inline]
    pub fn threshold(&self) -> f32 {
        match self.worst_first.peek() {
            Some(Reverse(worst)) if self.is_full() => worst.score,
            _ => f32::NEG_INFINITY,
        }
    }

    #[inline]
    pub fn offer(&mut self, hit: Hit) {
        if !self.is_full() {
            self.worst_first.push(Reverse(hit));
        } else if let Some(mut worst) = self.worst_first.peek_mut()
            && hit.score >= worst.0.score
            && hit > worst.0
        {
            worst.0 = hit;
        }
    }

    pub fn into_best_first(self) -> Vec<Hit> {
        self.worst_first.into_sorted_vec().into_iter().map(|Reverse(hit)| hit).collect()
    }
}
