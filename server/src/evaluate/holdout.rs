//! A held-out event with the history before it, and how users are drawn.

use std::collections::BinaryHeap;

use crate::behavior::{Behavior, Step};
use crate::recommend::History;

/// It points into the mapped log, so it is no larger for a longer history.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub before: &'a [Step],
    pub next: &'a Step,
}

impl<'a> Case<'a> {
    pub fn at(steps: &'a [Step], at: usize) -> Self {
        Self { before: &steps[..at], next: &steps[at] }
    }

    /// The last like, if another comes before it.
    pub fn last_of(steps: &'a [Step]) -> Option<Self> {
        let mut likes = likes_from_end(steps);
        likes.next().zip(likes.next()).map(|(last, _)| Self::at(steps, last))
    }

    pub fn history(&self) -> History {
        let mut history = History::default();
        self.before
            .iter()
            .rev()
            .for_each(|step| history.push_earlier(step.row, step.weight.into()));
        history
    }

    pub fn is_cold(&self, behavior: &Behavior) -> bool {
        behavior.popularity(self.next.row).count == 0.0
    }
}

/// Where the likes stand, the latest first. Only a like is ever asked for.
pub fn likes_from_end(steps: &[Step]) -> impl Iterator<Item = usize> {
    (0..steps.len()).rev().filter(|&at| steps[at].is_liked())
}

/// The `count` users with the least keys, in the order of their numbers.
pub fn sample<K: Ord>(
    users: impl Iterator<Item = u32>,
    count: usize,
    key: impl Fn(u32) -> K,
) -> Vec<u32> {
    let mut least = BinaryHeap::new();
    for user in users {
        least.push((key(user), user));
        if least.len() > count {
            least.pop();
        }
    }
    let mut users = Vec::from_iter(least.into_iter().map(|(_, user)| user));
    users.sort_unstable();
    users
}
