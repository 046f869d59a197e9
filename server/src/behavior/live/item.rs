//! What is known of one item's latest events, in a record of a fixed size.

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_64;

use crate::behavior::decay::decay_factor;

const MINUTE: f64 = 60_000.0;
/// Those of the counts, in milliseconds.
pub const HALF_LIVES: [f64; 4] = [10.0 * MINUTE, 60.0 * MINUTE, 360.0 * MINUTE, 4320.0 * MINUTE];
const PAIR_HALF_LIVES: [f64; 2] = [60.0 * MINUTE, 1440.0 * MINUTE];
const MOST_PAIRS: usize = 64;
const UNKNOWN: u32 = 1 << 31;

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
    counts: [f32; HALF_LIVES.len()],
    pair_count: u64,
    pairs: [Pair; MOST_PAIRS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pair {
    pub key: Key,
    /// How many users went on to the other item, by each of [`PAIR_HALF_LIVES`].
    pub decayed: [f32; 2],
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

impl LiveItem {
    pub fn new(key: Key) -> Self {
        Self { key, first_event: i64::MAX, ..Self::zeroed() }
    }

    /// Users who liked it, by each of [`HALF_LIVES`].
    pub fn counts(&self, now: i64) -> [f32; HALF_LIVES.len()] {
        std::array::from_fn(|at| self.counts[at] * left(self.summed_at, now, HALF_LIVES[at]))
    }

    /// Milliseconds since its first event.
    pub fn age(&self, now: i64) -> Option<i64> {
        (self.first_event != i64::MAX).then(|| (now - self.first_event).max(0))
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
            let [fast, slow] = self.left_of_pairs(now);
            for pair in self.pairs_mut() {
                pair.decayed = [pair.decayed[0] * fast, pair.decayed[1] * slow];
            }
            (self.counts, self.summed_at) = (self.counts(now), now);
        }
    }

    /// Counts a user who liked it at `time`.
    pub fn count(&mut self, time: i64) {
        for (count, half_life) in self.counts.iter_mut().zip(HALF_LIVES) {
            *count += left(time, self.summed_at, half_life);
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
            pair.decayed = std::array::from_fn(|at| pair.decayed[at] + more.decayed[at]);
            pair.added = std::array::from_fn(|at| pair.added[at] + more.added[at]);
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
        self.counts = std::array::from_fn(|at| self.counts[at] + other.counts[at]);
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
