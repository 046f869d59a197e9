//! Reads the stored events. They are kept by user, and for each user oldest first.

use anyhow::Result;

use super::{Event, guest_key};
use crate::store::{Database, Param, Sql, sql, timestamp};

pub const PAGE_EVENTS: u32 = 500;
/// The moment of an event that has no time, and follows none that has.
pub const EARLIEST: i64 = i64::MIN + 1;
pub(super) const COLUMNS: &str =
    "user_id, moment, arrival, item, time, kind, weight, basket, id, recommendation_id, value";

#[derive(Clone)]
pub struct Events {
    pub(in crate::catalog) database: Database,
}

/// An event's place in its user's history.
#[derive(Clone, Copy, Debug)]
pub struct EventPosition {
    /// Its time in Unix milliseconds. With none, that of the row before it in its file.
    pub moment: i64,
    /// Unique, and higher for later events.
    pub arrival: i64,
}

impl EventPosition {
    pub const START: Self = Self { moment: i64::MIN, arrival: 0 };
    pub const END: Self = Self { moment: i64::MAX, arrival: 0 };
}

pub struct StoredEvent {
    pub event: Event,
    pub place: EventPosition,
}

/// What a recommendation needs of an event: its moment, arrival, item, time, type and weight.
pub type HistoryRow = (i64, i64, String, Option<i64>, Text, Real);
pub(super) const HISTORY_COLUMNS: &str = "moment, arrival, item, time, kind, weight";

type Text = Option<String>;
type Real = Option<f64>;
type EventTuple = (String, i64, i64, String, Option<i64>, Text, Real, Text, Text, Text, Real);

impl Events {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
    }

    /// The events that follow `last`, or the very first.
    pub async fn after(&self, last: Option<&StoredEvent>) -> Result<Vec<StoredEvent>> {
        let (user, place) =
            last.map_or(("", EventPosition::START), |last| (&last.event.user, last.place));
        let rest = "(user_id, moment, arrival) > ($1, $2, $3) ORDER BY user_id, moment, arrival";
        self.page(select(rest, PAGE_EVENTS), user, place).await
    }

    /// Oldest first.
    pub async fn of_user_after(
        &self,
        user: &str,
        place: EventPosition,
        limit: u32,
    ) -> Result<Vec<StoredEvent>> {
        let later = "user_id = $1 AND (moment, arrival) > ($2, $3) ORDER BY moment, arrival";
        self.page(select(later, limit).kept_if(limit == PAGE_EVENTS), user, place).await
    }

    /// Newest first.
    pub async fn of_user_before(
        &self,
        user: &str,
        place: EventPosition,
    ) -> Result<Vec<HistoryRow>> {
        let earlier = sql(format!(
            "SELECT {} FROM (SELECT {HISTORY_COLUMNS} FROM events
            WHERE user_id = $1 AND (moment, arrival) < ($2, $3)
            ORDER BY moment DESC, arrival DESC LIMIT {PAGE_EVENTS}) AS page",
            self.database.rows_as_json(HISTORY_COLUMNS)
        ));
        let earlier = earlier.bind(user).bind(place.moment).bind(place.arrival);
        newest_first(&earlier.value::<String>(&self.database).await?)
    }

    /// For each of a few users, the latest events, newest first.
    pub async fn latest_of_users(
        &self,
        users: &[String],
        limit: u32,
    ) -> Result<Vec<Vec<HistoryRow>>> {
        let latest = sql(format!(
            "SELECT (SELECT {} FROM (SELECT {HISTORY_COLUMNS} FROM events WHERE user_id = column1
                ORDER BY moment DESC, arrival DESC LIMIT {limit}) AS page) FROM (VALUES",
            self.database.rows_as_json(HISTORY_COLUMNS)
        ));
        let wanted = (0u32..).zip(users).map(|(at, user)| [Param::from(user), at.into()]);
        let latest = latest.rows(wanted).push(") AS wanted ORDER BY column2").kept_if(true);
        let pages: Vec<String> = latest.values(&self.database).await?;
        pages.iter().map(|json| newest_first(json)).collect()
    }

    /// The next users in the order of their ids.
    pub async fn users_after(&self, user: &str) -> Result<Vec<String>> {
        let users = sql("SELECT DISTINCT user_id FROM events
            WHERE user_id > $1 AND SUBSTR(user_id, 1, LENGTH($3)) <> $3 ORDER BY user_id LIMIT $2");
        users.bind(user).bind(PAGE_EVENTS).bind(guest_key("")).values(&self.database).await
    }

    async fn page<'a>(
        &self,
        query: Sql<'a>,
        user: &'a str,
        place: EventPosition,
    ) -> Result<Vec<StoredEvent>> {
        read(query.bind(user).bind(place.moment).bind(place.arrival), &self.database).await
    }
}

fn newest_first(json: &str) -> Result<Vec<HistoryRow>> {
    let mut page: Vec<HistoryRow> = serde_json::from_str(json)?;
    page.sort_unstable_by_key(|&(moment, arrival, ..)| std::cmp::Reverse((moment, arrival)));
    Ok(page)
}

pub fn select<'a>(condition: &'static str, limit: u32) -> Sql<'a> {
    sql(format!("SELECT {COLUMNS} FROM events WHERE {condition} LIMIT {limit}"))
}

/// Runs a query that [`select`] began.
pub async fn read(query: Sql<'_>, database: &Database) -> Result<Vec<StoredEvent>> {
    Ok(query.all(database).await?.into_iter().map(stored).collect())
}

fn stored(
    (user, moment, arrival, item, time, kind, weight, basket, id, recommendation_id, value): EventTuple,
) -> StoredEvent {
    let time = time.map(timestamp);
    let event = Event { user, item, time, kind, weight, basket, id, recommendation_id, value };
    StoredEvent { event, place: EventPosition { moment, arrival } }
}
