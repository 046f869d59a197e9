//! The stored events. They are kept by user, and for each user oldest first.

use anyhow::Result;
use jiff::Timestamp;

use sqlx::{AssertSqlSafe, FromRow, QueryBuilder, Row};

use super::Event;
use crate::store::{Backend, Connection, Database, timestamp};

pub const PAGE_EVENTS: u32 = 500;
/// Where an event stands that has no time and follows none that has.
pub const EARLIEST: i64 = i64::MIN + 1;
/// Rows in one statement, well within the limit on its parameters.
const ROWS: usize = 100;
const COLUMNS: &str =
    "user_id, moment, arrival, item, time, kind, weight, basket, id, recommendation_id";

#[derive(Clone)]
pub struct Events {
    database: Database,
}

/// An event's place in its user's history.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub moment: i64,
    pub arrival: i64,
}

impl Place {
    pub const START: Self = Self { moment: i64::MIN, arrival: 0 };
    pub const END: Self = Self { moment: i64::MAX, arrival: 0 };
}

pub struct StoredEvent {
    pub event: Event,
    pub place: Place,
}

/// A row of an import, and how many identical rows come before it in its file.
pub struct NumberedEvent {
    pub stored: StoredEvent,
    pub occurrence: i64,
}

impl Events {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
    }

    /// Stores all of `events` or none, and returns how many did not repeat an id.
    pub async fn add(&self, events: Vec<Event>) -> Result<u64> {
        let mut transaction = self.database.write().await?;
        let (first, mut added) = (take_arrivals(&mut transaction, events.len()).await?, 0);
        for (event, arrival) in events.into_iter().zip(first..) {
            let moment = event.time.map_or(EARLIEST, |time| time.as_millisecond());
            let stored = StoredEvent { event, place: Place { moment, arrival } };
            added += insert_next(&mut transaction, &stored).await?;
        }
        count(&mut transaction, added as i64).await?;
        transaction.commit().await?;
        Ok(added)
    }

    /// The first of `count` numbers that put events after all that have arrived so far.
    pub async fn reserve_arrivals(&self, count: usize) -> Result<i64> {
        let mut transaction = self.database.write().await?;
        let first = take_arrivals(&mut transaction, count).await?;
        transaction.commit().await?;
        Ok(first)
    }

    /// The events that follow `last`, or the very first.
    pub async fn after(&self, last: Option<&StoredEvent>) -> Result<Vec<StoredEvent>> {
        let (user, place) = last.map_or(("", Place::START), |last| (&last.event.user, last.place));
        let rest = "(user_id, moment, arrival) > ($1, $2, $3) ORDER BY user_id, moment, arrival";
        self.page(rest, user, place, PAGE_EVENTS).await
    }

    /// Oldest first.
    pub async fn of_user_after(
        &self,
        user: &str,
        place: Place,
        limit: u32,
    ) -> Result<Vec<StoredEvent>> {
        let later = "user_id = $1 AND (moment, arrival) > ($2, $3) ORDER BY moment, arrival";
        self.page(later, user, place, limit).await
    }

    /// Newest first.
    pub async fn of_user_before(&self, user: &str, place: Place) -> Result<Vec<StoredEvent>> {
        let earlier =
            "user_id = $1 AND (moment, arrival) < ($2, $3) ORDER BY moment DESC, arrival DESC";
        self.page(earlier, user, place, PAGE_EVENTS).await
    }

    /// The next users in the order of their ids.
    pub async fn users_after(&self, user: &str) -> Result<Vec<String>> {
        let users = sqlx::query_scalar(
            "SELECT DISTINCT user_id FROM events WHERE user_id > $1 ORDER BY user_id LIMIT $2",
        );
        Ok(users.bind(user).bind(i64::from(PAGE_EVENTS)).fetch_all(self.database.reader()).await?)
    }

    /// Takes all events from a user, and gives them to `heir` if there is one. It goes a page at a
    /// time, so after a failure a second call completes it.
    pub async fn take_from(&self, user: &str, heir: Option<&str>) -> Result<u64> {
        let mut taken = 0;
        loop {
            let page = self.of_user_after(user, Place::START, PAGE_EVENTS).await?;
            if page.is_empty() {
                return Ok(taken);
            }
            taken += self.remove(page, heir).await?;
        }
    }

    /// Removes the events that have a time before `cutoff`.
    pub async fn expire(&self, cutoff: Timestamp) -> Result<u64> {
        let (mut user, mut expired) = (String::new(), 0);
        let cutoff = Place { moment: cutoff.as_millisecond(), arrival: 0 };
        loop {
            let old = "user_id >= $1 AND time < $2 AND arrival >= $3 ORDER BY user_id";
            let page = self.page(old, &user, cutoff, PAGE_EVENTS).await?;
            let Some(last) = page.last() else { return Ok(expired) };
            user.clone_from(&last.event.user);
            expired += self.remove(page, None).await?;
        }
    }

    async fn remove(&self, page: Vec<StoredEvent>, heir: Option<&str>) -> Result<u64> {
        let (mut transaction, mut removed, mut kept) = (self.database.write().await?, 0, 0);
        for mut stored in page {
            let Place { moment, arrival } = stored.place;
            let delete = sqlx::query(
                "DELETE FROM events WHERE user_id = $1 AND moment = $2 AND arrival = $3",
            );
            let delete = delete.bind(&stored.event.user).bind(moment).bind(arrival);
            let found = delete.execute(&mut *transaction).await?.rows_affected();
            removed += found;
            if let Some(heir) = heir.filter(|_| found > 0) {
                stored.event.user = heir.to_owned();
                kept += insert_next(&mut transaction, &stored).await?;
            }
        }
        count(&mut transaction, kept as i64 - removed as i64).await?;
        transaction.commit().await?;
        self.database.give_way().await;
        Ok(removed)
    }

    async fn page(
        &self,
        which: &'static str,
        user: &str,
        Place { moment, arrival }: Place,
        limit: u32,
    ) -> Result<Vec<StoredEvent>> {
        let sql = format!("SELECT {COLUMNS} FROM events WHERE {which} LIMIT $4");
        let page = sqlx::query_as(AssertSqlSafe(sql)).bind(user).bind(moment).bind(arrival);
        Ok(page.bind(i64::from(limit)).fetch_all(self.database.reader()).await?)
    }
}

/// Stores those of an import's rows that are not stored yet, and returns how many those were.
pub async fn add_rows_within(connection: &mut Connection, rows: &[NumberedEvent]) -> Result<u64> {
    let mut added = 0;
    for rows in rows.chunks(ROWS) {
        let mut insert = start_insert();
        insert.push_values(rows, |mut values, NumberedEvent { stored, occurrence }| {
            bind(&mut values, stored);
            values.push_bind(occurrence);
        });
        let insert = insert.push(" ON CONFLICT DO NOTHING").build().persistent(rows.len() == ROWS);
        added += insert.execute(&mut *connection).await?.rows_affected();
    }
    count(connection, added as i64).await?;
    Ok(added)
}

/// Stores the event as the next occurrence of its content. Returns 0 if its id is taken, else 1.
async fn insert_next(connection: &mut Connection, stored: &StoredEvent) -> Result<u64> {
    let mut insert = start_insert();
    bind(&mut insert.push("VALUES (").separated(", "), stored);
    insert.push(", (SELECT COALESCE(MAX(occurrence) + 1, 0) FROM events WHERE user_id = ");
    insert.push_bind(&stored.event.user).push(" AND digest = ").push_bind(stored.event.digest());
    Ok(insert.push(")) ON CONFLICT DO NOTHING").build().execute(connection).await?.rows_affected())
}

fn start_insert() -> QueryBuilder<Backend> {
    QueryBuilder::new(format!("INSERT INTO events ({COLUMNS}, digest, occurrence) "))
}

fn bind(
    values: &mut sqlx::query_builder::Separated<'_, Backend, &'static str>,
    StoredEvent { event, place }: &StoredEvent,
) {
    values.push_bind(&event.user).push_bind(place.moment).push_bind(place.arrival);
    values.push_bind(&event.item).push_bind(event.time.map(|time| time.as_millisecond()));
    values.push_bind(&event.kind).push_bind(event.weight).push_bind(&event.basket);
    values.push_bind(&event.id).push_bind(&event.recommendation_id).push_bind(event.digest());
}

async fn take_arrivals(connection: &mut Connection, count: usize) -> Result<i64> {
    let first =
        sqlx::query_scalar("UPDATE state SET arrivals = arrivals + $1 RETURNING arrivals - $1 + 1");
    Ok(first.bind(count as i64).fetch_one(connection).await?)
}

async fn count(connection: &mut Connection, more: i64) -> Result<()> {
    sqlx::query("UPDATE state SET events = events + $1").bind(more).execute(connection).await?;
    Ok(())
}

impl FromRow<'_, <Backend as sqlx::Database>::Row> for StoredEvent {
    fn from_row(row: &<Backend as sqlx::Database>::Row) -> sqlx::Result<Self> {
        let event = Event {
            user: row.try_get(0)?,
            item: row.try_get(3)?,
            time: row.try_get::<Option<i64>, _>(4)?.map(timestamp),
            kind: row.try_get(5)?,
            weight: row.try_get(6)?,
            basket: row.try_get(7)?,
            id: row.try_get(8)?,
            recommendation_id: row.try_get(9)?,
        };
        Ok(Self { event, place: Place { moment: row.try_get(1)?, arrival: row.try_get(2)? } })
    }
}
