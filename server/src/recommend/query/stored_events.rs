//! A user's stored events, cut down to what a request needs of them.

use anyhow::Result;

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
    /// With `types`, only the events of those types are in the history.
    pub async fn read(
        events: &Events,
        user: &str,
        types: Option<&[String]>,
        weights: &EventWeights,
        memory: &mut Reservation,
    ) -> Result<Self> {
        let (mut stored, mut position, mut reserved) = (Self::default(), EventPosition::END, 0);
        let _page = memory.beside(PAGE_BYTES)?;
        loop {
            let page = events.of_user_before(user, position).await?;
            for row in &page {
                let (event, weight) = (&row.event, weights.of(&row.event));
                let is_wanted =
                    |types: &[String]| event.kind.as_ref().is_some_and(|kind| types.contains(kind));
                if weight != 0.0 {
                    let time = event.time.map_or(NO_TIME, |time| time.as_millisecond());
                    let is_in_history = types.is_none_or(is_wanted);
                    stored.items.extend([&event.item, "\0"]);
                    stored.details.push(EventDetails { weight, time, is_in_history });
                }
                position = row.place;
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
