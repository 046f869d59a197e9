//! How many items and events were stored, over time.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::store::{Database, sql, timestamp};

const MINUTE_MILLIS: i64 = 60_000;
const DAY_MINUTES: i64 = 24 * 60;
const KEPT_MINUTES: i64 = 90 * DAY_MINUTES;

type Row = (i64, i64, i64);

/// The counts hold until the next sample.
#[derive(Serialize, ToSchema)]
pub struct TotalsSample {
    pub time: Timestamp,
    pub items: i64,
    pub events: i64,
}

impl TotalsSample {
    /// A day by the minute, and the rest by the hour.
    pub const MOST: u64 = (DAY_MINUTES + KEPT_MINUTES / 60 + 61) as u64;

    /// Stores the counts if they have changed. Replicas may all do so, as it goes by the database's clock.
    pub async fn take(database: &Database) -> Result<()> {
        let is_current = sql("SELECT EXISTS (SELECT 1 FROM totals, state
            WHERE minute = (SELECT MAX(minute) FROM totals)
            AND totals.items = state.items AND totals.events = state.events)");
        if is_current.value(database).await? {
            return Ok(());
        }
        let mut transaction = database.write().await?;
        let sample = sql("INSERT INTO totals (minute, items, events)
            SELECT now / $1, items, events FROM state, clock WHERE TRUE ON CONFLICT (minute)
            DO UPDATE SET items = excluded.items, events = excluded.events RETURNING minute");
        let minute: i64 = sample.bind(MINUTE_MILLIS).value(&mut transaction).await?;
        let old = sql("DELETE FROM totals WHERE minute < $1 OR minute < $2 AND EXISTS (
            SELECT 1 FROM totals AS later
            WHERE later.minute > totals.minute AND later.minute < (totals.minute / 60 + 1) * 60)");
        old.bind(minute - KEPT_MINUTES)
            .bind(minute - DAY_MINUTES)
            .execute(&mut transaction)
            .await?;
        transaction.commit().await
    }

    /// Oldest first. The last has the counts of this moment.
    pub async fn all(database: &Database) -> Result<Vec<Self>> {
        let samples = sql("SELECT (minute + 1) * $1, items, events FROM totals ORDER BY minute");
        let samples: Vec<Row> = samples.bind(MINUTE_MILLIS).all(database).await?;
        let latest: Row = sql("SELECT now, items, events FROM state, clock").one(database).await?;
        // A row has the last counts of its minute, so it is dated at that minute's end.
        let sample = |(time, items, events): Row| Self {
            time: timestamp(time.min(latest.0)),
            items,
            events,
        };
        Ok(samples.into_iter().chain([latest]).map(sample).collect())
    }
}
