//! What is known of one item's latest events, in a record of a fixed size.

use std::ops::{Add, Mul};

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_64;

use crate::behavior::decay::decay_factor;

const MINUTE: f64 = 60_000.0;
/// Those of the counts, in milliseconds.
pub const HALF_LIVES: [f64; 4] = [10.0 * MINUTE, 60.0 * MINUTE, 360.0 * MINUTE, 4320.0 * MINUTE];
const PAIR_HALF_LIVES: [f64; 2] = [60.0 * MINUTE, 1440.0 * MINUTE];
const MOST_PAIRS: usize = 64;
const UNKNOWN: u32 = 1 << 31;

/// By each of [`HALF_LIVES`].
type Counts = [f32; HALF_LIVES.len()];

/// A row, or else a hash of a name that has none yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Key(u32);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LiveItem {
    /// The time at which the decayed sums stand, its pairs' too.
    summed_at: i64,
    /// `i64::MAX` until it has an event with a time.
    first_event: i64,
    pub(super) key: Key,
    /// The weights of the events since the generation.
    pub added: f32,
    counts: Counts,
    /// The part of them that did not start a visit.
    onward_counts: Counts,
    pair_count: u64,
    pairs: [Pair; MOST_PAIRS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pair {
    pub key: Key,
    /// How many users went on to the other item, by each of [`PAIR_HALF_LIVES`].
    pub decayed: [f32; 2],
    /// The part of them that went straight there, within a visit.
    pub direct: [f32; 2],
    /// What the events since the generation add to its sums: after the item, before it, and in its
    /// baskets.
    pub added: [f32; 3],
}

impl Key {
    pub fn of(item: Result<u32, &str>) -> Self {
        Self(item.unwrap_or_else(|name| xxh3_64(name.as_bytes()) as u32 | UNKNOWN))
    }

    pub fn row(self) -> Option<u32> {
        (self.0 < UNKNOWN).then_some(self.0)
    }
}

/// What is left at `to`. Nothing grows, whichever time is the later.
pub fn left(from: i64, to: i64, half_life: f64) -> f32 {
    decay_factor(from.min(to), to, half_life) as f32
}

fn zip_with<const N: usize>(a: [f32; N], b: [f32; N], join: impl Fn(f32, f32) -> f32) -> [f32; N] {
    std::array::from_fn(|at| join(a[at], b[at]))
}

impl LiveItem {
    pub fn new(key: Key) -> Self {
        Self { key, first_event: i64::MAX, ..Self::zeroed() }
    }

    /// Users who liked it.
    pub fn counts(&self, now: i64) -> Counts {
        let [all, _] = self.all_and_onward_counts(now);
        all
    }

    /// Those, and the ones of them who were on a visit already.
    pub fn all_and_onward_counts(&self, now: i64) -> [Counts; 2] {
        let left = HALF_LIVES.map(|half_life| left(self.summed_at, now, half_life));
        [self.counts, self.onward_counts].map(|counts| zip_with(counts, left, f32::mul))
    }

    /// Milliseconds since its first event.
    pub fn age(&self, now: i64) -> Option<i64> {
        (self.first_event != i64::MAX).then(|| (now - self.first_event).max(0))
    }

    /// Milliseconds since it was last liked or paired.
    pub fn idle_time(&self, now: i64) -> i64 {
        now.saturating_sub(self.summed_at).max(0)
    }

    pub fn pairs(&self) -> &[Pair] {
        self.pairs.get(..self.pair_count as usize).unwrap_or_default()
    }

    /// What is left of its pairs' `decayed`.
    pub fn left_of_pairs(&self, now: i64) -> [f32; 2] {
        PAIR_HALF_LIVES.map(|half_life| left(self.summed_at, now, half_life))
    }

    /// It orders items as one of their counts does, at any time.
    pub fn standing(&self, count: usize) -> f64 {
        f64::from(self.counts[count]).log2() + self.summed_at as f64 / HALF_LIVES[count]
    }

    /// The weakest items are the first to be forgotten.
    pub fn strength(&self, now: i64) -> f32 {
        self.counts(now).iter().sum::<f32>() + self.added.ln_1p() / 10.0
    }

    pub fn decay_to(&mut self, now: i64) {
        if now != self.summed_at {
            let left = self.left_of_pairs(now);
            for pair in self.pairs_mut() {
                pair.decayed = zip_with(pair.decayed, left, f32::mul);
                pair.direct = zip_with(pair.direct, left, f32::mul);
            }
            [self.counts, self.onward_counts] = self.all_and_onward_counts(now);
            self.summed_at = now;
        }
    }

    /// Counts a user who liked it at `time`.
    pub fn count(&mut self, time: i64, is_onward: bool) {
        let one = HALF_LIVES.map(|half_life| left(time, self.summed_at, half_life));
        self.counts = zip_with(self.counts, one, f32::add);
        if is_onward {
            self.onward_counts = zip_with(self.onward_counts, one, f32::add);
        }
        // One client with a slow clock must not make a new item old.
        if self.first_event == i64::MAX {
            self.first_event = self.summed_at;
        }
    }

    /// What a pair of this weight at `time` adds to `decayed`.
    pub fn decayed(&self, weight: f32, time: i64) -> [f32; 2] {
        PAIR_HALF_LIVES.map(|half_life| weight * left(time, self.summed_at, half_life))
    }

    /// With no room, it takes the place of the weakest pair.
    pub fn add_pair(&mut self, more: Pair) {
        if let Some(pair) = self.pairs_mut().iter_mut().find(|pair| pair.key == more.key) {
            pair.decayed = zip_with(pair.decayed, more.decayed, f32::add);
            pair.direct = zip_with(pair.direct, more.direct, f32::add);
            pair.added = zip_with(pair.added, more.added, f32::add);
        } else if let Some(free) = self.pairs.get_mut(self.pair_count as usize) {
            (*free, self.pair_count) = (more, self.pair_count + 1);
        } else {
            let strength = |pair: &Pair| 4.0 * pair.decayed[0] + pair.decayed[1];
            let weakest = self.pairs.iter_mut().min_by(|a, b| strength(a).total_cmp(&strength(b)));
            weakest.into_iter().for_each(|weakest| *weakest = more);
        }
    }

    /// Takes over the events of a name that turns out to be its own. Both must stand at one time.
    pub fn absorb(&mut self, other: &Self) {
        self.counts = zip_with(self.counts, other.counts, f32::add);
        self.onward_counts = zip_with(self.onward_counts, other.onward_counts, f32::add);
        self.first_event = self.first_event.min(other.first_event);
        self.added += other.added;
        let own = self.key;
        other.pairs().iter().filter(|pair| pair.key != own).for_each(|&pair| self.add_pair(pair));
    }

    pub fn rename_in_pairs(&mut self, old: Key, new: Key) {
        self.pairs_mut().iter_mut().filter(|pair| pair.key == old).for_each(|pair| pair.key = new);
    }

    /// For when a generation's tables have all of its events.
    pub fn forget_added(&mut self) {
        self.added = 0.0;
        self.pairs_mut().iter_mut().for_each(|pair| pair.added = [0.0; 3]);
    }

    fn pairs_mut(&mut self) -> &mut [Pair] {
        self.pairs.get_mut(..self.pair_count as usize).unwrap_or_default()
    }
}
