//! A user's stored events, cut down to what a request needs of them.

use anyhow::Result;

use crate::behavior::NO_TIME;
use crate::budget::Reservation;
use crate::catalog::{EventWeights, HistoryRow};

/// How many of a user's latest events are scored. Earlier ones still keep their items off the page.
pub const SCORED_EVENTS: usize = 4000;

#[derive(Default)]
pub struct StoredEvents {
    /// The latest first, each ended by a NUL.
    items: String,
    details: Vec<EventDetails>,
    reserved: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventDetails {
    pub weight: f32,
    pub time: i64,
    /// An event of a type that was not asked for still says what the latest opinion is.
    pub is_in_history: bool,
}

/// Whose events a request reads, and how they count.
#[derive(Clone, PartialEq)]
pub struct HistoryQuery {
    pub user: String,
    /// With them, only the events of these types are in the history.
    pub types: Option<Vec<String>>,
    pub weights: EventWeights,
    /// Only so many of the latest events are scored.
    pub depth: usize,
}

impl HistoryQuery {
    /// `None` if the event counts for nothing.
    pub(super) fn details(&self, (.., time, kind, weight): &HistoryRow) -> Option<EventDetails> {
        let weight = self.weights.of_parts(kind.as_deref(), *weight);
        let is_wanted = |types: &[String]| kind.as_ref().is_some_and(|kind| types.contains(kind));
        let is_in_history = self.types.as_deref().is_none_or(is_wanted);
        (weight != 0.0).then_some(EventDetails {
            weight,
            time: time.unwrap_or(NO_TIME),
            is_in_history,
        })
    }

    /// The events that count for something, each with its item.
    pub(super) fn counted<'a>(
        &self,
        rows: &'a [HistoryRow],
    ) -> impl Iterator<Item = (&'a str, EventDetails)> {
        rows.iter().filter_map(|row| Some((&*row.2, self.details(row)?)))
    }
}

impl StoredEvents {
    /// Adds earlier events, the latest first. `memory` grows by what they take.
    pub(super) fn extend<'a>(
        &mut self,
        events: impl Iterator<Item = (&'a str, EventDetails)>,
        memory: &mut Reservation,
    ) -> Result<()> {
        for (item, details) in events {
            self.items.extend([item, "\0"]);
            self.details.push(details);
        }
        let held = self.items.capacity() + self.details.capacity() * size_of::<EventDetails>();
        Ok(memory.grow(held as u64 - std::mem::replace(&mut self.reserved, held as u64))?)
    }

    /// Gives back to `memory` what they took of it.
    pub(super) fn discard(self, memory: &mut Reservation) {
        memory.shrink_to(memory.bytes() - self.reserved);
    }

    pub fn count(&self) -> usize {
        self.details.len()
    }

    pub fn latest_first(&self) -> impl Iterator<Item = (&str, EventDetails)> {
        self.items.split('\0').zip(self.details.iter().copied())
    }
}
