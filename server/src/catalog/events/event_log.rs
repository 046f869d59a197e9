//! The latest events without their users, in commit order. Servers follow it between generations.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{EventRow, Events};
use crate::store::{Transaction, sql};

/// A start replays no more events than this, and the table holds no more.
const KEPT: i64 = 250_000;
const EVENTS_PER_ROW: usize = 250;
const EVENTS_PER_PAGE: i64 = 500;

/// An event's item, type, weight, and time in Unix milliseconds.
#[derive(Serialize, Deserialize)]
pub struct EventDelta(
    pub String,
    pub Option<String>,
    pub Option<f64>,
    pub Option<i64>,
    #[serde(default)] pub Links,
);

/// How an event stands to the others of its user.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// That of a live event's row, by which an erasure finds it here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrival: Option<i64>,
    /// Whether the user liked the same item within an hour of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
    /// Whether the user came from another item in the same visit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_onward: bool,
    /// The likes that it forms pairs with, the latest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<EarlierLike>,
}

/// Its item, weight and moment, and whether it shares the event's basket.
#[derive(Serialize, Deserialize)]
pub struct EarlierLike(pub String, pub f32, pub i64, pub bool);

/// An offset that the log has not reached, and that the next [`append`] reaches.
pub async fn next_offset(transaction: &mut Transaction) -> Result<i64> {
    sql("SELECT activity + 1 FROM state").value(transaction).await
}

/// The offset moves on even with no events, so that later snapshots hold what the transaction stored.
pub async fn append(transaction: &mut Transaction, deltas: &[EventDelta]) -> Result<()> {
    let count = deltas.len().max(1) as i64;
    let last = sql("UPDATE state SET activity = activity + $1 RETURNING activity");
    let last: i64 = last.bind(count).value(&mut *transaction).await?;
    let mut number = last - count;
    for deltas in deltas.chunks(EVENTS_PER_ROW) {
        number += deltas.len() as i64;
        let row = sql("INSERT INTO activity (number, json) VALUES ($1, $2)").bind(number);
        row.bind(serde_json::to_string(&deltas)?).execute(&mut *transaction).await?;
    }
    sql("DELETE FROM activity WHERE number <= $1")
        .bind(last - KEPT)
        .execute(transaction)
        .await
        .map(drop)
}

/// Removes what these rows, which were deleted, have in the log. Only live events have links.
pub async fn remove(transaction: &mut Transaction, rows: &[EventRow]) -> Result<()> {
    let mut by_offset = BTreeMap::<i64, BTreeSet<i64>>::new();
    for row in rows.iter().filter(|row| row.is_live == Some(true)) {
        by_offset.entry(row.log_offset).or_default().insert(row.place.arrival);
    }
    for (mut offset, arrivals) in by_offset {
        // One call's events follow its offset, in the order of their arrival.
        let next = "SELECT number, json FROM activity WHERE number >= $1 ORDER BY number LIMIT 1";
        while let Some((number, json)) =
            sql(next).bind(offset).optional::<(i64, String)>(&mut *transaction).await?
        {
            let mut deltas: Vec<EventDelta> = serde_json::from_str(&json)?;
            let is_last = deltas.last().is_some_and(|EventDelta(.., links)| {
                links.arrival.is_none_or(|arrival| Some(&arrival) >= arrivals.last())
            });
            let is_removed = |EventDelta(.., links): &mut EventDelta| {
                links.arrival.is_some_and(|arrival| arrivals.contains(&arrival))
            };
            if deltas.extract_if(.., is_removed).count() > 0 {
                replace(transaction, number, &deltas).await?;
            }
            if is_last {
                break;
            }
            offset = number + 1;
        }
    }
    Ok(())
}

async fn replace(transaction: &mut Transaction, number: i64, deltas: &[EventDelta]) -> Result<()> {
    let change = match deltas {
        [] => sql("DELETE FROM activity WHERE number = $1").bind(number),
        _ => sql("UPDATE activity SET json = $2 WHERE number = $1")
            .bind(number)
            .bind(serde_json::to_string(deltas)?),
    };
    change.execute(transaction).await.map(drop)
}

/// Whether there was anything from before `cutoff`. An earlier like with no time counts as such.
fn drop_before(deltas: &mut Vec<EventDelta>, cutoff: i64) -> bool {
    let is_old = |EventDelta(.., time, _): &mut EventDelta| time.is_some_and(|time| time < cutoff);
    let mut dropped = deltas.extract_if(.., is_old).count();
    for EventDelta(.., links) in deltas {
        dropped += links.earlier.extract_if(.., |EarlierLike(.., at, _)| *at < cutoff).count();
    }
    dropped > 0
}

impl Events {
    /// The next events after the offset `number`, up to `latest`, and the offset that they reach.
    pub async fn event_log_after(
        &self,
        number: i64,
        latest: i64,
    ) -> Result<(Vec<EventDelta>, i64)> {
        let after = number.max(latest - KEPT);
        let until = latest.min(after + EVENTS_PER_PAGE);
        let rows =
            sql("SELECT json FROM activity WHERE number > $1 AND number <= $2 ORDER BY number");
        let mut deltas = Vec::new();
        for json in rows.bind(after).bind(until).values::<String>(&self.database).await? {
            deltas.extend(serde_json::from_str::<Vec<EventDelta>>(&json)?);
        }
        Ok((deltas, until))
    }

    /// Removes the events that have a time before `cutoff`, in Unix milliseconds.
    pub(in crate::catalog) async fn expire_event_log(&self, cutoff: i64) -> Result<()> {
        let mut after = 0;
        loop {
            let rows = sql("SELECT number, json FROM activity WHERE number > $1
                AND number <= (SELECT MIN(number) FROM activity WHERE number > $1) + $2 ORDER BY number");
            let rows: Vec<(i64, String)> =
                rows.bind(after).bind(EVENTS_PER_PAGE).all(&self.database).await?;
            let Some(&(last, _)) = rows.last() else { return Ok(()) };
            let mut shortened = Vec::new();
            for (number, json) in rows {
                if drop_before(&mut serde_json::from_str(&json)?, cutoff) {
                    shortened.push(number);
                }
            }
            if !shortened.is_empty() {
                let mut transaction = self.database.write().await?;
                for number in shortened {
                    // It is read again, so that what an erasure has just removed stays removed.
                    let row = sql("SELECT json FROM activity WHERE number = $1").bind(number);
                    if let Some((json,)) = row.optional::<(String,)>(&mut transaction).await? {
                        let mut deltas = serde_json::from_str(&json)?;
                        drop_before(&mut deltas, cutoff);
                        replace(&mut transaction, number, &deltas).await?;
                    }
                }
                transaction.commit().await?;
            }
            after = last;
        }
    }
}
