//! A held-out event with the history before it, and how users are drawn.

use std::collections::BinaryHeap;

use anyhow::Result;

use crate::behavior::{Behavior, Histories, HistoryEvent};
use crate::recommend::{History, ResolvedQuery, ScoringContext, Strategy};

/// It points into the mapped log, so it is no larger for a longer history.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    /// The hash of the user's id.
    user: u64,
    before: &'a [HistoryEvent],
    pub next: &'a HistoryEvent,
}

impl<'a> Case<'a> {
    pub fn at(part: &Histories<'a>, user: u32, at: usize) -> Self {
        let steps = part.steps(user);
        Self { user: part.hash(user), before: &steps[..at], next: &steps[at] }
    }

    /// The user's last like, if another comes before it.
    pub fn last_of(part: &Histories<'a>, user: u32) -> Option<Self> {
        let mut likes = likes_from_end(part.steps(user));
        likes.next().zip(likes.next()).map(|(last, _)| Self::at(part, user, last))
    }

    /// The same user and held-out event, after another history.
    pub fn after<'b>(self, before: &'b [HistoryEvent]) -> Case<'b>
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
    pub fn wish(&self, context: ScoringContext, strategy: Strategy) -> Result<ResolvedQuery> {
        let (model, mut user_embedding) = (context.model(), None);
        if model.bundle.is_trained() && strategy.asks_model() {
            let user_features = model.user_features_by_hash(self.user)?;
            user_embedding = model.user_embedding(model.prepare(
                user_features,
                context.overlay,
                self.latest_first(),
            )?)?;
        }
        let fallback = strategy == Strategy::Auto;
        Ok(ResolvedQuery {
            history: self.history(),
            user_embedding,
            strategy,
            fallback,
            ..ResolvedQuery::default()
        })
    }

    fn latest_first(&self) -> impl Iterator<Item = (u32, f64)> {
        self.before.iter().rev().map(|step| (step.row, step.weight.into()))
    }

    pub fn is_cold(&self, behavior: &Behavior) -> bool {
        behavior.popularity(self.next.row).count == 0.0
    }
}

/// Where the likes stand, the latest first. Only a like is ever asked for.
pub fn likes_from_end(steps: &[HistoryEvent]) -> impl Iterator<Item = usize> {
    (0..steps.len()).rev().filter(|&at| steps[at].is_liked())
}

/// `users` are in order. The others keep all their events.
pub fn without_last_like<'a>(part: &Histories<'a>, users: &[u32]) -> Result<Histories<'a>> {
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
