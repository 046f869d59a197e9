//! What the events since a generation add to its popularity. Only the most active items are kept,
//! so it takes the same memory however many there are.

use std::collections::HashMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::behavior::{HalfLife, Popularity, USUAL_HALF_LIFE};
use crate::generation::Manifest;

const KEPT_ROWS: usize = 4096;
const KEPT_UNKNOWN: usize = 128;
/// Sums are kept as they stood at one time, which moves on before they could overflow.
const MOST_HALF_LIVES: f64 = 20.0;
/// However old the generation's events are, they keep their order among themselves.
const LEAST_SHARE: f64 = 1e-12;

pub struct Trend {
    /// In milliseconds, as are the times.
    half_life: Option<f64>,
    /// That of the generation's latest event, from which its ages count.
    built_at: Option<i64>,
    latest: i64,
    summed_at: i64,
    rows: FxHashMap<u32, f64>,
    /// A click may arrive before its article does.
    unknown: HashMap<String, f64>,
}

impl Trend {
    pub fn new(manifest: &Manifest) -> Self {
        let seconds = match (manifest.popular_at, manifest.settings.events.half_life) {
            (Some(_), _) => manifest.summary.popular_half_life_seconds,
            (None, HalfLife::Tuned) => Some(USUAL_HALF_LIFE),
            (None, HalfLife::Seconds(seconds)) => Some(seconds),
            (None, HalfLife::Never) => None,
        };
        Self::with(seconds, manifest.popular_at)
    }

    fn with(half_life_seconds: Option<f64>, built_at: Option<i64>) -> Self {
        let (half_life, latest) =
            (half_life_seconds.map(|seconds| seconds * 1000.0), built_at.unwrap_or(0));
        Self {
            half_life,
            built_at,
            latest,
            summed_at: latest,
            rows: Default::default(),
            unknown: HashMap::new(),
        }
    }

    /// `item` is the row, or else the name that has none. With no time, it counts as the latest.
    pub fn add(&mut self, item: Result<u32, &str>, weight: f32, time: Option<i64>) {
        let time = time.unwrap_or(self.latest);
        self.latest = self.latest.max(time);
        if self.share(self.summed_at, self.latest) < (-MOST_HALF_LIVES).exp2() {
            let left = self.share(self.summed_at, self.latest);
            self.rows.values_mut().chain(self.unknown.values_mut()).for_each(|sum| *sum *= left);
            self.summed_at = self.latest;
        }
        let amount = f64::from(weight) * self.share(time, self.summed_at);
        match item {
            Ok(row) => add(&mut self.rows, row, amount, KEPT_ROWS),
            Err(name) => add(&mut self.unknown, name.to_owned(), amount, KEPT_UNKNOWN),
        }
    }

    /// Gives a new item the events that named it before it came.
    pub fn adopt(&mut self, name: &str, row: u32) {
        if let Some(amount) = self.unknown.remove(name) {
            add(&mut self.rows, row, amount, KEPT_ROWS);
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.rows.keys().copied()
    }

    /// What the popular list is ordered by, given the row and what its generation has for it.
    pub fn scorer(&self) -> impl Fn(u32, Popularity) -> f32 {
        let of_built =
            self.built_at.map_or(1.0, |time| self.share(time, self.latest).max(LEAST_SHARE));
        let of_sums = self.share(self.summed_at, self.latest);
        move |row, built| {
            (f64::from(built.score()) * of_built
                + self.rows.get(&row).map_or(0.0, |sum| sum * of_sums)) as f32
        }
    }

    /// What is left at `to` of an event at `from`.
    fn share(&self, from: i64, to: i64) -> f64 {
        self.half_life.map_or(1.0, |half_life| ((from - to) as f64 / half_life).exp2())
    }
}

fn add<K: Eq + Hash, S: std::hash::BuildHasher>(
    sums: &mut HashMap<K, f64, S>,
    key: K,
    amount: f64,
    kept: usize,
) {
    *sums.entry(key).or_default() += amount;
    if sums.len() >= 2 * kept {
        let mut all = Vec::from_iter(sums.drain());
        all.select_nth_unstable_by(kept, |a, b| b.1.total_cmp(&a.1));
        sums.extend(all.into_iter().take(kept));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_events_and_the_generations_fade_alike_over_any_span() {
        let (mut trend, built) =
            (Trend::with(Some(1.0), Some(0)), Popularity { decayed: 8.0, ..Default::default() });
        trend.add(Ok(1), 1.0, Some(1000));
        trend.add(Err("late"), 3.0, Some(2000));
        trend.adopt("late", 2);
        assert_eq!([0, 1, 2].map(|row| trend.scorer()(row, built)), [2.0, 2.5, 5.0]);
        trend.add(Ok(1), 1.0, Some(i64::from(u32::MAX)));
        assert_eq!([1, 2].map(|row| trend.scorer()(row, Popularity::default())), [1.0, 0.0]);
    }

    #[test]
    fn a_flood_of_rare_items_is_bounded_and_leaves_the_active_one() {
        let mut trend = Trend::with(None, None);
        for row in 1..100_000 {
            trend.add(Ok(if row % 100 == 0 { 0 } else { row }), 1.0, None);
        }
        assert!(trend.rows().count() < 2 * KEPT_ROWS);
        assert_eq!(trend.scorer()(0, Popularity::default()), 999.0);
    }
}
