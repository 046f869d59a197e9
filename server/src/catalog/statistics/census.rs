//! What a re-index counts among the events, since it reads them all anyway.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::unknown::UnknownShare;
use crate::catalog::events::{Event, Events};
use crate::store::{now_millis, sql, timestamp};

const DAYS: i64 = 90;
const DAY_MILLIS: i64 = 86_400_000;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Census {
    pub counted_at: Timestamp,
    pub all: UnknownShare,
    /// The 90 days that end with the latest event, oldest first. A day with no event is left out.
    pub days: Vec<DayOfEvents>,
    /// The events from before those days.
    pub earlier: u64,
    /// The events that have no time, or one in the future.
    pub undated: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DayOfEvents {
    /// In UTC.
    pub day: Date,
    pub events: u64,
}

pub struct CensusTaker {
    now: i64,
    all: UnknownShare,
    by_day: BTreeMap<i64, u64>,
    undated: u64,
}

impl Default for CensusTaker {
    fn default() -> Self {
        let (all, by_day, undated) = Default::default();
        Self { now: now_millis(), all, by_day, undated }
    }
}

impl CensusTaker {
    pub fn count(&mut self, event: &Event, is_known: bool) {
        self.all.count(&event.item, is_known);
        // A time with no offset may be hours ahead.
        let time = event.time.map(|time| time.as_millisecond());
        match time.filter(|&time| time < self.now + DAY_MILLIS) {
            Some(time) => *self.by_day.entry(time.div_euclid(DAY_MILLIS)).or_default() += 1,
            None => self.undated += 1,
        }
        if self.by_day.len() > DAYS as usize {
            self.by_day.pop_first();
        }
    }

    pub fn finish(self) -> Census {
        let Self { now, all, by_day, undated } = self;
        let first = by_day.last_key_value().map_or(0, |(last, _)| last - DAYS + 1);
        let days = Vec::from_iter(by_day.range(first..).map(|(day, &events)| DayOfEvents {
            day: TimeZone::UTC.to_datetime(timestamp(day * DAY_MILLIS)).date(),
            events,
        }));
        let earlier = all.events - undated - days.iter().map(|day| day.events).sum::<u64>();
        Census { counted_at: timestamp(now), all, days, earlier, undated }
    }
}

impl Events {
    pub async fn store_census(&self, census: &Census) -> Result<()> {
        let update = sql("UPDATE statistics SET census = $1").bind(serde_json::to_string(census)?);
        update.execute(&self.database).await.map(drop)
    }

    pub async fn census(&self) -> Result<Option<Census>> {
        let json: Option<String> =
            sql("SELECT census FROM statistics").value(&self.database).await?;
        Ok(json.as_deref().map(serde_json::from_str).transpose()?)
    }
}
