//! The popularity of ids that events name and a generation lacks. Such an item may have been added
//! while the job ran, or be about to be, and must not start from nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::decay::decay_factor;
use super::histories::NO_TIME;
use super::postings::FULL_REPEATS;

const LATEST_EVENTS: usize = 4096;
pub const KEPT_UNKNOWN: usize = 128;

/// The latest likes of such ids.
#[derive(Default)]
pub struct UnknownItems(BinaryHeap<Reverse<Like>>);

/// Ordered by time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Like {
    time: i64,
    item: String,
    user: u64,
    weight_bits: u32,
}

impl UnknownItems {
    pub fn add(&mut self, user: u64, item: &str, weight: f32, time: i64) {
        let is_late_enough = self.0.len() < LATEST_EVENTS
            || self.0.peek().is_some_and(|earliest| earliest.0.time < time);
        if weight > 0.0 && is_late_enough {
            self.0.push(Reverse(Like {
                time,
                item: item.into(),
                user,
                weight_bits: weight.to_bits(),
            }));
        }
        if self.0.len() > LATEST_EVENTS {
            self.0.pop();
        }
    }

    /// The most popular ids, each with the sum of its likes as they stand at the time `at`.
    pub fn most_popular(
        &self,
        at: Option<i64>,
        half_life_seconds: Option<f64>,
    ) -> Vec<(String, f64)> {
        let factor = |time: i64| match at.zip(half_life_seconds) {
            Some((at, seconds)) if time != NO_TIME && time < at => {
                decay_factor(time, at, seconds * 1000.0)
            }
            _ => 1.0,
        };
        let mut by_user = BTreeMap::<(&str, u64), (f64, f64)>::new();
        for Reverse(like) in &self.0 {
            let (sum, count) = by_user.entry((&like.item, like.user)).or_default();
            *sum += f64::from(f32::from_bits(like.weight_bits)) * factor(like.time);
            *count += 1.0;
        }
        let mut by_item = BTreeMap::<&str, f64>::new();
        for ((item, _), (sum, count)) in by_user {
            *by_item.entry(item).or_default() += sum * (f64::from(FULL_REPEATS) / count).min(1.0);
        }
        let mut sums = Vec::from_iter(by_item);
        sums.sort_by(|a, b| b.1.total_cmp(&a.1));
        sums.into_iter().take(KEPT_UNKNOWN).map(|(item, sum)| (item.to_owned(), sum)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_likes_count_by_their_age_and_one_user_counts_ten_times_at_most() {
        let mut unknown = UnknownItems::default();
        unknown.add(0, "oldest", 1000.0, 999);
        (1..LATEST_EVENTS).for_each(|_| unknown.add(1, "crawled", 1.0, 2000));
        unknown.add(2, "read", 64.0, 1000);
        unknown.add(2, "disliked", -1.0, 2000);
        let sums = unknown.most_popular(Some(2000), Some(1.0));
        let sums = Vec::from_iter(sums.iter().map(|(item, sum)| (item.as_str(), sum.round())));
        assert_eq!(sums, [("read", 32.0), ("crawled", 10.0)]);
    }
}
