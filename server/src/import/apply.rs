//! Applies a validated spool to the catalogue. How far it has come is committed with each batch.

use std::fs::{self, File};
use std::io::{BufReader, Seek, SeekFrom};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::batch::{Applied, SpoolBatch};
use super::{OnImportProgress, Phase, parts};
use crate::catalog::{Catalog, Events};
use crate::generation::registry::Registry;
use crate::serving::let_server_catch_up;
use crate::store::files::{self, AtPath};
use crate::store::{DataDir, Database, Lock, LockKind, Transaction, blocking, sql};

pub(super) const SPOOL: &str = "spool";
/// The extension of a spool that is ready says what it holds.
pub(super) const ITEMS: &str = "jsonl";
pub(super) const EVENTS: &str = "events";

/// A spool that is ready: a file beside an embedded database, or parts in a shared one.
struct Spool<'a> {
    database: &'a Database,
    dir: &'a DataDir,
    name: String,
}

/// A batch, where in the spool it ends, and the spool's size.
type NextBatch = (SpoolBatch, i64, i64);

pub async fn is_under_way(database: &Database) -> Result<bool> {
    sql("SELECT EXISTS (SELECT 1 FROM imports)").value(database).await
}

/// Completes an import whose process died, unless another process is at it.
pub async fn finish_interrupted(
    database: &Database,
    dir: &DataDir,
    progress: OnImportProgress,
) -> Result<()> {
    if is_under_way(database).await?
        && let Some(_lock) = dir.try_lock(LockKind::Importer)?
    {
        apply_ready(database, dir, None, false, &progress).await?;
    }
    Ok(())
}

/// Waits until no other import is running, and completes one that was interrupted.
pub async fn take_turn(
    database: &Database,
    dir: &DataDir,
    progress: &OnImportProgress,
) -> Result<Lock> {
    let lock = match dir.try_lock(LockKind::Importer)? {
        Some(lock) => lock,
        None => {
            tracing::info!("waiting for another import to finish");
            dir.lock(LockKind::Importer).await?
        }
    };
    apply_ready(database, dir, None, true, progress).await?;
    Ok(lock)
}

/// Marks the folder's spool as ready, and applies it. From the mark on, the import will be
/// completed whatever happens to this process.
pub(super) async fn commit(
    database: &Database,
    dir: &DataDir,
    folder: TempDir,
    extension: &str,
    progress: &OnImportProgress,
) -> Result<Applied> {
    // The data dir's id leads, so that its next command knows the import for its own.
    let name = format!("{}{:016x}.{extension}", dir.id()?, rand::random::<u64>());
    let spool = folder.path().join(SPOOL);
    if database.is_shared() {
        parts::store(database, &name, &spool, extension == EVENTS, progress).await?;
    } else {
        fs::rename(&spool, dir.imports().join(&name)).at(&spool)?;
        files::sync(&dir.imports())?;
        sql("INSERT INTO imports (spool) VALUES ($1)").bind(&name).execute(database).await?;
    }
    folder.close()?;
    apply_ready(database, dir, Some(&name), true, progress).await
}

/// Applies what is ready, up to `own`, then empties the imports folder. Returns what `own` changed.
/// The caller holds the importer's lock.
async fn apply_ready(
    database: &Database,
    dir: &DataDir,
    own: Option<&str>,
    waits: bool,
    progress: &OnImportProgress,
) -> Result<Applied> {
    let mut applied = Applied::default();
    loop {
        let name = match database.is_shared() {
            true => parts::next_ready(database, &dir.id()?, waits).await?,
            false => sql("SELECT spool FROM imports LIMIT 1").values(database).await?.pop(),
        };
        let Some(name) = name else { break };
        let is_own = own == Some(&name);
        if !is_own {
            tracing::info!("completing an import that was interrupted");
        }
        let unfinished =
            "the import is stored in part, and the next command or the server completes it";
        let changed = Spool { database, dir, name }.apply(progress).await.context(unfinished)?;
        if is_own {
            applied = changed;
            break;
        }
    }
    let folder = dir.imports();
    blocking(move || files::recreate_folder(&folder)).await?;
    Ok(applied)
}

impl Spool<'_> {
    async fn apply(&self, progress: &OnImportProgress) -> Result<Applied> {
        let Self { database, dir, name } = self;
        let kept = Registry::new(database, dir).list().await?;
        let weights =
            kept.into_iter().find(|entry| entry.active).map(|entry| entry.summary.event_weights);
        let (events, weights) = (Events::new(database), weights.unwrap_or_default());
        let (mut applied, mut is_followed) = (Applied::default(), !self.holds_events());
        loop {
            if is_followed {
                let revision = Catalog::new(database).state().await?.revision;
                is_followed = let_server_catch_up(database, dir, revision).await?;
            }
            let Some((batch, end, size)) = tokio::join!(self.next(), database.give_way()).0? else {
                sql("DELETE FROM imports WHERE spool = $1").bind(name).execute(*database).await?;
                return Ok(applied);
            };
            let mut transaction = database.write().await?;
            if self.advance(&mut transaction, end).await? {
                batch.apply(&mut transaction, &events, &weights, &mut applied).await?;
            }
            transaction.commit().await?;
            progress(Phase::Storing, end as u64, Some(size as u64));
        }
    }

    async fn next(&self) -> Result<Option<NextBatch>> {
        let holds_events = self.holds_events();
        if self.database.is_shared() {
            let Some((lines, end, size)) = parts::first(self.database, &self.name).await? else {
                return Ok(None);
            };
            return blocking(move || {
                Ok(Some((SpoolBatch::parse(&lines, holds_events)?, end, size)))
            })
            .await;
        }
        let start = sql("SELECT applied_bytes FROM imports WHERE spool = $1").bind(&self.name);
        let (start, path): (i64, _) =
            (start.value(self.database).await?, self.dir.imports().join(&self.name));
        blocking(move || {
            let mut file = File::open(&path).at(&path)?;
            let size = file.metadata()?.len() as i64;
            file.seek(SeekFrom::Start(start as u64))?;
            let lines = SpoolBatch::lines(&mut BufReader::new(file), holds_events)?;
            let end = start + lines.len() as i64;
            (end > start)
                .then(|| Ok((SpoolBatch::parse(&lines, holds_events)?, end, size)))
                .transpose()
        })
        .await
    }

    /// False if another process has applied the batch meanwhile.
    async fn advance(&self, transaction: &mut Transaction, end: i64) -> Result<bool> {
        if self.database.is_shared() {
            return parts::take(transaction, &self.name, end).await;
        }
        let note = sql("UPDATE imports SET applied_bytes = $2 WHERE spool = $1");
        note.bind(&self.name).bind(end).execute(transaction).await.map(|_| true)
    }

    fn holds_events(&self) -> bool {
        self.name.ends_with(EVENTS)
    }
}
