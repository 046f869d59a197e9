//! Applies a validated spool to the catalogue. How far it has come is committed with each batch.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{OnProgress, Phase, events};
use crate::catalog::{
    Catalog, Item, NumberedEvent, StoredItem, Written, add_rows_within, delete_within, put_within,
};
use crate::live::let_server_catch_up;
use crate::store::files::{self, AtPath};
use crate::store::{DataDir, Database, Lock, Role, blocking};

/// A batch is one transaction, for which other writers wait.
const BATCH_ITEMS: usize = 2000;
const BATCH_DELETIONS: usize = 500;
const BATCH_EVENTS: usize = 5000;
const BATCH_BYTES: u64 = 1 << 20;

pub(super) const SPOOL: &str = "spool";
/// The extension of a spool that is ready says what it holds.
pub(super) const ITEMS: &str = "jsonl";
pub(super) const EVENTS: &str = "events";

#[derive(Default)]
struct Batch {
    items: Vec<StoredItem>,
    /// The ids of items to delete, which the spool has as JSON strings.
    deletions: Vec<String>,
    events: Vec<NumberedEvent>,
    bytes: u64,
}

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

/// Waits until no other import is running, and completes one that was interrupted.
pub async fn take_turn(database: &Database, dir: &DataDir, progress: &OnProgress) -> Result<Lock> {
    let lock = match dir.try_lock(Role::Importer)? {
        Some(lock) => lock,
        None => {
            tracing::info!("waiting for another import to finish");
            dir.lock(Role::Importer).await?
        }
    };
    apply_ready(database, dir, progress).await?;
    Ok(lock)
}

/// Marks the folder's spool as ready, and applies it. From the mark on, the import will be
/// completed whatever happens to this process.
pub(super) async fn commit(
    database: &Database,
    dir: &DataDir,
    folder: TempDir,
    extension: &str,
    progress: &OnProgress,
) -> Result<Written> {
    let (spool, name) =
        (folder.path().join(SPOOL), format!("{:016x}.{extension}", rand::random::<u64>()));
    fs::rename(&spool, dir.imports().join(&name)).at(&spool)?;
    files::sync(&dir.imports())?;
    let mut transaction = database.write().await?;
    sqlx::query("INSERT INTO imports (spool) VALUES ($1)")
        .bind(name)
        .execute(&mut *transaction)
        .await?;
    transaction.commit().await?;
    folder.close()?;
    apply_ready(database, dir, progress).await
}

/// Applies what is ready, then empties the imports folder. The caller holds the importer's lock.
async fn apply_ready(database: &Database, dir: &DataDir, progress: &OnProgress) -> Result<Written> {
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
    let (mut written, holds_events) = (Written::default(), name.ends_with(EVENTS));
    let mut is_followed = !holds_events;
    loop {
        if is_followed {
            is_followed =
                let_server_catch_up(dir, Catalog::new(database).state().await?.revision).await?;
        }
        let reading =
            blocking(move || read_batch(&mut spool, holds_events).map(|batch| (spool, batch)));
        let (read, ()) = tokio::join!(reading, database.give_way());
        let (items, deletions, events, bytes);
        (spool, Batch { items, deletions, events, bytes }) = read?;
        applied += bytes;

        let mut transaction = database.write().await?;
        written += put_within(&mut transaction, &items).await?;
        for id in &deletions {
            written.deleted += u64::from(delete_within(&mut transaction, id).await?);
        }
        written.added += add_rows_within(&mut transaction, &events).await?;
        let note = match bytes {
            0 => sqlx::query("DELETE FROM imports WHERE spool = $1").bind(name),
            _ => sqlx::query("UPDATE imports SET applied_bytes = $2 WHERE spool = $1")
                .bind(name)
                .bind(applied as i64),
        };
        note.execute(&mut *transaction).await?;
        transaction.commit().await?;
        if bytes == 0 {
            return Ok(written);
        }
        progress(Phase::Storing, applied, Some(size));
    }
}

fn read_batch(spool: &mut BufReader<File>, holds_events: bool) -> Result<Batch> {
    let mut batch = Batch::default();
    while batch.items.len() < BATCH_ITEMS
        && batch.deletions.len() < BATCH_DELETIONS
        && batch.events.len() < BATCH_EVENTS
        && batch.bytes < BATCH_BYTES
    {
        let mut json = String::new();
        batch.bytes += spool.read_line(&mut json)? as u64;
        match json.pop() {
            None => break,
            Some(_) if holds_events => batch.events.push(events::parse_line(&json)?),
            Some(_) if json.starts_with('"') => batch.deletions.push(serde_json::from_str(&json)?),
            Some(_) => batch.items.push(StoredItem { id: Item::from_stored(&json)?.id, json }),
        }
    }
    Ok(batch)
}

async fn next_ready(database: &Database) -> Result<Option<(String, i64)>> {
    let ready = sqlx::query_as("SELECT spool, applied_bytes FROM imports LIMIT 1");
    Ok(ready.fetch_optional(database.reader()).await?)
}
