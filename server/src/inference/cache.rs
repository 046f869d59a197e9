//! A cache of the vectors that an encoder has made, keyed by the model and the input. The server
//! and the worker share it, so neither encodes what the other has.

use std::collections::HashMap;

use anyhow::Result;

use crate::store::{DataDir, Database, Sql, sql};

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS vectors (
    number INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE, vector BLOB NOT NULL)";
/// At the greatest width, 64 vectors are 1 MiB.
const ROWS: usize = 64;
const KEYS_PER_SWEEP: i64 = 2000;

pub struct CachedVector {
    /// Vectors are numbered as they are stored.
    pub number: i64,
    pub vector: Vec<f32>,
}

#[derive(Clone)]
pub struct VectorCache(Database);

impl VectorCache {
    pub async fn open(dir: &DataDir) -> Result<Self> {
        Ok(Self(Database::open_cache(dir, &dir.encoder_output(), SCHEMA).await?))
    }

    /// The vectors of those keys that have one.
    pub async fn get(&self, keys: &[u128]) -> Result<HashMap<u128, CachedVector>> {
        let mut found = HashMap::new();
        for keys in keys.chunks(ROWS) {
            let query = with_keys("SELECT key, number, vector FROM vectors", keys)
                .kept_if(keys.len() == ROWS);
            for (key, number, bytes) in query.all::<(Vec<u8>, i64, Vec<u8>)>(&self.0).await? {
                let numbers = bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number));
                found.insert(key_from(&key), CachedVector { number, vector: numbers.collect() });
            }
        }
        Ok(found)
    }

    pub async fn put(&self, vectors: &[(u128, &[f32])]) -> Result<()> {
        if vectors.is_empty() {
            return Ok(());
        }
        let mut transaction = self.0.write().await?;
        for vectors in vectors.chunks(ROWS) {
            let rows = vectors.iter().map(|(key, vector)| {
                [key.to_le_bytes().to_vec().into(), bytemuck::cast_slice::<_, u8>(vector).into()]
            });
            let insert = sql("INSERT INTO vectors (key, vector) VALUES").rows(rows);
            insert.push(" ON CONFLICT DO NOTHING").execute(&mut transaction).await?;
        }
        transaction.commit().await
    }

    /// The number of the latest vector.
    pub async fn latest(&self) -> Result<i64> {
        sql("SELECT COALESCE(MAX(number), 0) FROM vectors").value(&self.0).await
    }

    pub async fn keep_latest(&self, count: i64) -> Result<()> {
        let older = sql(
            "DELETE FROM vectors WHERE number IN (SELECT number FROM vectors WHERE number <= $1 LIMIT $2)",
        );
        older
            .bind(self.latest().await? - count)
            .bind(KEYS_PER_SWEEP)
            .execute(&self.0)
            .await
            .map(drop)
    }

    /// Removes all vectors that were stored after that one.
    pub async fn forget_after(&self, number: i64) -> Result<()> {
        let some = || {
            let delete = sql(
                "DELETE FROM vectors WHERE number IN (SELECT number FROM vectors WHERE number > $1 LIMIT $2)",
            );
            delete.bind(number).bind(KEYS_PER_SWEEP).execute(&self.0)
        };
        while some().await? > 0 {
            self.0.give_way().await;
        }
        Ok(())
    }

    /// Removes the vectors up to number `latest` that are not `wanted`, and gives their disk back.
    pub async fn sweep(&self, latest: i64, wanted: impl Fn(u128) -> bool) -> Result<()> {
        let mut after = Vec::new();
        loop {
            let page = sql("SELECT key, number FROM vectors WHERE key > $1 ORDER BY key LIMIT $2");
            let page: Vec<(Vec<u8>, i64)> =
                page.bind(&after[..]).bind(KEYS_PER_SWEEP).all(&self.0).await?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after.clone_from(last);
            let old =
                page.iter().filter(|(_, number)| *number <= latest).map(|(key, _)| key_from(key));
            let stale: Vec<u128> = old.filter(|&key| !wanted(key)).collect();
            if !stale.is_empty() {
                with_keys("DELETE FROM vectors", &stale).execute(&self.0).await?;
                self.0.give_way().await;
            }
        }
    }
}

fn with_keys(statement: &'static str, keys: &[u128]) -> Sql<'static> {
    sql(statement).push(" WHERE key IN").list(keys.iter().map(|key| key.to_le_bytes().to_vec()))
}

fn key_from(bytes: &[u8]) -> u128 {
    u128::from_le_bytes(bytes.try_into().unwrap_or_default())
}
