//! How often each placement was served and clicked. Responses are counted in memory, and the sums are
//! stored now and then.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use super::recommendation_id::{CountKey, DAYS_TO_CLICK, today};
use crate::store::{Database, Transaction, sql};

const MOST_PLACEMENTS: usize = 100;
/// A placement that has not been served for so long makes room for another.
const DAYS_IN_USE: i64 = 7;
pub const DAYS_ON_RECORD: u32 = 90;
const LISTED_GENERATIONS: usize = 10;
const CLICKS_FORGOTTEN_AT_ONCE: i64 = 2000;
const UNNAMED: (i64, &str) = (0, "(none)");
const OVERFLOW: (i64, &str) = (1, "(other)");
/// Standard errors to each side of a 95% interval.
const CONFIDENCE: f64 = 1.96;

pub struct Placements {
    database: Database,
    pending: Mutex<PendingCounts>,
    /// Held while storing, so that a report includes all that was served before it was asked for.
    storing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct PendingCounts {
    in_use: HashMap<i64, String>,
    served: BTreeMap<CountKey, i64>,
}

#[derive(Serialize, ToSchema)]
pub struct Placement {
    /// `(none)` for requests that name none, and `(other)` for names past the limit.
    pub placement: String,
    #[serde(flatten)]
    pub total: Rate,
    /// The newest ten.
    pub generations: Vec<GenerationRate>,
}

#[derive(Serialize, ToSchema)]
pub struct GenerationRate {
    pub generation: i64,
    #[serde(flatten)]
    pub rate: Rate,
}

#[derive(Serialize, ToSchema)]
pub struct Rate {
    /// Responses that had an item.
    pub served: i64,
    /// Those of them that an event of positive weight has named.
    pub clicked: i64,
    pub click_through: f64,
    /// Wilson's 95% confidence interval of `click_through`.
    pub interval: [f64; 2],
}

impl Placements {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), pending: Mutex::default(), storing: Default::default() }
    }

    /// The id for a response. One with no items cannot be clicked, and is not counted.
    pub fn serve(&self, name: Option<&str>, generation: i64, has_items: bool) -> String {
        let mut pending = self.pending.lock();
        let code = name.map_or(UNNAMED.0, |name| pending.code_for(name));
        let key = CountKey { day: today(), code, generation };
        *pending.served.entry(key).or_default() += i64::from(has_items);
        drop(pending);
        key.new_id(self.database.installation())
    }

    /// Adds what was served since the last call to the sums. After a failure it is still counted.
    pub async fn store(&self) -> Result<()> {
        let _storing = self.storing.lock().await;
        let (served, names) = {
            let pending = self.pending.lock();
            (pending.served.clone(), pending.in_use.clone())
        };
        if served.is_empty() {
            return Ok(());
        }
        let mut transaction = self.database.write().await?;
        let mut in_use = in_use(&mut transaction).await?;
        for (key, &count) in served.iter().filter(|(_, count)| **count > 0) {
            key.add(&mut transaction, count, 0).await?;
            let has_room = in_use.len() < MOST_PLACEMENTS || in_use.contains_key(&key.code);
            if let Some(name) = names.get(&key.code).filter(|_| has_room) {
                let upsert =
                    sql("INSERT INTO placements (code, name, last_day) VALUES ($1, $2, $3)
                    ON CONFLICT (code) DO UPDATE SET name = $2, last_day = $3");
                upsert.bind(key.code).bind(name).bind(key.day).execute(&mut transaction).await?;
                in_use.insert(key.code, name.clone());
            }
        }
        forget_old(&mut transaction).await?;
        transaction.commit().await?;

        let PendingCounts { served: since, in_use: known } = &mut *self.pending.lock();
        since.retain(|key, count| {
            *count -= served.get(key).unwrap_or(&0);
            *count > 0
        });
        known.retain(|code, _| since.keys().any(|key| key.code == *code));
        known.extend(in_use);
        Ok(())
    }

    /// Over today and the `days - 1` days before, in UTC. The most served comes first.
    pub async fn report(&self, days: u32) -> Result<Vec<Placement>> {
        let sums = sql("SELECT name, generation, served, clicked, all_served, all_clicked FROM (
                SELECT *, ROW_NUMBER() OVER (PARTITION BY name ORDER BY generation DESC) AS place,
                    CAST(SUM(served) OVER (PARTITION BY name) AS BIGINT) AS all_served,
                    CAST(SUM(clicked) OVER (PARTITION BY name) AS BIGINT) AS all_clicked
                FROM (
                    SELECT COALESCE(placements.name, CASE WHEN counts.code = $2 THEN $3 ELSE $4 END) AS name,
                        generation, CAST(SUM(served) AS BIGINT) AS served, CAST(SUM(clicked) AS BIGINT) AS clicked
                    FROM placement_counts AS counts LEFT JOIN placements ON placements.code = counts.code
                    WHERE day > $1 GROUP BY 1, 2
                ) AS summed
            ) AS placed WHERE place <= $5 ORDER BY all_served DESC, name, generation DESC");
        let sums =
            sums.bind(today() - i64::from(days)).bind(UNNAMED.0).bind(UNNAMED.1).bind(OVERFLOW.1);
        let sums: Vec<(String, i64, i64, i64, i64, i64)> =
            sums.bind(LISTED_GENERATIONS as i64).all(&self.database).await?;
        let placement = |rows: &[(String, i64, i64, i64, i64, i64)]| Placement {
            placement: rows[0].0.clone(),
            total: Rate::of(rows[0].4, rows[0].5),
            generations: Vec::from_iter(rows.iter().map(
                |&(_, generation, served, clicked, ..)| GenerationRate {
                    generation,
                    rate: Rate::of(served, clicked),
                },
            )),
        };
        Ok(sums.chunk_by(|a, b| a.0 == b.0).map(placement).collect())
    }
}

impl PendingCounts {
    fn code_for(&mut self, name: &str) -> i64 {
        let code = (xxh3_64(name.as_bytes()) >> 40).max(2) as i64;
        if self.in_use.len() < MOST_PLACEMENTS {
            self.in_use.entry(code).or_insert_with(|| name.to_owned());
        }
        if self.in_use.get(&code).is_some_and(|known| known == name) { code } else { OVERFLOW.0 }
    }
}

async fn in_use(transaction: &mut Transaction) -> Result<HashMap<i64, String>> {
    let names =
        sql("SELECT code, name FROM placements WHERE last_day > $1").bind(today() - DAYS_IN_USE);
    Ok(names.all(transaction).await?.into_iter().collect())
}

async fn forget_old(transaction: &mut Transaction) -> Result<()> {
    let oldest = today() - i64::from(DAYS_ON_RECORD);
    sql("DELETE FROM placement_counts WHERE day <= $1")
        .bind(oldest)
        .execute(&mut *transaction)
        .await?;
    sql("DELETE FROM placements WHERE last_day <= $1")
        .bind(oldest)
        .execute(&mut *transaction)
        .await?;
    let clicks = sql("DELETE FROM clicks WHERE recommendation_id IN
        (SELECT recommendation_id FROM clicks WHERE recommendation_id < $1 LIMIT $2)");
    let clicks =
        clicks.bind(format!("{:04x}", today() - DAYS_TO_CLICK - 1)).bind(CLICKS_FORGOTTEN_AT_ONCE);
    clicks.execute(transaction).await.map(drop)
}

impl Rate {
    fn of(served: i64, clicked: i64) -> Self {
        // A click may be stored before the response is, or after a crash lost the count of it.
        let trials = served.max(clicked).max(1) as f64;
        let (share, weight) = (clicked as f64 / trials, CONFIDENCE * CONFIDENCE / trials);
        let center = (share + weight / 2.0) / (1.0 + weight);
        let margin = (weight * (share * (1.0 - share) + weight / 4.0)).sqrt() / (1.0 + weight);
        let interval = [(center - margin).clamp(0.0, share), (center + margin).clamp(share, 1.0)];
        Self { served, clicked, click_through: share, interval }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_wilsons() {
        let rounded =
            |served, clicked| Rate::of(served, clicked).interval.map(|end| (end * 1e4).round());
        assert_eq!(rounded(100, 10), [552.0, 1744.0]);
        assert_eq!(rounded(20, 0), [0.0, 1611.0]);
        assert_eq!(rounded(0, 3)[1], 1e4);
    }
}
