//! Writes to the events table.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::table::COLUMNS;
use super::{Event, EventPosition};
use crate::store::{Param, Transaction, sql};

/// Well within the limit on a statement's parameters.
pub const ROWS_PER_STATEMENT: usize = 100;

/// A whole row of the table. Its user, `digest` and `occurrence` are unique, which is how an import
/// recognises the events that are stored already.
#[derive(Clone)]
pub struct EventRow {
    pub event: Event,
    pub place: EventPosition,
    /// A hash of the content. That of a rating leaves out the weight, which depends on the scale.
    pub digest: i64,
    /// How many of the user's events with this digest come before it.
    pub occurrence: i64,
    /// Whether it was sent over HTTP, if that is known.
    pub is_live: Option<bool>,
    /// Snapshots hold the event from this offset of the event log on.
    pub log_offset: i64,
    /// Set when a merge moves the event, so that a snapshot can follow it.
    pub merge_number: Option<i64>,
    /// How much of its value is credited, and the id of the response that it is credited to.
    pub credited: Option<f64>,
    pub credited_to: Option<String>,
    /// Whether a file gave the time without an offset.
    pub has_local_time: bool,
    /// Whether a browser reported it, and the shop has not confirmed it or its value.
    pub is_from_browser: bool,
}

/// An event from a file.
pub struct ImportedEvent {
    pub row: EventRow,
    pub rated: Option<RatedRow>,
    pub former: Option<FormerIdentity>,
    pub void: Option<Void>,
}

/// How else a row with a rating may have been stored.
pub struct RatedRow {
    /// The weights that other flags or an earlier version gave it.
    pub other_weights: Vec<f64>,
    /// How many identical rows with the same rating come before it in its file.
    pub occurrence: i64,
}

/// How format 1, or an import that took other columns, stored a row.
#[derive(Clone, Serialize, Deserialize)]
pub struct FormerIdentity {
    pub user: String,
    pub digest: i64,
    pub occurrence: i64,
    /// No other row can have been stored so: the file is known, or only an id's spelling differs.
    pub is_certain: bool,
    /// The user stood for all guests, so its tombstones say nothing about this row.
    pub is_shared: bool,
    /// The item as the file spells it, such as `101.0`, if it is read otherwise now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spelt_item: Option<String>,
}

/// Why a row of a file is no event.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Void {
    /// It may be stored from when it was still a purchase.
    Cancelled,
    /// It may look just like the purchase that it undoes, or like any other event.
    NeverCounted,
}

impl EventRow {
    pub fn new(event: Event, place: EventPosition, is_live: Option<bool>) -> Self {
        let digest = event.digest();
        let (occurrence, log_offset, merge_number, credited, credited_to, has_local_time) =
            Default::default();
        Self {
            event,
            place,
            digest,
            occurrence,
            is_live,
            log_offset,
            merge_number,
            credited,
            credited_to,
            has_local_time,
            is_from_browser: false,
        }
    }

    /// Whether its weight comes from a rating.
    pub(super) fn is_rating(&self) -> bool {
        self.digest != self.event.digest()
    }

    pub(in crate::catalog) async fn is_stored(
        &self,
        transaction: &mut Transaction,
        user: &str,
    ) -> Result<bool> {
        let stored = sql("SELECT EXISTS
            (SELECT 1 FROM events WHERE user_id = $1 AND digest = $2 AND occurrence = $3)");
        stored.bind(user).bind(self.digest).bind(self.occurrence).value(transaction).await
    }

    fn params(&self) -> [Param<'_>; 20] {
        let Self { event, place, .. } = self;
        [
            (&event.user).into(),
            place.moment.into(),
            place.arrival.into(),
            (&event.item).into(),
            event.time.map(|time| time.as_millisecond()).into(),
            event.kind.as_ref().into(),
            event.weight.into(),
            event.basket.as_ref().into(),
            event.id.as_ref().into(),
            event.recommendation_id.as_ref().into(),
            event.value.into(),
            self.digest.into(),
            self.occurrence.into(),
            self.is_live.into(),
            self.log_offset.into(),
            self.merge_number.into(),
            self.credited.into(),
            self.credited_to.as_ref().into(),
            self.has_local_time.into(),
            self.is_from_browser.into(),
        ]
    }
}

/// Makes each row the next occurrence of its content, so that it is no duplicate.
pub async fn number_as_new(transaction: &mut Transaction, rows: &mut [EventRow]) -> Result<()> {
    let keys = Vec::from_iter(rows.iter().map(|row| (&*row.event.user, row.digest)));
    let mut next = HashMap::<(&str, i64), i64>::new();
    for keys in keys.chunks(ROWS_PER_STATEMENT) {
        let known = sql("SELECT (SELECT COALESCE(MAX(occurrence) + 1, 0) FROM events
            WHERE user_id = column1 AND digest = column2), column3 FROM (VALUES");
        let row =
            |(at, &(user, digest)): (u32, &(_, i64))| [Param::from(user), digest.into(), at.into()];
        let known =
            known.rows((0..).zip(keys).map(row)).push(") AS wanted").kept_if(keys.len() == 1);
        let known: Vec<(i64, i64)> = known.all(&mut *transaction).await?;
        next.extend(known.into_iter().map(|(occurrence, at)| (keys[at as usize], occurrence)));
    }
    let occurrences = Vec::from_iter(keys.iter().map(|key| {
        let next = next.entry(*key).or_default();
        std::mem::replace(next, *next + 1)
    }));
    rows.iter_mut().zip(occurrences).for_each(|(row, occurrence)| row.occurrence = occurrence);
    Ok(())
}

/// Stores the rows whose id, and whose occurrence of their content, is new. Returns those.
pub async fn insert<'a>(
    transaction: &mut Transaction,
    rows: &'a [EventRow],
) -> Result<Vec<&'a EventRow>> {
    let mut added = Vec::new();
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        let insert = sql(format!(
            "INSERT INTO events
             ({COLUMNS}, digest, occurrence, is_live, log_offset, merge_number, credited,
                credited_to, has_local_time, is_from_browser) VALUES"
        ));
        let insert = (insert.rows(rows.iter().map(EventRow::params)))
            .push(" ON CONFLICT DO NOTHING RETURNING arrival")
            .kept_if([1, ROWS_PER_STATEMENT].contains(&rows.len()));
        let arrivals = HashSet::<i64>::from_iter(insert.values(&mut *transaction).await?);
        added.extend(rows.iter().filter(|row| arrivals.contains(&row.place.arrival)));
    }
    add_to_count(transaction, added.len() as i64).await?;
    Ok(added)
}

/// Gives the stored events of imported rows the values that those have, which also confirms those
/// of browsers. Returns the user and the moment of each that has changed.
pub async fn correct_values(
    transaction: &mut Transaction,
    rows: &[&EventRow],
) -> Result<Vec<(String, i64)>> {
    let mut changed = Vec::new();
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        let values =
            rows.iter().map(|&&EventRow { ref event, digest, occurrence, is_live, .. }| {
                // Our own export only repeats what the browser said.
                let confirms = is_live == Some(false);
                [
                    Param::from(&event.user),
                    digest.into(),
                    occurrence.into(),
                    event.value.into(),
                    confirms.into(),
                ]
            });
        let update = sql("UPDATE events SET value = column4, is_from_browser = FALSE FROM (VALUES");
        let update = (update.rows(values))
            .push(") AS corrected WHERE user_id = column1 AND digest = column2")
            .push(" AND occurrence = column3 AND ")
            .push("(value IS NULL OR value <> column4 OR is_from_browser AND column5)")
            .push(" RETURNING user_id, moment")
            .kept_if(rows.len() == ROWS_PER_STATEMENT);
        changed.extend(update.all::<(String, i64)>(&mut *transaction).await?);
    }
    Ok(changed)
}

/// Returns the rows that were still there.
pub async fn delete(
    transaction: &mut Transaction,
    events: impl IntoIterator<Item = (Event, EventPosition)>,
) -> Result<Vec<EventRow>> {
    let mut deleted = Vec::new();
    for (event, place) in events {
        let delete = sql("DELETE FROM events WHERE user_id = $1 AND moment = $2 AND arrival = $3
            RETURNING digest, is_live, log_offset, credited, credited_to, has_local_time,
                is_from_browser");
        let delete = delete.bind(&event.user).bind(place.moment).bind(place.arrival);
        if let Some((
            digest,
            is_live,
            log_offset,
            credited,
            credited_to,
            has_local_time,
            is_from_browser,
        )) = delete.optional(&mut *transaction).await?
        {
            deleted.push(EventRow {
                digest,
                log_offset,
                credited,
                credited_to,
                has_local_time,
                is_from_browser,
                ..EventRow::new(event, place, is_live)
            });
        }
    }
    add_to_count(transaction, -(deleted.len() as i64)).await?;
    Ok(deleted)
}

/// The first of `count` new arrival numbers.
pub async fn take_arrivals(transaction: &mut Transaction, count: usize) -> Result<i64> {
    let first = sql("UPDATE state SET arrivals = arrivals + $1 RETURNING arrivals - $1 + 1");
    first.bind(count as i64).value(transaction).await
}

async fn add_to_count(transaction: &mut Transaction, more: i64) -> Result<()> {
    if more != 0 {
        sql("UPDATE state SET events = events + $1").bind(more).execute(transaction).await?;
    }
    Ok(())
}
