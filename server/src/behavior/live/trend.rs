//! What the events since a generation add to its popularity. Only the most active items are kept,
//! so it takes the same memory however many there are.
//!
//! As in `behavior/decay.rs`, what came before a pause keeps at least 1/(n+1) of its weight, where
//! n events have come since. So each period between pauses has sums of its own.

use std::collections::HashMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::behavior::decay::decay_factor;
use crate::behavior::popularity::Popularity;
use crate::behavior::unknown_items::KEPT_UNKNOWN;

const KEPT_ROWS: usize = 4096;
const MOST_PERIODS: usize = 3;
/// Sums are kept as they stood at one time, which moves on before they could overflow.
const MOST_HALF_LIVES: f64 = 20.0;

#[derive(Clone)]
pub struct Trend {
    /// In milliseconds, as are the times. It is infinite if nothing fades.
    half_life: f64,
    /// That of the generation's latest event, from which its ages count.
    built_at: Option<i64>,
    /// The earliest first, and at least one. More than a half-life lies between two.
    periods: Vec<Period>,
}

#[derive(Clone, Default)]
struct Period {
    earliest: i64,
    latest: i64,
    summed_at: i64,
    /// Those that are later than the generation's.
    events: f64,
    rows: FxHashMap<u32, f64>,
    /// A click may arrive before its article does.
    unknown: HashMap<String, f64>,
}

impl Trend {
    /// `built_at` is the time of the generation's latest event.
    pub fn new(half_life_seconds: Option<f64>, built_at: Option<i64>) -> Self {
        let half_life = half_life_seconds.map_or(f64::INFINITY, |seconds| seconds * 1000.0);
        Self { half_life, built_at, periods: vec![Period::at(built_at.unwrap_or(0))] }
    }

    /// With the sums that the generation has for ids that are no items.
    pub fn with_unknown(mut self, sums: &[(String, f64)]) -> Self {
        self.periods[0].unknown.extend(sums.iter().cloned());
        self
    }

    /// `item` is the row, or else the name that has none. With no time, it counts as the latest.
    pub fn add(&mut self, item: Result<u32, &str>, weight: f32, time: Option<i64>) {
        let time = time.unwrap_or(self.periods[self.periods.len() - 1].latest);
        let (at, half_life) = (self.period_for(time), self.half_life);
        let period = &mut self.periods[at];
        period.extend_to(time, half_life);
        period.events += f64::from(Some(time) > self.built_at);
        let amount = f64::from(weight) * decay_factor(time, period.summed_at, half_life);
        match item {
            Ok(row) => add(&mut period.rows, row, amount, KEPT_ROWS),
            Err(name) => add(&mut period.unknown, name.to_owned(), amount, KEPT_UNKNOWN),
        }
        if self.periods.len() > MOST_PERIODS {
            self.merge_weakest();
        }
    }

    /// Whether there is anything for an item of this name to adopt.
    pub fn has_unknown(&self, name: &str) -> bool {
        self.periods.iter().any(|period| period.unknown.contains_key(name))
    }

    /// Gives a new item the events that named it before it came.
    pub fn adopt(&mut self, name: &str, row: u32) {
        for period in &mut self.periods {
            if let Some(amount) = period.unknown.remove(name) {
                add(&mut period.rows, row, amount, KEPT_ROWS);
            }
        }
    }

    /// Each once.
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.periods.iter().enumerate().flat_map(move |(at, period)| {
            let is_new =
                move |row: &u32| self.periods[..at].iter().all(|p| !p.rows.contains_key(row));
            period.rows.keys().copied().filter(is_new)
        })
    }

    /// What the popular list is ordered by, given the row and what its generation has for it.
    pub fn scorer(&self) -> impl Fn(u32, Popularity) -> f32 {
        let least = (1.0 + self.events_from(0)).recip();
        let of_built = self.built_at.map_or(1.0, |time| self.left_of(time, 0).max(least));
        let of_period = |(at, period): (usize, &Period)| self.left_of(period.summed_at, at);
        let of_periods = Vec::from_iter(self.periods.iter().enumerate().map(of_period));
        move |row, built| {
            let since = self.periods.iter().zip(&of_periods);
            let since = since.filter_map(|(period, left)| Some(period.rows.get(&row)? * left));
            (f64::from(built.score()) * of_built + since.sum::<f64>()) as f32
        }
    }

    /// What is left now of an event at `time`, which is in that period or before it.
    fn left_of(&self, time: i64, period: usize) -> f64 {
        let by_end_of = |at: usize| {
            decay_factor(time, self.periods[at].latest, self.half_life)
                / (1.0 + self.events_from(at + 1))
        };
        (period..self.periods.len()).map(by_end_of).fold(0.0, f64::max)
    }

    fn events_from(&self, period: usize) -> f64 {
        self.periods[period..].iter().map(|period| period.events).sum()
    }

    /// It starts one if a pause lies on both sides of the time.
    fn period_for(&mut self, time: i64) -> usize {
        let is_pause = |from: i64, to: i64| (to - from) as f64 > self.half_life;
        let at = self.periods.partition_point(|period| is_pause(period.latest, time));
        if at > 0 && self.periods.get(at).is_none_or(|next| is_pause(time, next.earliest)) {
            self.periods.insert(at, Period::at(time));
        }
        at
    }

    /// The pause after it then counts in full.
    fn merge_weakest(&mut self) {
        let strength = |&at: &usize| {
            let period = &self.periods[at];
            period.rows.values().sum::<f64>() * self.left_of(period.summed_at, at)
        };
        let weakest =
            (0..self.periods.len() - 1).min_by(|a, b| strength(a).total_cmp(&strength(b)));
        let at = weakest.unwrap_or(0);
        let Period { earliest, summed_at, events, rows, unknown, .. } = self.periods.remove(at);
        let next = &mut self.periods[at];
        let left = decay_factor(summed_at, next.summed_at, self.half_life);
        (next.earliest, next.events) = (earliest, next.events + events);
        rows.into_iter().for_each(|(row, sum)| add(&mut next.rows, row, sum * left, KEPT_ROWS));
        for (name, sum) in unknown {
            add(&mut next.unknown, name, sum * left, KEPT_UNKNOWN);
        }
    }
}

impl Period {
    fn at(time: i64) -> Self {
        Self { earliest: time, latest: time, summed_at: time, ..Self::default() }
    }

    fn extend_to(&mut self, time: i64, half_life: f64) {
        (self.earliest, self.latest) = (self.earliest.min(time), self.latest.max(time));
        let left = decay_factor(self.summed_at, self.latest, half_life);
        if left < (-MOST_HALF_LIVES).exp2() {
            self.rows.values_mut().chain(self.unknown.values_mut()).for_each(|sum| *sum *= left);
            self.summed_at = self.latest;
        }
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
            (Trend::new(Some(1.0), Some(0)), Popularity { decayed: 8.0, ..Default::default() });
        trend.add(Ok(1), 1.0, Some(1000));
        (0..3).for_each(|_| trend.add(Err("late"), 1.0, Some(2000)));
        trend.adopt("late", 2);
        assert_eq!([0, 1, 2].map(|row| trend.scorer()(row, built)), [2.0, 2.5, 5.0]);
        (3..3000).for_each(|second| trend.add(Ok(1), 1.0, Some(second * 1000)));
        assert_eq!([1, 2].map(|row| trend.scorer()(row, Popularity::default())), [2.0, 0.0]);
    }

    #[test]
    fn a_pause_leaves_what_came_before_a_share_that_falls_with_the_events_after_it() {
        let (mut trend, built) =
            (Trend::new(Some(1.0), Some(0)), Popularity { decayed: 60.0, ..Default::default() });
        (0..120).for_each(|_| trend.add(Ok(1), 1.0, Some(0)));
        for lone in 1..=5 {
            trend.add(Ok(2), 1.0, Some(lone * 1_000_000));
            assert_eq!(trend.scorer()(0, built), 60.0 / (lone + 1) as f32);
            assert_eq!(trend.scorer()(1, Popularity::default()), 120.0 / (lone + 1) as f32);
        }
        assert!(trend.periods.len() <= MOST_PERIODS);
    }

    #[test]
    fn after_one_event_far_ahead_the_others_still_count_and_fade() {
        let mut trend = Trend::new(Some(1.0), None);
        trend.add(Ok(0), 1.0, Some(9_000_000));
        (0..8).for_each(|_| trend.add(Ok(1), 1.0, Some(50_000)));
        (0..6).for_each(|_| trend.add(Ok(2), 1.0, Some(51_000)));
        assert_eq!(
            [0, 1, 2].map(|row| trend.scorer()(row, Popularity::default())),
            [1.0, 2.0, 3.0]
        );
    }

    #[test]
    fn a_flood_of_rare_items_is_bounded_and_leaves_the_active_one() {
        let mut trend = Trend::new(None, None);
        for row in 1..100_000 {
            trend.add(Ok(if row % 100 == 0 { 0 } else { row }), 1.0, None);
        }
        assert!(trend.rows().count() < 2 * KEPT_ROWS);
        assert_eq!(trend.scorer()(0, Popularity::default()), 999.0);
    }
}
