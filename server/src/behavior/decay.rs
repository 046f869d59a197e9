//! How much is left of an event.
//!
//! It is halved for each half-life between it and the latest event. But old events fade only as far
//! as newer ones replace them: over a period that has n events, what came before keeps at least
//! 1/(n+1) of its weight. So neither a pause nor one event far ahead erases what is known.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::histories::NO_TIME;
use crate::store::now_millis;

/// With more events than this after it, a pause counts in full.
const LATEST_EVENTS: usize = 1 << 16;

pub struct Decay {
    /// In milliseconds, as are the times.
    half_life: Option<f64>,
    latest: i64,
    /// Events up to each time are spared so many half-lives. The latest comes first.
    spared: Vec<(i64, f64)>,
}

/// What is left at `to` of an event at `from`.
pub fn decay_factor(from: i64, to: i64, half_life: f64) -> f64 {
    ((from - to) as f64 / half_life).exp2()
}

/// The latest first. A time in the future says nothing about the present.
pub fn latest_times(times: impl Iterator<Item = i64>) -> Vec<i64> {
    let (past, mut latest) = (NO_TIME + 1..=now_millis(), BinaryHeap::new());
    for time in times.filter(|time| past.contains(time)) {
        if latest.len() < LATEST_EVENTS {
            latest.push(Reverse(time));
        } else if let Some(mut earliest) = latest.peek_mut().filter(|earliest| earliest.0 < time) {
            *earliest = Reverse(time);
        }
    }
    latest.into_sorted_vec().into_iter().map(|Reverse(time)| time).collect()
}

impl Decay {
    /// `times` is what [`latest_times`] gives.
    pub fn new(times: &[i64], half_life_seconds: Option<f64>) -> Self {
        let latest = times.first().copied().unwrap_or(NO_TIME);
        let (half_life, mut spared) =
            (half_life_seconds.map(|seconds| seconds * 1000.0), Vec::new());
        for (newer, &time) in times.iter().enumerate() {
            let passed = (latest - time) as f64 / half_life.unwrap_or(f64::INFINITY);
            let excess = passed - (newer as f64 + 1.0).log2();
            if excess > spared.last().map_or(0.0, |&(_, most)| most) {
                spared.push((time, excess));
            }
        }
        Self { half_life, latest, spared }
    }

    /// An event with no time does not fade.
    pub fn factor(&self, time: i64) -> f64 {
        let Some(half_life) = self.half_life.filter(|_| time != NO_TIME && time < self.latest)
        else {
            return 1.0;
        };
        let applying = &self.spared[..self.spared.partition_point(|&(until, _)| time <= until)];
        let spared = applying.last().map_or(0.0, |&(_, half_lives)| half_lives);
        ((time - self.latest) as f64 / half_life + spared).exp2()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a half-life of one second, after four seconds of busy traffic and then these events.
    fn shares(later: &[i64]) -> [f64; 2] {
        let decay = Decay::new(&latest_times((0..=4000).chain(later.iter().copied())), Some(1.0));
        [4000, 2000].map(|time| (decay.factor(time) * 1e4).round() / 1e4)
    }

    #[test]
    fn old_events_fade_only_as_far_as_newer_ones_replace_them() {
        assert_eq!(shares(&[]), [1.0, 0.25]);
        assert_eq!(shares(&Vec::from_iter(4001..=5000)), [0.5, 0.125]);
        assert_eq!(shares(&[900_000]), [0.5, 0.125]);
        assert_eq!(shares(&[100_000, 200_000, 300_000, 400_000]), [0.2, 0.05]);
        assert_eq!(shares(&Vec::from_iter(900_001..900_100)), [0.01, 0.0025]);
        assert_eq!(shares(&[now_millis() * 2, NO_TIME]), [1.0, 0.25]);
    }
}
