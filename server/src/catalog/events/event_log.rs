//! The latest events without their users, in commit order. Servers follow it between generations.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Event, Events};
use crate::store::{Transaction, sql};

/// A start replays no more events than this, and the table holds no more.
const KEPT: i64 = 250_000;
const EVENTS_PER_ROW: usize = 250;
const EVENTS_PER_PAGE: i64 = 1000;

/// An event's item, type, weight, and time in Unix milliseconds.
#[derive(Serialize, Deserialize)]
pub struct EventDelta<T = String>(pub T, pub Option<T>, pub Option<f64>, pub Option<i64>);

/// An offset that the log has not reached, and that the next [`append`] reaches.
pub async fn next_offset(transaction: &mut Transaction) -> Result<i64> {
    sql("SELECT activity + 1 FROM state").value(transaction).await
}

/// The offset moves on even with no events, so that later snapshots hold what the transaction stored.
pub async fn append(transaction: &mut Transaction, events: &[&Event]) -> Result<()> {
    let count = events.len().max(1) as i64;
    let last = sql("UPDATE state SET activity = activity + $1 RETURNING activity");
    let last: i64 = last.bind(count).value(&mut *transaction).await?;
    let mut number = last - count;
    for events in events.chunks(EVENTS_PER_ROW) {
        number += events.len() as i64;
        let deltas =
            Vec::from_iter(events.iter().map(|Event { item, kind, weight, time, .. }| {
                EventDelta(item, kind.as_ref(), *weight, time.map(|time| time.as_millisecond()))
            }));
        let row = sql("INSERT INTO activity (number, json) VALUES ($1, $2)").bind(number);
        row.bind(serde_json::to_string(&deltas)?).execute(&mut *transaction).await?;
    }
    sql("DELETE FROM activity WHERE number <= $1")
        .bind(last - KEPT)
        .execute(transaction)
        .await
        .map(drop)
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
                let mut deltas: Vec<EventDelta> = serde_json::from_str(&json)?;
                if deltas
                    .extract_if(.., |EventDelta(.., time)| time.is_some_and(|time| time < cutoff))
                    .count()
                    > 0
                {
                    shortened.push((number, serde_json::to_string(&deltas)?));
                }
            }
            if !shortened.is_empty() {
                let mut transaction = self.database.write().await?;
                for (number, json) in shortened {
                    let update = sql("UPDATE activity SET json = $2 WHERE number = $1");
                    update.bind(number).bind(json).execute(&mut transaction).await?;
                }
                transaction.commit().await?;
            }
            after = last;
        }
    }
}
