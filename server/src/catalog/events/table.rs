//! The stored events. They are kept by user, and for each user oldest first.

use std::collections::HashSet;

use anyhow::Result;

use super::Event;
use crate::store::{Database, Param, Sql, Transaction, sql, timestamp};

pub const PAGE_EVENTS: u32 = 500;
/// Where an event stands that has no time and follows none that has.
pub const EARLIEST: i64 = i64::MIN + 1;
/// Rows in one statement, well within the limit on its parameters.
pub(in crate::catalog) const ROWS: usize = 100;
const COLUMNS: &str =
    "user_id, moment, arrival, item, time, kind, weight, basket, id, recommendation_id";

#[derive(Clone)]
pub struct Events {
    pub(in crate::catalog) database: Database,
}

/// An event's place in its user's history.
#[derive(Clone, Copy, Debug)]
pub struct EventPosition {
    pub moment: i64,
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

/// An event, and how many identical ones come before it.
pub struct NumberedEvent {
    pub stored: StoredEvent,
    pub occurrence: i64,
}

type Text = Option<String>;
type EventRow = (String, i64, i64, String, Option<i64>, Text, Option<f64>, Text, Text, Text);

impl Events {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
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
    ) -> Result<Vec<StoredEvent>> {
        let earlier =
            "user_id = $1 AND (moment, arrival) < ($2, $3) ORDER BY moment DESC, arrival DESC";
        self.page(select(earlier, PAGE_EVENTS), user, place).await
    }

    /// The next users in the order of their ids.
    pub async fn users_after(&self, user: &str) -> Result<Vec<String>> {
        let users =
            sql("SELECT DISTINCT user_id FROM events WHERE user_id > $1 ORDER BY user_id LIMIT $2");
        users.bind(user).bind(PAGE_EVENTS).values(&self.database).await
    }

    /// Takes events from their users, and gives them to `heir` if there is one.
    pub(in crate::catalog) async fn remove(
        &self,
        page: Vec<StoredEvent>,
        merged_into: Option<&str>,
    ) -> Result<u64> {
        let (mut transaction, mut removed) = (self.database.write().await?, Vec::new());
        for stored in page {
            let EventPosition { moment, arrival } = stored.place;
            let delete =
                sql("DELETE FROM events WHERE user_id = $1 AND moment = $2 AND arrival = $3");
            let delete = delete.bind(&stored.event.user).bind(moment).bind(arrival);
            if delete.execute(&mut transaction).await? > 0 {
                removed.push(stored);
            }
        }
        let taken = removed.len() as u64;
        count(&mut transaction, -(taken as i64)).await?;
        if let Some(merged_into) = merged_into {
            removed.iter_mut().for_each(|stored| stored.event.user = merged_into.to_owned());
            let rows = number(&mut transaction, removed).await?;
            insert(&mut transaction, &rows).await?;
        }
        transaction.commit().await?;
        self.database.give_way().await;
        Ok(taken)
    }

    async fn page<'a>(
        &self,
        query: Sql<'a>,
        user: &'a str,
        place: EventPosition,
    ) -> Result<Vec<StoredEvent>> {
        let rows =
            query.bind(user).bind(place.moment).bind(place.arrival).all(&self.database).await?;
        Ok(rows.into_iter().map(stored).collect())
    }
}

pub(in crate::catalog) fn select<'a>(which: &'static str, limit: u32) -> Sql<'a> {
    sql(format!("SELECT {COLUMNS} FROM events WHERE {which} LIMIT {limit}"))
}

pub(in crate::catalog) fn stored(
    (user, moment, arrival, item, time, kind, weight, basket, id, recommendation_id): EventRow,
) -> StoredEvent {
    let time = time.map(timestamp);
    let event = Event { user, item, time, kind, weight, basket, id, recommendation_id };
    StoredEvent { event, place: EventPosition { moment, arrival } }
}

/// Makes each event the next occurrence of its content.
pub(in crate::catalog) async fn number(
    transaction: &mut Transaction,
    events: Vec<StoredEvent>,
) -> Result<Vec<NumberedEvent>> {
    let keys =
        Vec::from_iter(events.iter().map(|stored| (&*stored.event.user, stored.event.digest())));
    let mut next = std::collections::HashMap::<(&str, i64), i64>::new();
    for keys in keys.chunks(ROWS) {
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
    let numbered = |(stored, occurrence)| NumberedEvent { stored, occurrence };
    Ok(events.into_iter().zip(occurrences).map(numbered).collect())
}

/// Stores the rows whose id, and whose occurrence of their content, is new. Returns their events.
pub(in crate::catalog) async fn insert<'a>(
    transaction: &mut Transaction,
    rows: &'a [NumberedEvent],
) -> Result<Vec<&'a Event>> {
    let mut added = Vec::new();
    for rows in rows.chunks(ROWS) {
        let insert = sql(format!("INSERT INTO events ({COLUMNS}, digest, occurrence) VALUES"));
        let insert =
            insert.rows(rows.iter().map(params)).push(" ON CONFLICT DO NOTHING RETURNING arrival");
        let arrivals =
            insert.kept_if([1, ROWS].contains(&rows.len())).values(&mut *transaction).await?;
        let arrivals = HashSet::<i64>::from_iter(arrivals);
        let new = rows.iter().filter(|row| arrivals.contains(&row.stored.place.arrival));
        added.extend(new.map(|row| &row.stored.event));
    }
    count(transaction, added.len() as i64).await?;
    Ok(added)
}

fn params(
    NumberedEvent { stored: StoredEvent { event, place }, occurrence }: &NumberedEvent,
) -> [Param<'_>; 12] {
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
        event.digest().into(),
        (*occurrence).into(),
    ]
}

pub(in crate::catalog) async fn take_arrivals(
    transaction: &mut Transaction,
    count: usize,
) -> Result<i64> {
    let first = sql("UPDATE state SET arrivals = arrivals + $1 RETURNING arrivals - $1 + 1");
    first.bind(count as i64).value(transaction).await
}

async fn count(transaction: &mut Transaction, more: i64) -> Result<()> {
    sql("UPDATE state SET events = events + $1").bind(more).execute(transaction).await.map(drop)
}
