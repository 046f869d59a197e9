//! Stores new events: checks the tombstones, drops duplicates, credits the rest to placements and
//! adds them to the event log.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::clicks::Attribution;
use super::erasure::tombstones::{TimeSource, Tombstones};
use super::events::links::StoredLikes;
use super::events::{baskets, event_log, guests, ratings, refunds, rereading, write};
use super::{Event, EventPosition, EventRow, EventWeights, Events, ImportedEvent};
use crate::error::{ApiError, ErrorCode};
use crate::store::{Transaction, now_millis, timestamp};

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct Added {
    pub added: u64,
    /// Those whose `id` was stored already, or whose line of a basket was.
    pub duplicates: u64,
    /// Those from before their user was erased, which are not stored.
    pub erased: u64,
    /// Imported rows that were stored otherwise, such as ratings with another weight.
    #[serde(skip)]
    pub corrected: u64,
    /// Stored events that an import has shown to be void, such as those of a cancelled order.
    #[serde(skip)]
    pub removed: u64,
}

/// The events of one request. All are stored or none, and one with no time happens now.
#[derive(Clone)]
pub struct LiveCall {
    pub events: Vec<Event>,
    /// Only the placements that trust browsers then count the values.
    pub is_from_browser: bool,
}

impl Events {
    /// One call from a back end.
    #[cfg(test)]
    pub async fn add(&self, events: Vec<Event>, weights: &EventWeights) -> Result<Added> {
        let call = LiveCall { events, is_from_browser: false };
        Ok(self.add_calls(vec![call], weights).await.remove(0)?)
    }

    /// Stores the calls in one transaction, and gives the outcome of each. If the database refuses
    /// that, each gets a transaction of its own, so that a bad call fails alone.
    pub async fn add_calls(
        &self,
        calls: Vec<LiveCall>,
        weights: &EventWeights,
    ) -> Vec<Result<Added, ApiError>> {
        let (mut outcomes, mut groups) = (Vec::new(), vec![calls]);
        while let Some(calls) = groups.pop().filter(|calls| !calls.is_empty()) {
            let (count, mut copy) = (calls.len(), (calls.len() > 1).then(|| calls.clone()));
            let stored = async {
                let mut transaction = self.database.write().await?;
                let added = self.add_live(&mut transaction, calls, weights).await?;
                // A commit that fails may still have stored them.
                copy = None;
                transaction.commit().await.map(|()| added)
            };
            let is_own_fault = |error: &ApiError| {
                ![ErrorCode::Unavailable, ErrorCode::Overloaded].contains(&error.code)
            };
            match (stored.await.map_err(ApiError::from), copy) {
                (Ok(added), _) => outcomes.extend(added.into_iter().map(Ok)),
                (Err(error), Some(calls)) if is_own_fault(&error) => {
                    groups.extend(calls.into_iter().rev().map(|call| vec![call]));
                }
                (Err(error), _) => outcomes.extend(vec![Err(error); count]),
            }
        }
        outcomes
    }

    async fn add_live(
        &self,
        transaction: &mut Transaction,
        calls: Vec<LiveCall>,
        weights: &EventWeights,
    ) -> Result<Vec<Added>> {
        let given = || calls.iter().flat_map(|call| &call.events);
        let timed =
            Vec::from_iter(given().filter(|event| event.time.is_some()).map(|event| &*event.user));
        let tombstones = Tombstones::of(transaction, timed.into_iter()).await?;
        let first = write::take_arrivals(transaction, given().count()).await?;
        let (now, mut arrivals) = (timestamp(now_millis()), first..);
        let (mut rows, mut outcomes, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for LiveCall { events, is_from_browser } in calls {
            let (count, before) = (events.len() as u64, rows.len());
            let row = |(mut event, arrival): (Event, i64)| {
                if event.time.is_some() {
                    event.user = tombstones.owner(&event, TimeSource::Live)?.to_owned();
                }
                let moment = event.time.get_or_insert(now).as_millisecond();
                let row = EventRow::new(event, EventPosition { moment, arrival }, Some(true));
                Some(EventRow { is_from_browser, ..row })
            };
            rows.extend(events.into_iter().zip(&mut arrivals).filter_map(row));
            let kept = (rows.len() - before) as u64;
            outcomes.push(Added { duplicates: kept, erased: count - kept, ..Added::default() });
            ends.push(arrivals.start);
        }
        let known = baskets::take_known(transaction, &mut rows).await?;
        write::number_as_new(transaction, &mut rows).await?;
        let stored = StoredLikes::around(transaction, &rows, weights).await?;
        let added = insert(transaction, &mut rows, stored, weights).await?;
        let mut attribution = Attribution::new(&self.database, weights);
        attribution.of_new(&added);
        attribution.of_matched(&known);
        attribution.credit(transaction).await?;
        for row in added {
            let outcome = &mut outcomes[ends.partition_point(|&end| end <= row.place.arrival)];
            (outcome.added, outcome.duplicates) = (outcome.added + 1, outcome.duplicates - 1);
        }
        Ok(outcomes)
    }

    /// The first of `count` numbers that put an import's events after all that have arrived so far.
    pub async fn reserve_arrivals(&self, count: usize) -> Result<i64> {
        let mut transaction = self.database.write().await?;
        let first = write::take_arrivals(&mut transaction, count).await?;
        transaction.commit().await?;
        Ok(first)
    }

    /// Stores those of an import's events that are not stored yet. The lines of one basket must
    /// come in one call.
    pub async fn add_imported(
        &self,
        transaction: &mut Transaction,
        events: Vec<ImportedEvent>,
        weights: &EventWeights,
    ) -> Result<Added> {
        let count = |events: &[ImportedEvent]| {
            events.iter().filter(|event| event.void.is_none()).count() as u64
        };
        let given = count(&events);
        let mut events = apply_tombstones(transaction, events).await?;
        let kept = count(&events);
        refunds::number_apart(transaction, events.iter_mut().map(|event| &mut event.row)).await?;
        let mended = rereading::mend(transaction, &mut events).await?;
        let mut events = without_overlap(events);
        let corrected = mended.replaced + ratings::correct(transaction, &events).await?;
        ratings::drop_exported(transaction, &mut events).await?;
        let mut rows = Vec::from_iter(events.into_iter().map(|event| event.row));
        guests::give_to_buyers(transaction, &rows).await?;
        let sent_live = baskets::take_sent_live(transaction, &mut rows).await?;
        let added = insert(transaction, &mut rows, StoredLikes::default(), weights).await?;
        let new = HashSet::<_>::from_iter(added.iter().map(|row| row.place.arrival));
        let mut attribution = Attribution::new(&self.database, weights);
        attribution.of_new(&added);
        attribution.of_removed(&mended.removed);
        attribution.credit(transaction).await?;

        let known = rows.iter().filter(|row| !new.contains(&row.place.arrival)).chain(&sent_live);
        let valued = Vec::from_iter(known.filter(|row| row.event.value.is_some()));
        let revalued = write::correct_values(transaction, &valued).await?;
        let mut attribution = Attribution::new(&self.database, weights);
        revalued.iter().for_each(|(user, moment)| attribution.review(user, *moment));
        attribution.credit(transaction).await?;
        let added = new.len() as u64;
        let duplicates = kept.saturating_sub(added + corrected);
        Ok(Added { added, duplicates, erased: given - kept, corrected, removed: mended.voided })
    }
}

/// Returns the rows that were new.
async fn insert<'a>(
    transaction: &mut Transaction,
    rows: &'a mut [EventRow],
    stored: StoredLikes,
    weights: &EventWeights,
) -> Result<Vec<&'a EventRow>> {
    let log_offset = event_log::next_offset(transaction).await?;
    rows.iter_mut().for_each(|row| row.log_offset = log_offset);
    let added = write::insert(transaction, rows).await?;
    if !added.is_empty() {
        event_log::append(transaction, &stored.deltas(&added, weights)).await?;
    }
    Ok(added)
}

/// Drops the events of erased users, and gives those of merged visitors to their users.
async fn apply_tombstones(
    transaction: &mut Transaction,
    events: Vec<ImportedEvent>,
) -> Result<Vec<ImportedEvent>> {
    let formers = events.iter().filter_map(|event| Some(&*event.former.as_ref()?.user));
    let users = Vec::from_iter(events.iter().map(|event| &*event.row.event.user).chain(formers));
    let tombstones = Tombstones::of(transaction, users.into_iter()).await?;
    let mut kept = Vec::with_capacity(events.len());
    for mut event in events {
        // The user may have been erased or merged under the id that the row was stored with.
        if let Some(former) = event.former.as_mut().filter(|former| !former.is_shared) {
            let as_stored = Event { user: former.user.clone(), ..event.row.event.clone() };
            let is_respelled = former.user != event.row.event.user;
            let source = match is_respelled && event.row.has_local_time {
                true => TimeSource::FileWithoutOffset,
                false => TimeSource::FileWithOffset,
            };
            let Some(owner) = tombstones.owner(&as_stored, source) else { continue };
            if owner != former.user {
                owner.clone_into(&mut former.user);
                if is_respelled {
                    owner.clone_into(&mut event.row.event.user);
                }
            }
        }
        let row = &event.row;
        let mut owner = tombstones.owner(&row.event, TimeSource::FileWithOffset);
        if row.has_local_time
            && let Some(as_utc) = owner
            && let earliest = tombstones.owner(&row.event, TimeSource::FileWithoutOffset)
            && earliest != owner
            // An event that is stored already must not be copied to a second user.
            && !row.is_stored(transaction, as_utc).await?
        {
            owner = earliest;
        }
        if let Some(owner) = owner.map(String::from) {
            event.row.event.user = owner;
            kept.push(event);
        }
    }
    Ok(kept)
}

/// Keeps once each row that several files have. Of its ratings, the last holds.
fn without_overlap(events: Vec<ImportedEvent>) -> Vec<ImportedEvent> {
    let (mut kept, mut indexes) = (Vec::<ImportedEvent>::new(), HashMap::new());
    for event in events {
        match indexes.entry((event.row.event.user.clone(), event.row.digest, event.row.occurrence))
        {
            Entry::Vacant(free) => {
                free.insert(kept.len());
                kept.push(event);
            }
            Entry::Occupied(first) if event.rated.is_some() => {
                let first = &mut kept[*first.get()];
                (first.row.event.weight, first.rated) = (event.row.event.weight, event.rated);
            }
            Entry::Occupied(_) => {}
        }
    }
    kept
}

impl std::ops::AddAssign for Added {
    fn add_assign(&mut self, other: Self) {
        self.added += other.added;
        self.duplicates += other.duplicates;
        self.erased += other.erased;
        self.corrected += other.corrected;
        self.removed += other.removed;
    }
}
