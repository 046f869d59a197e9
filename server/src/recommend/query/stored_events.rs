//! A user's stored events, cut down to what a request needs of them.

use anyhow::Result;
use tokio::sync::Semaphore;

use crate::behavior::NO_TIME;
use crate::budget::Reservation;
use crate::catalog::{EventPosition, EventWeights, Events, PAGE_EVENTS};

/// A page of ordinary events, as rows and parsed.
const PAGE_BYTES: u64 = PAGE_EVENTS as u64 * 512;

#[derive(Default)]
pub struct StoredEvents {
    /// The latest first, each ended by a NUL.
    items: String,
    details: Vec<EventDetails>,
}

#[derive(Clone, Copy)]
pub struct EventDetails {
    pub weight: f32,
    pub time: i64,
    /// An event of a type that was not asked for still says what the latest opinion is.
    pub is_in_history: bool,
}

impl StoredEvents {
    /// With `types`, only the events of those types are in the history. A page takes memory only
    /// during one of the `turns`, so requests that wait for the database hold none.
    pub async fn read(
        events: &Events,
        turns: &Semaphore,
        user: &str,
        types: Option<&[String]>,
        weights: &EventWeights,
        memory: &mut Reservation,
    ) -> Result<Self> {
        let (mut stored, mut position, mut reserved) = (Self::default(), EventPosition::END, 0);
        loop {
            let _turn = turns.acquire().await?;
            let _page = memory.beside(PAGE_BYTES)?;
            let page = events.of_user_before(user, position).await?;
            for &(moment, arrival, ref item, time, ref kind, weight) in &page {
                let weight = weights.of_parts(kind.as_deref(), weight);
                let is_wanted =
                    |types: &[String]| kind.as_ref().is_some_and(|kind| types.contains(kind));
                if weight != 0.0 {
                    let (time, is_in_history) =
                        (time.unwrap_or(NO_TIME), types.is_none_or(is_wanted));
                    stored.items.extend([item, "\0"]);
                    stored.details.push(EventDetails { weight, time, is_in_history });
                }
                position = EventPosition { moment, arrival };
            }
            let held = (stored.items.capacity()
                + stored.details.capacity() * size_of::<EventDetails>())
                as u64;
            memory.grow(held - std::mem::replace(&mut reserved, held))?;
            if page.len() < PAGE_EVENTS as usize {
                return Ok(stored);
            }
        }
    }

    pub fn count(&self) -> usize {
        self.details.len()
    }

    pub fn latest_first(&self) -> impl Iterator<Item = (&str, EventDetails)> {
        self.items.split('\0').zip(self.details.iter().copied())
    }
}
