//! How the items that exploring has shown have fared, over all placements.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use crate::budget::{Ledger, Reservation};
use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::store::{Database, Param, Transaction, now_millis, sql};

/// Only the latest are remembered. One that is forgotten gets another chance.
const MOST_TRIALS: i64 = 4096;
/// An item, beside its id, as a row and in the list.
const TRIAL_BYTES: i64 = 96;

#[derive(Clone, Copy, Default, Hash)]
pub struct Trial {
    pub shown: u32,
    pub clicked: u32,
}

#[derive(Default)]
pub struct Trials {
    pub items: Vec<(String, Trial)>,
    /// A hash of the items, which all replicas come to.
    pub version: u64,
    _memory: Option<Reservation>,
}

impl Trials {
    pub fn of(items: Vec<(String, Trial)>) -> Self {
        let mut hasher = Xxh3Default::new();
        items.hash(&mut hasher);
        Self { items, version: hasher.finish(), _memory: None }
    }

    /// `None` if the ledger has no room for them now.
    pub async fn read(database: &Database, ledger: &Ledger) -> Result<Option<Self>> {
        let bytes = sql(
            "SELECT CAST(COALESCE(SUM(OCTET_LENGTH(item) + $1), 0) AS BIGINT) FROM item_trials",
        );
        let bytes: i64 = bytes.bind(TRIAL_BYTES).value(database).await?;
        let Ok(memory) = ledger.reserve("trials", bytes as u64) else { return Ok(None) };
        let rows = sql("SELECT item, shown, clicked FROM item_trials ORDER BY item");
        let trial = |(item, shown, clicked): (String, i64, i64)| {
            let [shown, clicked] = [shown, clicked].map(|n| u32::try_from(n).unwrap_or(u32::MAX));
            (item, Trial { shown, clicked })
        };
        let items = rows.all(database).await?.into_iter().map(trial).collect();
        Ok(Some(Self { _memory: Some(memory), ..Self::of(items) }))
    }
}

pub(super) async fn add(
    transaction: &mut Transaction,
    more: &BTreeMap<String, Trial>,
) -> Result<()> {
    if more.is_empty() {
        return Ok(());
    }
    for rows in Vec::from_iter(more).chunks(ROWS_PER_STATEMENT) {
        let values = rows.iter().map(|&(item, trial)| {
            [Param::from(item), trial.shown.into(), trial.clicked.into(), now_millis().into()]
        });
        let upsert = sql("INSERT INTO item_trials AS sums (item, shown, clicked, tried_at) VALUES");
        let upsert = upsert.rows(values).push(
            " ON CONFLICT (item) DO UPDATE SET tried_at = excluded.tried_at,
            shown = sums.shown + excluded.shown, clicked = sums.clicked + excluded.clicked",
        );
        upsert.execute(&mut *transaction).await?;
    }
    let oldest = sql("DELETE FROM item_trials
        WHERE tried_at <= (SELECT tried_at FROM item_trials ORDER BY tried_at DESC LIMIT 1 OFFSET $1)");
    oldest.bind(MOST_TRIALS).execute(transaction).await.map(drop)
}
