//! The share of the catalogue that has ever been recommended, by distinct sampling.
//!
//! An id's level is the number of zeros that its hash starts with. The sample holds the recommended
//! ids from one level up, and that level rises whenever the sample is too large. Every replica
//! samples the same ids, so their samples add up. Until the level rises, the count is exact.
//! A level cannot fall, since the ids below it are gone. So if the catalogue shrinks until the sample
//! says little, counting starts again.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde::Serialize;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::store::{Database, Param, Transaction, now_millis, sql, timestamp};

/// At least half as many give an estimate whose standard error is under 2% of it.
const SAMPLE_SIZE: usize = 8192;
/// Counting starts again if the level leaves fewer of the catalogue's items than this.
const FEWEST_SAMPLED: f64 = 512.0;
/// Of the ids that wait to be stored.
const MOST_TEXT_BYTES: usize = 512 << 10;
const IS_IN_CATALOG: &str = "EXISTS (SELECT 1 FROM items WHERE id = item AND digest IS NOT NULL)";

#[derive(Serialize, ToSchema)]
pub struct Coverage {
    /// When counting began.
    pub since: Timestamp,
    /// The items of the catalogue that a response has had.
    pub items: i64,
    /// If not, it is estimated from a sample.
    pub is_exact: bool,
}

/// What this process has recommended.
#[derive(Default)]
pub struct RecommendedItems {
    /// It changes only under the lock, and spares most ids of a large catalogue from taking that.
    level: AtomicU32,
    sample: Mutex<Sample>,
}

#[derive(Default)]
struct Sample {
    /// When the count began that it belongs to, once that is known.
    since: Option<i64>,
    /// Of the ids that are stored or pending.
    hashes: FxHashSet<u64>,
    pending: Vec<(String, u32)>,
    text_bytes: usize,
}

impl Coverage {
    pub async fn read(database: &Database) -> Result<Self> {
        let row = sql(format!(
            "SELECT sampled_since, sample_level, state.items,
                (SELECT COUNT(*) FROM recommended_items WHERE {IS_IN_CATALOG}) FROM statistics, state"
        ));
        let (since, level, items, sampled): (i64, i64, i64, i64) = row.one(database).await?;
        let estimate = (sampled as f64 * (level as f64).exp2()) as i64;
        Ok(Self { since: timestamp(since), items: estimate.min(items), is_exact: level == 0 })
    }
}

impl RecommendedItems {
    pub fn add<'a>(&self, ids: impl IntoIterator<Item = &'a str>) {
        let mut locked = None;
        for id in ids {
            let hash = xxh3_64(id.as_bytes());
            if hash.leading_zeros() < self.level.load(Relaxed) {
                continue;
            }
            let sample = locked.get_or_insert_with(|| self.sample.lock());
            if sample.hashes.insert(hash) {
                sample.pending.push((id.to_owned(), hash.leading_zeros()));
                sample.text_bytes += id.len();
                self.make_room(sample);
            }
        }
    }

    /// After a failure, or if it is dropped halfway, the ids are still pending.
    pub async fn store(&self, database: &Database) -> Result<()> {
        self.follow_restart(database).await?;
        let (pending, level) = {
            let sample = self.sample.lock();
            (sample.pending.clone(), self.level.load(Relaxed))
        };
        if pending.is_empty() {
            return Ok(());
        }
        let mut transaction = database.write().await?;
        for rows in pending.chunks(ROWS_PER_STATEMENT) {
            let rows = rows.iter().map(|(id, level)| [Param::from(id), (*level).into()]);
            let insert = sql("INSERT INTO recommended_items (item, level) VALUES").rows(rows);
            insert.push(" ON CONFLICT DO NOTHING").execute(&mut transaction).await?;
        }
        let level = shrink(&mut transaction, level).await?;
        transaction.commit().await?;

        let stored = FxHashSet::from_iter(pending.iter().map(|(id, _)| id));
        let sample = &mut *self.sample.lock();
        sample.pending.retain(|(id, _)| !stored.contains(id));
        self.raise_level(sample, level);
        Ok(())
    }

    /// Starts counting again if that is due, and notices if another replica has.
    async fn follow_restart(&self, database: &Database) -> Result<()> {
        if self.level.load(Relaxed) == 0 && self.sample.lock().hashes.is_empty() {
            return Ok(());
        }
        let stored = sql("SELECT sampled_since, sample_level, state.items FROM statistics, state");
        let (mut since, level, items): (i64, i64, i64) = stored.one(database).await?;
        if level > 0 && (items as f64) < FEWEST_SAMPLED * (level as f64).exp2() {
            since = restart(database, since).await?;
        }
        let sample = &mut *self.sample.lock();
        if sample.since.replace(since).is_some_and(|known| known != since) {
            self.level.store(0, Relaxed);
            sample.forget_stored();
        }
        Ok(())
    }

    fn make_room(&self, sample: &mut Sample) {
        while sample.pending.len() > SAMPLE_SIZE || sample.text_bytes > MOST_TEXT_BYTES {
            self.raise_level(sample, self.level.load(Relaxed) + 1);
        }
        // Those of deleted items pile up. To forget one only means storing it again.
        if sample.hashes.len() > SAMPLE_SIZE * 3 / 2 {
            sample.forget_stored();
        }
    }

    fn raise_level(&self, sample: &mut Sample, level: u32) {
        if self.level.fetch_max(level, Relaxed) < level {
            sample.hashes.retain(|hash| hash.leading_zeros() >= level);
            sample.pending.retain(|(_, own)| *own >= level);
        }
        sample.text_bytes = sample.pending.iter().map(|(id, _)| id.len()).sum();
    }
}

impl Sample {
    fn forget_stored(&mut self) {
        self.hashes.clear();
        self.hashes.extend(self.pending.iter().map(|(id, _)| xxh3_64(id.as_bytes())));
    }
}

/// Ends the count that began at `since`, unless another replica has. Returns when the next began.
async fn restart(database: &Database, since: i64) -> Result<i64> {
    let mut transaction = database.write().await?;
    let update =
        sql("UPDATE statistics SET sample_level = 0, sampled_since = $2 WHERE sampled_since = $1");
    if update.bind(since).bind(now_millis().max(since + 1)).execute(&mut transaction).await? > 0 {
        sql("DELETE FROM recommended_items").execute(&mut transaction).await?;
    }
    let since = sql("SELECT sampled_since FROM statistics").value(&mut transaction).await?;
    transaction.commit().await.map(|()| since)
}

/// Cuts the stored sample down to its size, and to a level of `least` or more. Returns the level.
async fn shrink(transaction: &mut Transaction, least: u32) -> Result<u32> {
    let stored: i64 = sql("SELECT sample_level FROM statistics").value(&mut *transaction).await?;
    let mut level = stored.max(least.into());
    let count = |level| sql("SELECT COUNT(*) FROM recommended_items WHERE level >= $1").bind(level);
    let mut size: i64 = count(level).value(&mut *transaction).await?;
    if size > SAMPLE_SIZE as i64 {
        let deleted = sql(format!("DELETE FROM recommended_items WHERE NOT {IS_IN_CATALOG}"));
        deleted.execute(&mut *transaction).await?;
        size = count(level).value(&mut *transaction).await?;
    }
    while size > SAMPLE_SIZE as i64 {
        level += 1;
        size = count(level).value(&mut *transaction).await?;
    }
    for change in [
        "DELETE FROM recommended_items WHERE level < $1",
        "UPDATE statistics SET sample_level = $1",
    ] {
        sql(change).bind(level).execute(&mut *transaction).await?;
    }
    Ok(level as u32)
}
