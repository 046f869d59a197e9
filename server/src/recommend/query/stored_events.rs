//! A user's stored events, cut down to what a request needs of them.

use anyhow::Result;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::behavior::NO_TIME;
use crate::budget::Reservation;
use crate::catalog::{EventPosition, EventWeights, Events, HistoryRow, PAGE_EVENTS};

/// How many of a user's latest events are scored. Earlier ones still keep their items off the page.
pub const SCORED_EVENTS: usize = 4000;
/// A page of ordinary events, as rows and parsed.
const PAGE_BYTES: u64 = PAGE_EVENTS as u64 * 512;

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

/// Reads events a page at a time. A page takes memory only during one of the `turns`, so requests
/// that wait for the database hold none.
#[derive(Clone, Copy)]
pub struct EventReader<'a> {
    pub events: &'a Events,
    pub turns: &'a Semaphore,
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
}

impl<'a> EventReader<'a> {
    /// To be held while a page is.
    pub(super) async fn turn(
        &self,
        memory: &Reservation,
    ) -> Result<(SemaphorePermit<'a>, Reservation)> {
        Ok((self.turns.acquire().await?, memory.beside(PAGE_BYTES)?))
    }

    /// The page of a user's events before `position`, which it moves on. That is `None` at the end.
    pub(super) async fn page(
        &self,
        user: &str,
        position: EventPosition,
    ) -> Result<(Vec<HistoryRow>, Option<EventPosition>)> {
        let page = self.events.of_user_before(user, position).await?;
        let last = page.last().filter(|_| page.len() == PAGE_EVENTS as usize);
        let next = last.map(|&(moment, arrival, ..)| EventPosition { moment, arrival });
        Ok((page, next))
    }

    /// `None` if the user has as many events as the query's depth, or more.
    pub async fn short_history(
        &self,
        query: &HistoryQuery,
        memory: &mut Reservation,
    ) -> Result<Option<StoredEvents>> {
        let (mut stored, mut position) = (StoredEvents::default(), EventPosition::END);
        for _ in 0..query.depth / PAGE_EVENTS as usize {
            let _turn = self.turn(memory).await?;
            let (page, next) = self.page(&query.user, position).await?;
            let counted = page.iter().filter_map(|row| Some((&*row.2, query.details(row)?)));
            stored.extend(counted, memory)?;
            let Some(next) = next else { return Ok(Some(stored)) };
            position = next;
        }
        memory.shrink_to(memory.bytes() - stored.reserved);
        Ok(None)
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

    pub fn count(&self) -> usize {
        self.details.len()
    }

    pub fn latest_first(&self) -> impl Iterator<Item = (&str, EventDetails)> {
        self.items.split('\0').zip(self.details.iter().copied())
    }
}
