//! A user who was erased, or merged into another, leaves a tombstone: a hash of the id, and a time.
//! It keeps an import of older events from undoing the change.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::catalog::user_hash::UserHash;
use crate::catalog::{Event, Events, PAGE_EVENTS};
use crate::store::{Transaction, now_millis, sql, timestamp};

const HOUR: i64 = 3_600_000;
/// No time zone is further ahead of UTC.
const LARGEST_OFFSET: i64 = 14 * HOUR;
/// A live event whose time is this near to the clock has just happened.
const CLOCK_SKEW: i64 = HOUR / 12;

/// As it is exported.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserTombstone {
    /// The SHA-256 of the user's id, in hexadecimal.
    pub user_sha256: String,
    /// If set, it covers only the times from here on: those of events that were dated in the future.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// It covers the events up to this time, and those with none.
    pub until: Timestamp,
    /// With none, the events were erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged_into: Option<String>,
}

#[derive(sqlx::FromRow)]
struct TombstoneRow {
    hash: String,
    since: Option<i64>,
    until: i64,
    #[sqlx(rename = "heir")]
    merged_into: Option<String>,
}

/// Those of some users, by their hashes, the earliest first.
pub struct Tombstones(HashMap<String, Vec<TombstoneRow>>);

/// Where an event's time came from.
#[derive(Clone, Copy, PartialEq)]
pub enum TimeSource {
    Live,
    FileWithOffset,
    /// It was read as UTC, and may be in any zone. In doubt, it counts as before the tombstone.
    FileWithoutOffset,
}

impl Tombstones {
    pub async fn of<'a>(
        transaction: &mut Transaction,
        users: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        let hashes = Vec::from_iter(BTreeSet::from_iter(users).into_iter().map(UserHash::of));
        Self::of_hashes(transaction, &hashes).await
    }

    /// Each hash must come once.
    pub async fn of_hashes(transaction: &mut Transaction, users: &[UserHash]) -> Result<Self> {
        let (any, mut found) =
            (sql("SELECT EXISTS (SELECT 1 FROM departures)"), HashMap::<_, Vec<_>>::new());
        if users.is_empty() || !any.value::<bool>(&mut *transaction).await? {
            return Ok(Self(found));
        }
        for users in users.chunks(ROWS_PER_STATEMENT) {
            let rows = sql("SELECT hash, since, until, heir FROM departures WHERE hash IN");
            let rows = rows.list(users.iter().map(UserHash::hex)).push(" ORDER BY until");
            for row in rows.all::<TombstoneRow>(&mut *transaction).await? {
                found.entry(row.hash.clone()).or_default().push(row);
            }
        }
        Ok(Self(found))
    }

    /// The user that the event belongs to now. `None` if it was erased.
    pub fn owner<'a>(&'a self, event: &'a Event, source: TimeSource) -> Option<&'a str> {
        let time = event.time.map_or(i64::MIN, |time| time.as_millisecond());
        if self.0.is_empty() {
            return Some(&event.user);
        }
        Some(self.heir(UserHash::of(&event.user), time, source)?.unwrap_or(&event.user))
    }

    /// Who has taken over what the user did at that time, if anyone has. `None` if it was erased.
    pub fn heir(&self, user: UserHash, time: i64, source: TimeSource) -> Option<Option<&str>> {
        let all = self.0.get(&user.hex()).into_iter().flatten();
        let mut covering = all.filter(|tombstone| tombstone.covers(time, source));
        if covering.clone().any(|tombstone| tombstone.merged_into.is_none()) {
            return None;
        }
        Some(covering.find_map(|tombstone| tombstone.merged_into.as_deref()))
    }
}

impl TombstoneRow {
    fn covers(&self, time: i64, source: TimeSource) -> bool {
        match (self.since, source) {
            (None, TimeSource::FileWithoutOffset) => time <= self.until + LARGEST_OFFSET,
            (None, _) => time <= self.until,
            // The user has really come back.
            (Some(_), TimeSource::Live) if time.abs_diff(now_millis()) < CLOCK_SKEW as u64 => false,
            (Some(since), _) => (since..=self.until).contains(&time),
        }
    }
}

/// Covers the user's events up to now, and the stored ones that are dated later.
pub(super) async fn add(
    transaction: &mut Transaction,
    user: &str,
    merged_into: Option<&str>,
) -> Result<()> {
    // What was merged into this user goes the same way.
    let inherited = sql("UPDATE departures SET heir = $2 WHERE heir = $1");
    inherited.bind(user).bind(merged_into).execute(&mut *transaction).await?;

    let (hash, mut until) = (UserHash::of(user).hex(), now_millis());
    let last = sql("SELECT until, heir FROM departures WHERE hash = $1 AND since IS NULL
        ORDER BY until DESC LIMIT 1");
    let last: Option<(i64, Option<String>)> = last.bind(&hash).optional(&mut *transaction).await?;
    if let Some((earlier, earlier_target)) = last {
        until = until.max(earlier + 1);
        if earlier_target.as_deref() == merged_into {
            let repeated = sql("DELETE FROM departures WHERE hash = $1 AND until = $2");
            repeated.bind(&hash).bind(earlier).execute(&mut *transaction).await?;
        }
    }

    // Local times are hours ahead, and wrong dates years. One span for both would cover all between.
    let mut spans = vec![(None, until)];
    for (after, up_to) in [(until, until + 24 * HOUR), (until + 24 * HOUR, i64::MAX)] {
        let span = sql("SELECT MIN(moment), MAX(moment) FROM events
            WHERE user_id = $1 AND moment > $2 AND moment <= $3");
        let (first, last): (Option<i64>, Option<i64>) =
            span.bind(user).bind(after).bind(up_to).one(&mut *transaction).await?;
        spans.extend(last.map(|last| (first, last)));
    }
    for (since, until) in spans {
        let insert =
            sql("INSERT INTO departures (hash, since, until, heir) VALUES ($1, $2, $3, $4)
            ON CONFLICT (hash, until) DO UPDATE SET heir = $4,
                since = CASE WHEN departures.since < $2 THEN departures.since ELSE $2 END");
        let insert = insert.bind(&hash).bind(since).bind(until).bind(merged_into);
        insert.execute(&mut *transaction).await?;
    }
    Ok(())
}

impl Events {
    /// Those of `users` that have ever been erased.
    pub async fn erased_among<'a>(&self, users: &[&'a str]) -> Result<HashSet<&'a str>> {
        let mut erased = HashSet::new();
        for users in users.chunks(ROWS_PER_STATEMENT) {
            let by_hash = by_hash(users);
            let hashes = sql("SELECT hash FROM departures WHERE heir IS NULL AND hash IN");
            let hashes = hashes.list(by_hash.keys()).kept_if(users.len() == 1);
            let hashes: Vec<String> = hashes.values(&self.database).await?;
            erased.extend(hashes.iter().map(|hash| by_hash[hash]));
        }
        Ok(erased)
    }

    /// The tombstones that follow `last`, or the very first.
    pub async fn tombstones_after(
        &self,
        last: Option<&UserTombstone>,
    ) -> Result<Vec<UserTombstone>> {
        let (hash, until) =
            last.map_or(("", 0), |last| (&last.user_sha256, last.until.as_millisecond()));
        let page = sql("SELECT hash, since, until, heir FROM departures
            WHERE (hash, until) > ($1, $2) ORDER BY hash, until LIMIT $3");
        let page = page.bind(hash).bind(until).bind(PAGE_EVENTS).all(&self.database).await?;
        let exported = |row: TombstoneRow| UserTombstone {
            user_sha256: row.hash,
            since: row.since.map(timestamp),
            until: timestamp(row.until),
            merged_into: row.merged_into,
        };
        Ok(page.into_iter().map(exported).collect())
    }

    /// They apply to the events that are stored afterwards. Returns how many were new.
    pub async fn add_tombstones(&self, tombstones: &[UserTombstone]) -> Result<u64> {
        let rows = tombstones.iter().map(|tombstone| {
            [
                (&tombstone.user_sha256).into(),
                tombstone.since.map(|since| since.as_millisecond()).into(),
                tombstone.until.as_millisecond().into(),
                tombstone.merged_into.as_ref().into(),
            ]
        });
        let insert = sql("INSERT INTO departures (hash, since, until, heir) VALUES").rows(rows);
        let mut transaction = self.database.write().await?;
        let added = insert.push(" ON CONFLICT DO NOTHING").execute(&mut transaction).await?;
        transaction.commit().await?;
        Ok(added)
    }

    /// A merge names a user, so it is kept no longer than the events that it covers. Those with no
    /// time never expire.
    pub(super) async fn forget_merges(&self, before: Timestamp) -> Result<()> {
        let old = sql("DELETE FROM departures WHERE heir IS NOT NULL AND until < $1
            AND NOT EXISTS (SELECT 1 FROM events WHERE user_id = heir AND time IS NULL)");
        old.bind(before.as_millisecond() - LARGEST_OFFSET).execute(&self.database).await.map(drop)
    }
}

fn by_hash<'a>(users: &[&'a str]) -> HashMap<String, &'a str> {
    users.iter().map(|&user| (UserHash::of(user).hex(), user)).collect()
}
