//! Counts responses and their users in memory, and stores them now and then. So recommending waits
//! for no write.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use anyhow::Result;
use parking_lot::Mutex;

use super::experiment_users::{ArmId, ExperimentUsers, Outcome};
use super::placement_users::{Days, PlacementUsers};
use super::recommendation_id::ResponseId;
use super::report::{self, PlacementReport};
use super::sums::{self, CountKey, DAY_MILLIS, OVERFLOW, Sums, UNNAMED, today};
use super::trials::{self, Trial};
use crate::budget::{Ledger, Reservation};
use crate::catalog::erasure::tombstones::{TimeSource, Tombstones};
use crate::catalog::statistics::RecommendedItems;
use crate::catalog::user_hash::UserHash;
use crate::error::is_disk_full;
use crate::store::{Database, Transaction, now_millis, sql};

/// Beside the saved placements, which are always counted under their names.
const MOST_NAMES: usize = 100;
/// A name that has not been served for so long makes room for another.
const DAYS_IN_USE: i64 = 7;
/// Other writers wait for one transaction.
const VISITS_AT_ONCE: usize = 1000;
/// A visit or an explored item in its tree, beside the item's id.
const ENTRY_BYTES: u64 = 160;
/// What waits to be stored may take the memory for requests divided by this.
const MEMORY_DIVISOR: u64 = 4;

pub struct Counter {
    database: Database,
    ledger: Ledger,
    pending: Mutex<Pending>,
    recommended: RecommendedItems,
    /// Held while storing, so that a report includes all that was served before it was asked for.
    storing: tokio::sync::Mutex<()>,
}

/// A response that is about to be sent.
pub struct Served<'a> {
    pub placement: Option<&'a str>,
    /// Whether a placement of that name is saved.
    pub is_saved: bool,
    pub generation: i64,
    pub user: Option<&'a str>,
    pub arm: Option<ArmId>,
    /// Each with whether exploring chose it.
    pub items: &'a [(&'a str, bool)],
}

#[derive(Default)]
struct Pending {
    /// By code, with whether the placement is saved.
    in_use: HashMap<i64, (String, bool)>,
    served: BTreeMap<CountKey, i64>,
    /// With the time of the latest.
    visits: BTreeMap<Visit, i64>,
    explored: BTreeMap<String, Trial>,
    memory: Option<Reservation>,
    uncounted: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Visit {
    user: UserHash,
    day: i64,
    /// `None` if the response had no item.
    code: Option<i64>,
    arm: Option<ArmId>,
}

impl Counter {
    pub fn new(database: &Database, ledger: &Ledger) -> Self {
        let (pending, recommended, storing) = Default::default();
        Self { database: database.clone(), ledger: ledger.clone(), pending, recommended, storing }
    }

    /// Returns the response's id. One with no items cannot be clicked, and is not counted. An
    /// experiment still counts its user, or an arm could look good by showing nothing to most.
    pub fn serve(&self, served: &Served) -> String {
        let Served { generation, arm, items, .. } = *served;
        let (user, now, has_items) =
            (served.user.map(UserHash::of), now_millis(), !items.is_empty());
        self.recommended.add(items.iter().map(|&(item, _)| item));
        let mut pending = self.pending.lock();
        let code =
            served.placement.map_or(UNNAMED.0, |name| pending.code_for(name, served.is_saved));
        let key = CountKey { day: now / DAY_MILLIS, code, generation };
        *pending.served.entry(key).or_default() += i64::from(has_items);
        if let Some(user) = user.filter(|_| has_items || arm.is_some()) {
            let visit = Visit { user, day: key.day, code: has_items.then_some(code), arm };
            if pending.visits.contains_key(&visit) || pending.make_room(0, &self.ledger) {
                pending.visits.insert(visit, now);
            }
        }
        for &(item, _) in items.iter().filter(|(_, is_explored)| *is_explored) {
            if pending.explored.contains_key(item) || pending.make_room(item.len(), &self.ledger) {
                pending.explored.entry(item.to_owned()).or_default().shown += 1;
            }
        }
        drop(pending);
        ResponseId::new(key, user.map(|user| user.key()), arm, items)
            .write(self.database.installation())
    }

    /// Whether it is time to store, for a caller that does not do so by the clock.
    pub fn has_many(&self) -> bool {
        let pending = self.pending.lock();
        pending.visits.len() + pending.explored.len() >= VISITS_AT_ONCE
    }

    /// Whether an experiment has served the user, and that is not stored yet.
    pub fn has_pending_arm(&self, user: &str) -> bool {
        let (user, pending) = (UserHash::of(user), self.pending.lock());
        let visits = pending.visits.range(Visit { user, day: i64::MIN, code: None, arm: None }..);
        visits.take_while(|(visit, _)| visit.user == user).any(|(visit, _)| visit.arm.is_some())
    }

    /// How many visits and explored items found no room, as when the database takes no writes.
    pub fn uncounted(&self) -> u64 {
        self.pending.lock().uncounted
    }

    /// Stores what was served before the call. After a failure it is still counted.
    pub async fn store(&self) -> Result<()> {
        let _storing = self.storing.lock().await;
        self.store_responses().await?;
        self.recommended.store(&self.database).await?;
        let mut after = Bound::Unbounded;
        loop {
            let some: Vec<(Visit, i64)> = {
                let pending = self.pending.lock();
                let next = pending.visits.range((after, Bound::Unbounded)).take(VISITS_AT_ONCE);
                next.map(|(&visit, &time)| (visit, time)).collect()
            };
            let Some(&(last, _)) = some.last() else { break };
            let mut transaction = self.database.write().await?;
            store_visits(&mut transaction, &some).await?;
            transaction.commit().await?;
            self.pending.lock().forget(&some);
            if some.len() < VISITS_AT_ONCE {
                break;
            }
            after = Bound::Excluded(last);
            self.database.give_way().await;
        }
        Ok(())
    }

    /// For before a report, which on a full disk lacks the latest counts.
    pub async fn store_if_room(&self) -> Result<()> {
        self.store().await.or_else(|error| if is_disk_full(&error) { Ok(()) } else { Err(error) })
    }

    /// Of what is stored, over today and the `days - 1` days before. The most served comes first.
    pub async fn report(&self, days: u32) -> Result<Vec<PlacementReport>> {
        report::read(&self.database, days).await
    }

    /// At most how many days of placements that report has.
    pub async fn daily_rows(&self, days: u32) -> Result<u64> {
        let rows = sql(
            "SELECT COUNT(*) FROM (SELECT DISTINCT day, code FROM placement_counts WHERE day > $1) AS days",
        );
        Ok(rows.bind(today() - i64::from(days)).value::<i64>(&self.database).await? as u64)
    }

    async fn store_responses(&self) -> Result<()> {
        let (served, names, explored) = {
            let pending = self.pending.lock();
            (pending.served.clone(), pending.in_use.clone(), pending.explored.clone())
        };
        if served.is_empty() {
            return Ok(());
        }
        let mut transaction = self.database.write().await?;
        let in_use = sql("SELECT code, name, EXISTS
                (SELECT 1 FROM placement_versions AS saved WHERE is_live AND saved.name = placements.name)
            FROM placements WHERE last_day > $1");
        let in_use = in_use.bind(today() - DAYS_IN_USE).all(&mut transaction).await?;
        let mut in_use: HashMap<i64, (String, bool)> =
            in_use.into_iter().map(|(code, name, is_saved)| (code, (name, is_saved))).collect();
        let mut more = BTreeMap::new();
        for (key, &count) in served.iter().filter(|(_, count)| **count > 0) {
            more.insert(*key, Sums { served: count, ..Sums::default() });
            let Some((name, is_saved)) = names.get(&key.code) else { continue };
            if *is_saved || has_room(&in_use) || in_use.contains_key(&key.code) {
                let upsert =
                    sql("INSERT INTO placements (code, name, last_day) VALUES ($1, $2, $3)
                    ON CONFLICT (code) DO UPDATE SET name = $2, last_day = $3");
                upsert.bind(key.code).bind(name).bind(key.day).execute(&mut transaction).await?;
                in_use.insert(key.code, (name.clone(), *is_saved));
            }
        }
        sums::add(&mut transaction, more).await?;
        trials::add(&mut transaction, &explored).await?;
        transaction.commit().await?;

        let pending = &mut *self.pending.lock();
        pending.served.retain(|key, count| {
            *count -= served.get(key).unwrap_or(&0);
            *count > 0
        });
        pending.explored.retain(|item, trial| {
            trial.shown -= explored.get(item).map_or(0, |stored| stored.shown);
            trial.shown > 0
        });
        pending.in_use.retain(|code, _| pending.served.keys().any(|key| key.code == *code));
        pending.in_use.extend(in_use);
        pending.forget(&[]);
        Ok(())
    }
}

impl Pending {
    fn code_for(&mut self, name: &str, is_saved: bool) -> i64 {
        let code = sums::code_of(name);
        if !self.in_use.contains_key(&code) && (is_saved || has_room(&self.in_use)) {
            self.in_use.insert(code, (name.to_owned(), is_saved));
        }
        if self.in_use.get(&code).is_some_and(|known| known.0 == name) { code } else { OVERFLOW.0 }
    }

    /// For one more entry, whose text has so many bytes.
    fn make_room(&mut self, text: usize, ledger: &Ledger) -> bool {
        // An item's id is copied while it is stored.
        let bytes = ENTRY_BYTES + 2 * text as u64;
        let has_room = match &mut self.memory {
            Some(memory) => {
                memory.bytes() < ledger.capacity() / MEMORY_DIVISOR && memory.grow(bytes).is_ok()
            }
            none => ledger.reserve("counts", bytes).map(|memory| *none = Some(memory)).is_ok(),
        };
        self.uncounted += u64::from(!has_room);
        has_room
    }

    /// Drops the visits that are stored, and gives back the memory that nothing needs any more.
    fn forget(&mut self, stored: &[(Visit, i64)]) {
        for (visit, time) in stored {
            if self.visits.get(visit) == Some(time) {
                self.visits.remove(visit);
            }
        }
        let text: usize = self.explored.keys().map(String::len).sum();
        let bytes =
            (self.visits.len() + self.explored.len()) as u64 * ENTRY_BYTES + 2 * text as u64;
        self.memory.iter_mut().for_each(|memory| memory.shrink_to(bytes));
    }
}

fn has_room(names: &HashMap<i64, (String, bool)>) -> bool {
    names.values().filter(|(_, is_saved)| !is_saved).count() < MOST_NAMES
}

/// Storing one twice does no harm.
async fn store_visits(transaction: &mut Transaction, visits: &[(Visit, i64)]) -> Result<()> {
    // The user may have been erased or merged since, perhaps on another replica.
    let users = Vec::from_iter(BTreeSet::from_iter(visits.iter().map(|(visit, _)| visit.user)));
    let tombstones = Tombstones::of_hashes(transaction, &users).await?;
    let owned = visits.iter().filter_map(|&(visit, time)| {
        let heir = tombstones.heir(visit.user, time, TimeSource::Live)?;
        Some((heir.map_or(visit.user, UserHash::of).key(), visit))
    });
    let visits = Vec::from_iter(owned);

    let served = Vec::from_iter(
        visits.iter().filter_map(|(user, visit)| Some(((*user, visit.code?), visit.day))),
    );
    let mut users =
        PlacementUsers::read(transaction, Vec::from_iter(served.iter().map(|one| one.0))).await?;
    served.into_iter().for_each(|(key, day)| users.add(key, Days::on(day, true, false)));
    users.write(transaction).await?;

    let arms = visits
        .iter()
        .filter_map(|(user, visit)| visit.arm.map(|id| ((id.experiment, *user), id.arm)));
    let arms = Vec::from_iter(arms);
    let mut users =
        ExperimentUsers::read(transaction, Vec::from_iter(arms.iter().map(|one| one.0))).await?;
    arms.into_iter().for_each(|(key, arm)| users.add(key, arm, Outcome::SERVED));
    users.write(transaction).await
}
