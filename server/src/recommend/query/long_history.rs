//! The summary of a history that is too long to read for each request: its latest events, and its
//! opinion on every item.

use std::collections::BTreeMap;

use anyhow::Result;

use super::opinions::{Opinions, Place};
use super::stored_events::{EventDetails, HistoryQuery, SCORED_EVENTS, StoredEvents};
use crate::budget::Reservation;
use crate::catalog::HistoryRow;
use crate::store::Scratch;

/// Of one of the latest events, beside its item's name. A tree's nodes are half full at worst.
const EVENT_BYTES: u64 = 2 * size_of::<(Place, Box<str>, EventDetails)>() as u64 + 16;

pub struct LongHistory {
    query: HistoryQuery,
    /// Those of other types, and those in the history. The first must not push out the second.
    latest: [BTreeMap<Place, (Box<str>, EventDetails)>; 2],
    pub opinions: Opinions,
    memory: Reservation,
}

impl LongHistory {
    pub fn new(query: &HistoryQuery, scratch: &Scratch, memory: Reservation) -> Result<Self> {
        let (query, opinions) = (query.clone(), Opinions::new(scratch)?);
        Ok(Self { query, latest: Default::default(), opinions, memory })
    }

    /// The events may come in any order, and more than once.
    pub fn add(&mut self, events: &[HistoryRow]) -> Result<()> {
        let bytes_of = |item: &str| EVENT_BYTES + item.len() as u64;
        for event @ &(moment, arrival, ref item, ..) in events {
            let Some(details) = self.query.details(event) else { continue };
            let place = [moment, arrival];
            self.opinions.add(item, place, details)?;
            let latest = &mut self.latest[usize::from(details.is_in_history)];
            let most = if details.is_in_history { usize::MAX } else { SCORED_EVENTS };
            let is_full = latest.len() == self.query.depth.min(most);
            let is_too_old = is_full && latest.keys().next().is_some_and(|&first| place < first);
            if is_too_old || latest.contains_key(&place) {
                continue;
            }
            self.memory.grow(bytes_of(item))?;
            latest.insert(place, (item.as_str().into(), details));
            if is_full && let Some((_, (oldest, _))) = latest.pop_first() {
                self.memory.shrink_to(self.memory.bytes() - bytes_of(&oldest));
            }
        }
        Ok(())
    }

    /// `memory` grows by what they take.
    pub fn latest_events(&self, memory: &mut Reservation) -> Result<StoredEvents> {
        let mut latest = Vec::from_iter(self.latest.iter().flatten());
        latest.sort_by_key(|&(place, _)| place);
        let events = latest.into_iter().rev().map(|(&place, (item, event))| {
            // The like may be of another type, and no longer among these.
            let is_undone = event.weight < 0.0 && self.opinions.is_liked_after(item, place);
            (&**item, EventDetails { is_in_history: event.is_in_history && !is_undone, ..*event })
        });
        let mut stored = StoredEvents::default();
        stored.extend(events, memory)?;
        Ok(stored)
    }

    pub fn bytes(&self) -> u64 {
        self.memory.bytes()
    }
}
