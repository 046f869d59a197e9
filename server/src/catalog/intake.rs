//! Takes in new events: past the departures, into the table, and on to the trend and the clicks.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::erasure::tombstones::{self, Disposition};
use super::events::{ROWS, insert, number, record, take_arrivals};
use super::{Event, EventPosition, EventWeights, Events, NumberedEvent, StoredEvent, clicks};
use crate::store::{Transaction, now_millis, sql, timestamp};

/// A user who comes back to an item more often within an hour adds no more to its trend.
const FULL_REPEATS: i64 = 10;
const HOUR: i64 = 3_600_000;

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct Added {
    pub added: u64,
    /// Those whose `id` was stored already.
    pub duplicates: u64,
    /// Those from before their user was erased, which are not stored.
    pub erased: u64,
}

/// How often a user has lately met an item.
type Repeats = HashMap<(String, String), i64>;

impl Events {
    /// Stores all of `events` or none. One with no time happens now.
    pub async fn add(&self, events: Vec<Event>, weights: &EventWeights) -> Result<Added> {
        let (repeats, given) = (self.repeats(&events).await?, events.len() as u64);
        let mut transaction = self.database.write().await?;
        let timed = events.iter().filter(|event| event.time.is_some());
        let tombstones = tombstones::of(&mut transaction, timed.map(|event| &*event.user)).await?;
        let (first, now) = (take_arrivals(&mut transaction, events.len()).await?, now_millis());
        let place = |(mut event, arrival): (Event, i64)| {
            let is_kept = event.time.is_none() || tombstones.apply(&mut event) == Disposition::Kept;
            let moment = event.time.get_or_insert(timestamp(now)).as_millisecond();
            is_kept.then_some(StoredEvent { event, place: EventPosition { moment, arrival } })
        };
        let kept = events.into_iter().zip(first..).filter_map(place).collect();
        let rows = number(&mut transaction, kept).await?;
        let added = self.store(&mut transaction, &rows, given, repeats, weights).await?;
        transaction.commit().await?;
        Ok(added)
    }

    /// Stores those of an import's rows that are not stored yet.
    pub async fn add_rows_within(
        &self,
        transaction: &mut Transaction,
        mut rows: Vec<NumberedEvent>,
        weights: &EventWeights,
    ) -> Result<Added> {
        let (given, users) = (rows.len() as u64, rows.iter().map(|row| &*row.stored.event.user));
        let tombstones = tombstones::of(transaction, users).await?;
        rows.retain_mut(|row| tombstones.apply(&mut row.stored.event) == Disposition::Kept);
        self.store(transaction, &rows, given, Repeats::new(), weights).await
    }

    async fn store(
        &self,
        transaction: &mut Transaction,
        rows: &[NumberedEvent],
        given: u64,
        mut repeats: Repeats,
        weights: &EventWeights,
    ) -> Result<Added> {
        let mut added = insert(transaction, rows).await?;
        let (count, kept) = (added.len() as u64, rows.len() as u64);
        let liked = added.iter().copied().filter(|event| weights.of(event) > 0.0);
        let ids = Vec::from_iter(liked.filter_map(|event| event.recommendation_id.as_deref()));
        clicks::credit(transaction, self.database.installation(), &ids).await?;
        added.retain(|event| {
            event.weight.is_none_or(|weight| weight > 0.0) && {
                let seen = repeats.entry((event.user.clone(), event.item.clone())).or_default();
                *seen += 1;
                *seen <= FULL_REPEATS
            }
        });
        record(transaction, &added).await?;
        Ok(Added { added: count, duplicates: kept - count, erased: given - kept })
    }

    async fn repeats(&self, events: &[Event]) -> Result<Repeats> {
        let mut repeats = Repeats::new();
        for events in events.chunks(ROWS) {
            let counts = sql("SELECT user_id, item, COUNT(*) FROM events
                WHERE moment > ? AND COALESCE(weight, 1) > 0 AND user_id IN");
            let counts = (counts.bind(now_millis() - HOUR))
                .list(events.iter().map(|event| &event.user))
                .push(" AND item IN")
                .list(events.iter().map(|event| &event.item))
                .push(" GROUP BY user_id, item")
                .kept_if(events.len() == 1);
            let counts: Vec<(String, String, i64)> = counts.all(&self.database).await?;
            let is_asked = |(user, item, _): &(String, String, i64)| {
                events.iter().any(|event| event.user == *user && event.item == *item)
            };
            repeats.extend(
                counts
                    .into_iter()
                    .filter(is_asked)
                    .map(|(user, item, count)| ((user, item), count)),
            );
        }
        Ok(repeats)
    }
}

impl std::ops::AddAssign for Added {
    fn add_assign(&mut self, other: Self) {
        self.added += other.added;
        self.duplicates += other.duplicates;
        self.erased += other.erased;
    }
}
