//! Applies a validated spool to the catalogue. How far it has come is committed with each batch.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};

use super::{OnProgress, Phase};
use crate::catalog::{Item, StoredItem, Written, put_within};
use crate::store::files::{self, AtPath};
use crate::store::{DataDir, Database, Role, blocking};

/// A batch is one transaction, for which other writers wait.
const BATCH_ITEMS: usize = 2000;
const BATCH_BYTES: u64 = 1 << 20;

pub async fn is_under_way(database: &Database) -> Result<bool> {
    Ok(next_ready(database).await?.is_some())
}

/// Completes an import whose process died, unless another process is at it.
pub async fn finish_interrupted(
    database: &Database,
    dir: &DataDir,
    progress: OnProgress,
) -> Result<()> {
    if is_under_way(database).await?
        && let Some(_lock) = dir.try_lock(Role::Importer)?
    {
        apply_ready(database, dir, &progress).await?;
    }
    Ok(())
}

/// From the commit on, the import will be completed whatever happens to this process.
pub(super) async fn mark_ready(database: &Database, dir: &DataDir, spool: &Path) -> Result<()> {
    let name = format!("{:016x}.jsonl", rand::random::<u64>());
    fs::rename(spool, dir.imports().join(&name)).at(spool)?;
    files::sync(&dir.imports())?;
    let mut transaction = database.write().await?;
    sqlx::query("INSERT INTO imports (spool) VALUES ($1)")
        .bind(name)
        .execute(&mut *transaction)
        .await?;
    Ok(transaction.commit().await?)
}

/// Applies what is ready, then empties the imports folder. The caller holds the importer's lock.
pub(super) async fn apply_ready(
    database: &Database,
    dir: &DataDir,
    progress: &OnProgress,
) -> Result<Written> {
    let mut written = Written::default();
    while let Some((name, applied)) = next_ready(database).await? {
        if applied > 0 {
            tracing::info!("completing an import that was interrupted");
        }
        let unfinished =
            "the import is stored in part, and the next command or the server completes it";
        written +=
            apply(database, dir, &name, applied as u64, progress).await.context(unfinished)?;
    }
    let folder = dir.imports();
    blocking(move || files::recreate_folder(&folder)).await?;
    Ok(written)
}

async fn apply(
    database: &Database,
    dir: &DataDir,
    name: &str,
    mut applied: u64,
    progress: &OnProgress,
) -> Result<Written> {
    let path = dir.imports().join(name);
    let mut spool = BufReader::new(File::open(&path).at(&path)?);
    let size = spool.get_ref().metadata()?.len();
    spool.seek(SeekFrom::Start(applied))?;
    let mut written = Written::default();
    loop {
        let reading = blocking(move || read_batch(&mut spool).map(|batch| (spool, batch)));
        let (read, ()) = tokio::join!(reading, database.give_way());
        let (items, bytes);
        (spool, (items, bytes)) = read?;
        applied += bytes;

        let mut transaction = database.write().await?;
        written += put_within(&mut transaction, &items).await?;
        let note = match items.len() {
            0 => sqlx::query("DELETE FROM imports WHERE spool = $1").bind(name),
            _ => sqlx::query("UPDATE imports SET applied_bytes = $2 WHERE spool = $1")
                .bind(name)
                .bind(applied as i64),
        };
        note.execute(&mut *transaction).await?;
        transaction.commit().await?;
        if items.is_empty() {
            return Ok(written);
        }
        progress(Phase::Storing, applied, Some(size));
    }
}

fn read_batch(spool: &mut BufReader<File>) -> Result<(Vec<StoredItem>, u64)> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    while items.len() < BATCH_ITEMS && bytes < BATCH_BYTES {
        let mut json = String::new();
        bytes += spool.read_line(&mut json)? as u64;
        if json.pop().is_none() {
            break;
        }
        items.push(StoredItem { id: Item::from_stored(&json)?.id, json });
    }
    Ok((items, bytes))
}

async fn next_ready(database: &Database) -> Result<Option<(String, i64)>> {
    let ready = sqlx::query_as("SELECT spool, applied_bytes FROM imports LIMIT 1");
    Ok(ready.fetch_optional(database.reader()).await?)
}
