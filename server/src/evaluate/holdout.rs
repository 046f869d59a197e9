//! A held-out event with the history before it, and how users are drawn.

use std::collections::BinaryHeap;

use anyhow::Result;

use crate::behavior::{Behavior, Histories, HistoryEvent};
use crate::recommend::signals::SignalSet;
use crate::recommend::{
    History, Interaction, ResolvedQuery, ScoringContext, Strategy, latest_opinions,
};

/// It points into the mapped file, so it is no larger for a longer history.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    /// The hash of the user's id.
    user: u64,
    before: &'a [HistoryEvent],
    pub next: &'a HistoryEvent,
}

impl<'a> Case<'a> {
    pub fn at(histories: &Histories<'a>, user: u32, at: usize) -> Self {
        let events = histories.events(user);
        Self { user: histories.hash(user), before: &events[..at], next: &events[at] }
    }

    /// The user's last like, if another comes before it.
    pub fn last_of(histories: &Histories<'a>, user: u32) -> Option<Self> {
        let mut likes = likes_from_end(histories.events(user));
        likes.next().zip(likes.next()).map(|(last, _)| Self::at(histories, user, last))
    }

    /// The same user and held-out event, after another history.
    pub fn after<'b>(self, before: &'b [HistoryEvent]) -> Case<'b>
    where
        'a: 'b,
    {
        Case { before, ..self }
    }

    pub fn history(&self) -> History {
        History::new(0, interactions(self.before))
    }

    /// What a request for this user comes to. Only `auto` has the fallback, so that the other
    /// strategies stand alone.
    pub fn query(&self, scoring: ScoringContext, strategy: Strategy) -> Result<ResolvedQuery> {
        let asks_sequence = strategy.asks_sequence(scoring.blend);
        let query = self.query_asking(scoring, strategy.asks_model(), asks_sequence)?;
        Ok(ResolvedQuery { strategy, fallback: strategy == Strategy::Auto, ..query })
    }

    /// What these signals need of a request.
    pub fn query_for(&self, scoring: ScoringContext, signals: SignalSet) -> Result<ResolvedQuery> {
        self.query_asking(scoring, true, signals.has_any_of(SignalSet::sequence()))
    }

    fn query_asking(
        &self,
        scoring: ScoringContext,
        asks_model: bool,
        asks_sequence: bool,
    ) -> Result<ResolvedQuery> {
        let (model, overlay) = (scoring.model(), scoring.overlay);
        let history = || interactions(self.before).map(Interaction::weighted);
        let mut query = ResolvedQuery { history: self.history(), ..ResolvedQuery::default() };
        if asks_model && model.bundle.user_encoder().is_some() {
            let user_features = model.user_features_by_hash(self.user)?;
            query.user_embedding =
                model.user_embedding(model.prepare(user_features, overlay, history())?)?;
        }
        if asks_sequence {
            query.sequence_query = overlay.sequence_query(history());
        }
        Ok(query)
    }

    pub fn is_cold(&self, behavior: &Behavior) -> bool {
        behavior.popularity(self.next.row).count == 0.0
    }
}

/// Those of the events that count, the latest first.
pub fn interactions(events: &[HistoryEvent]) -> impl Iterator<Item = Interaction> {
    latest_opinions(events.iter().rev().map(|&HistoryEvent { row, weight, time, .. }| {
        Interaction { row, weight: weight.into(), time }
    }))
}

/// Where the likes stand, the latest first. Only a like is ever asked for.
pub fn likes_from_end(events: &[HistoryEvent]) -> impl Iterator<Item = usize> {
    (0..events.len()).rev().filter(|&at| events[at].is_liked())
}

/// `users` are in order. The others keep all their events.
pub fn without_last_like<'a>(histories: &Histories<'a>, users: &[u32]) -> Result<Histories<'a>> {
    histories.narrowed(|user, events| {
        let last = users.binary_search(&user).ok().and_then(|_| likes_from_end(events).next());
        last.unwrap_or(events.len())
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
