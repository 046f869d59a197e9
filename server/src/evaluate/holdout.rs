//! A held-out event with the history before it, and how users are drawn.

use std::collections::BinaryHeap;

use anyhow::Result;

use crate::behavior::{Behavior, Part, Step};
use crate::recommend::{History, Scene, Strategy, Wish};

/// It points into the mapped log, so it is no larger for a longer history.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    /// The hash of the user's id.
    user: u64,
    before: &'a [Step],
    pub next: &'a Step,
}

impl<'a> Case<'a> {
    pub fn at(part: &Part<'a>, user: u32, at: usize) -> Self {
        let steps = part.steps(user);
        Self { user: part.hash(user), before: &steps[..at], next: &steps[at] }
    }

    /// The user's last like, if another comes before it.
    pub fn last_of(part: &Part<'a>, user: u32) -> Option<Self> {
        let mut likes = likes_from_end(part.steps(user));
        likes.next().zip(likes.next()).map(|(last, _)| Self::at(part, user, last))
    }

    /// The same user and held-out event, after another history.
    pub fn after<'b>(self, before: &'b [Step]) -> Case<'b>
    where
        'a: 'b,
    {
        Case { before, ..self }
    }

    pub fn history(&self) -> History {
        History::remembering(0, self.latest_first())
    }

    /// What a request for this user comes to. Only `auto` has the fallback, so that the other
    /// strategies stand alone.
    pub fn wish(&self, scene: Scene, strategy: Strategy) -> Result<Wish> {
        let (model, mut taste) = (scene.model(), None);
        if model.bundle.is_trained() && strategy.asks_model() {
            let visitor = model.visitor_by_hash(self.user)?;
            taste = model.taste(model.prepare(visitor, scene.view, self.latest_first())?)?;
        }
        let fallback = strategy == Strategy::Auto;
        Ok(Wish { history: self.history(), taste, strategy, fallback, ..Wish::default() })
    }

    fn latest_first(&self) -> impl Iterator<Item = (u32, f64)> {
        self.before.iter().rev().map(|step| (step.row, step.weight.into()))
    }

    pub fn is_cold(&self, behavior: &Behavior) -> bool {
        behavior.popularity(self.next.row).count == 0.0
    }
}

/// Where the likes stand, the latest first. Only a like is ever asked for.
pub fn likes_from_end(steps: &[Step]) -> impl Iterator<Item = usize> {
    (0..steps.len()).rev().filter(|&at| steps[at].is_liked())
}

/// `users` are in order. The others keep all their events.
pub fn without_last_like<'a>(part: &Part<'a>, users: &[u32]) -> Result<Part<'a>> {
    part.narrowed(|user, steps| {
        let last = users.binary_search(&user).ok().and_then(|_| likes_from_end(steps).next());
        last.unwrap_or(steps.len())
    })
}

/// The `count` users with the least keys, in the order of their numbers.
pub fn sample<U: Copy + Ord, K: Ord>(
    users: impl Iterator<Item = U>,
    count: usize,
    key: impl Fn(U) -> K,
) -> Vec<U> {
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
