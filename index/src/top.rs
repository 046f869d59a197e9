//! Keeps the best `k` of a stream of scored rows.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub row: u32,
    pub score: f32,
}

impl Hit {
    /// Under any hit with a finite score.
    pub const LOWEST: Self = Self { row: 0, score: f32::NEG_INFINITY };
}

impl Eq for Hit {}

impl Ord for Hit {
    /// The greater hit is the better. Ties go by a hash, since the order of rows often follows the
    /// age or popularity of items and must not leak into a ranking.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score).then_with(|| break_tie(self.row, other.row))
    }
}

#[cold]
fn break_tie(row: u32, other: u32) -> Ordering {
    let key = |row: u32| (xxh3_64(&row.to_le_bytes()), row);
    key(row).cmp(&key(other))
}

impl PartialOrd for Hit {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Top {
    worst_first: BinaryHeap<Reverse<Hit>>,
    k: usize,
}

/// As [`Top`], and quicker where many are kept, since it sorts them out only now and then. Its bar
/// lags behind meanwhile.
pub struct Shortlist<T> {
    kept: Vec<T>,
    k: usize,
    bar: T,
}

impl<T: Copy + Ord> Shortlist<T> {
    /// Only what is over `bar` can enter.
    pub fn new(k: usize, bar: T) -> Self {
        Self { kept: Vec::new(), k, bar }
    }

    #[inline]
    pub fn admits(&self, one: T) -> bool {
        one > self.bar
    }

    #[inline]
    pub fn offer(&mut self, one: T) {
        if self.admits(one) {
            self.kept.push(one);
            if self.kept.len() / 2 > self.k {
                self.cut();
            }
        }
    }

    pub fn into_best_first(mut self) -> Vec<T> {
        self.cut();
        self.kept.sort_unstable_by(|a, b| b.cmp(a));
        self.kept
    }

    fn cut(&mut self) {
        if self.kept.len() > self.k {
            self.bar = *self.kept.select_nth_unstable_by(self.k, |a, b| b.cmp(a)).1;
            self.kept.truncate(self.k);
        }
    }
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
        let mut hits = self.worst_first.into_vec();
        hits.sort_unstable();
        hits.into_iter().map(|Reverse(hit)| hit).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_shortlist_ends_with_the_same_hits_as_a_top() {
        let mut rng = StdRng::seed_from_u64(1);
        for k in [0, 1, 7, 100, 499, 500, usize::MAX] {
            let (mut top, mut shortlist) = (Top::new(k), Shortlist::new(k, Hit::LOWEST));
            for row in 0..500 {
                let hit = Hit { row, score: f32::from(rng.random_range(0..50u8)) };
                top.offer(hit);
                shortlist.offer(hit);
            }
            assert_eq!(shortlist.into_best_first(), top.into_best_first(), "{k}");
        }
    }
}
