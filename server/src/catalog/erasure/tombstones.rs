//! Users who were erased, or merged into another. Each leaves a hash of the id and a time, so that
//! an import of older events does not undo it.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::catalog::events::ROWS;
use crate::catalog::{Event, EventPosition, Events, PAGE_EVENTS};
use crate::store::{Transaction, now_millis, sql, timestamp};

/// A log with no time zone may run this far ahead of the clock.
const DAY: i64 = 86_400_000;

/// As it is exported.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserTombstone {
    /// The SHA-256 of the user's id, in hexadecimal.
    pub user_sha256: String,
    /// It covers the events up to this time, and those with none.
    pub until: Timestamp,
    /// With none, the events were erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged_into: Option<String>,
}

/// By user, the earliest first.
pub(in crate::catalog) struct Tombstones(HashMap<String, Vec<(i64, Option<String>)>>);

#[derive(PartialEq)]
pub(in crate::catalog) enum Disposition {
    Kept,
    Erased,
}

impl Tombstones {
    /// Gives the event to the user that it belongs to now.
    pub fn apply(&self, event: &mut Event) -> Disposition {
        let time = event.time.map_or(i64::MIN, |time| time.as_millisecond());
        let covering =
            || self.0.get(&event.user).into_iter().flatten().filter(|(until, _)| time <= *until);
        if covering().any(|(_, merged_into)| merged_into.is_none()) {
            return Disposition::Erased;
        }
        if let Some(merged_into) = covering().find_map(|(_, merged_into)| merged_into.clone()) {
            event.user = merged_into;
        }
        Disposition::Kept
    }
}

pub(in crate::catalog) async fn of<'a>(
    transaction: &mut Transaction,
    users: impl Iterator<Item = &'a str>,
) -> Result<Tombstones> {
    let (users, mut found) =
        (Vec::from_iter(BTreeSet::from_iter(users)), HashMap::<_, Vec<_>>::new());
    if users.is_empty()
        || !sql("SELECT EXISTS (SELECT 1 FROM departures)").value::<bool>(&mut *transaction).await?
    {
        return Ok(Tombstones(found));
    }
    for users in users.chunks(ROWS) {
        let by_hash = HashMap::<_, _>::from_iter(users.iter().map(|&user| (hash(user), user)));
        let rows =
            sql("SELECT hash, until, heir FROM departures WHERE hash IN").list(by_hash.keys());
        let rows: Vec<(String, i64, Option<String>)> =
            rows.push(" ORDER BY until").all(&mut *transaction).await?;
        for (hash, until, merged_into) in rows {
            found.entry(by_hash[&hash].to_owned()).or_default().push((until, merged_into));
        }
    }
    Ok(Tombstones(found))
}

impl Events {
    /// Takes all events from a user, and gives them to `heir` if there is one. It goes a page at a
    /// time, so after a failure a second call completes it.
    pub async fn take_from(&self, user: &str, merged_into: Option<&str>) -> Result<u64> {
        self.add_tombstone(user, merged_into).await?;
        let mut taken = 0;
        loop {
            let page = self.of_user_after(user, EventPosition::START, PAGE_EVENTS).await?;
            if page.is_empty() {
                if merged_into.is_none() {
                    self.database.scrub().await?;
                }
                return Ok(taken);
            }
            taken += self.remove(page, merged_into).await?;
        }
    }

    /// Those of `users` that have ever been erased.
    pub async fn erased_among<'a>(&self, users: &[&'a str]) -> Result<HashSet<&'a str>> {
        let mut erased = HashSet::new();
        for users in users.chunks(ROWS) {
            let by_hash = HashMap::<_, _>::from_iter(users.iter().map(|&user| (hash(user), user)));
            let hashes = sql("SELECT hash FROM departures WHERE heir IS NULL AND hash IN");
            let hashes = hashes.list(by_hash.keys()).kept_if(users.len() == 1);
            erased.extend(
                hashes.values::<String>(&self.database).await?.iter().map(|hash| by_hash[hash]),
            );
        }
        Ok(erased)
    }

    /// The departures that follow `last`, or the very first.
    pub async fn tombstones_after(
        &self,
        last: Option<&UserTombstone>,
    ) -> Result<Vec<UserTombstone>> {
        let (hash, until) =
            last.map_or(("", 0), |last| (&last.user_sha256, last.until.as_millisecond()));
        let page = sql("SELECT hash, until, heir FROM departures WHERE (hash, until) > ($1, $2)
            ORDER BY hash, until LIMIT $3");
        let page = page.bind(hash).bind(until).bind(PAGE_EVENTS).all(&self.database).await?;
        let tombstone = |(user_sha256, until, merged_into)| UserTombstone {
            user_sha256,
            until: timestamp(until),
            merged_into,
        };
        Ok(page.into_iter().map(tombstone).collect())
    }

    /// They bear on the events that are stored afterwards. Returns how many were new.
    pub async fn add_tombstones(&self, tombstones: &[UserTombstone]) -> Result<u64> {
        let rows = tombstones.iter().map(|UserTombstone { user_sha256, until, merged_into }| {
            [user_sha256.into(), until.as_millisecond().into(), merged_into.as_ref().into()]
        });
        let insert = sql("INSERT INTO departures (hash, until, heir) VALUES").rows(rows);
        let mut transaction = self.database.write().await?;
        let added = insert.push(" ON CONFLICT DO NOTHING").execute(&mut transaction).await?;
        transaction.commit().await?;
        Ok(added)
    }

    /// A merge names its heir, so it is kept no longer than the events that it covers. Those with
    /// no time never expire.
    pub(in crate::catalog) async fn forget_merges(&self, before: Timestamp) -> Result<()> {
        let old = sql("DELETE FROM departures WHERE heir IS NOT NULL AND until < $1
            AND NOT EXISTS (SELECT 1 FROM events WHERE user_id = heir AND time IS NULL)");
        old.bind(before.as_millisecond()).execute(&self.database).await.map(drop)
    }

    async fn add_tombstone(&self, user: &str, merged_into: Option<&str>) -> Result<()> {
        let (mut transaction, hash, now) = (self.database.write().await?, hash(user), now_millis());
        let latest = sql("SELECT MAX(moment) FROM events WHERE user_id = $1 AND moment < $2");
        let latest: Option<i64> = latest.bind(user).bind(now + DAY).value(&mut transaction).await?;
        let mut until = now.max(latest.unwrap_or(now));

        // What had come to this user goes on with the rest.
        let inherited = sql("UPDATE departures SET heir = $2 WHERE heir = $1");
        inherited.bind(user).bind(merged_into).execute(&mut transaction).await?;
        let last =
            sql("SELECT until, heir FROM departures WHERE hash = $1 ORDER BY until DESC LIMIT 1");
        let last: Option<(i64, Option<String>)> =
            last.bind(&hash).optional(&mut transaction).await?;
        if let Some((earlier, earlier_target)) = last {
            until = until.max(earlier + 1);
            if earlier_target.as_deref() == merged_into {
                let repeated = sql("DELETE FROM departures WHERE hash = $1 AND until = $2");
                repeated.bind(&hash).bind(earlier).execute(&mut transaction).await?;
            }
        }
        let note = sql("INSERT INTO departures (hash, until, heir) VALUES ($1, $2, $3)");
        note.bind(&hash).bind(until).bind(merged_into).execute(&mut transaction).await?;
        transaction.commit().await
    }
}

fn hash(user: &str) -> String {
    Sha256::digest(user).iter().map(|byte| format!("{byte:02x}")).collect()
}
