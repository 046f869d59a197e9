//! Applies spools to the database, one import at a time. Each batch commits how far it has come.

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::batch::{Applied, SpoolBatch, SpoolKind};
use super::store::SpoolStore;
use crate::catalog::{Catalog, Events};
use crate::generation::registry::Registry;
use crate::import::{OnImportProgress, Phase};
use crate::serving::let_server_catch_up;
use crate::store::{DataDir, Database, Lock, LockKind, blocking, files, sql};

/// The name of the spool in the temporary folder of its import.
pub const SPOOL: &str = "spool";

/// Whoever has one holds the importer's lock.
struct Importer<'a> {
    database: &'a Database,
    dir: &'a DataDir,
    spools: SpoolStore<'a>,
    progress: &'a OnImportProgress,
}

pub async fn is_under_way(database: &Database) -> Result<bool> {
    sql("SELECT EXISTS (SELECT 1 FROM imports)").value(database).await
}

/// Completes an import whose process died, unless another process is doing so.
pub async fn finish_interrupted(
    database: &Database,
    dir: &DataDir,
    progress: OnImportProgress,
) -> Result<()> {
    if is_under_way(database).await?
        && let Some(_lock) = dir.try_lock(LockKind::Importer)?
    {
        Importer::new(database, dir, &progress).apply_ready(None, false).await?;
    }
    Ok(())
}

/// Takes the importer's lock, and completes an import that was interrupted.
pub async fn lock_imports(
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
    Importer::new(database, dir, progress).apply_ready(None, true).await?;
    Ok(lock)
}

/// Marks the folder's spool as ready, and applies it. From the mark on, the import will be
/// completed whatever happens to this process.
pub async fn commit(
    database: &Database,
    dir: &DataDir,
    folder: TempDir,
    kind: SpoolKind,
    progress: &OnImportProgress,
) -> Result<Applied> {
    // The name starts with the data dir's id, so that its next command recognises the import.
    let name = format!("{}{:016x}.{}", dir.id()?, rand::random::<u64>(), kind.extension());
    let importer = Importer::new(database, dir, progress);
    importer.spools.add(&name, &folder.path().join(SPOOL), progress).await?;
    folder.close()?;
    importer.apply_ready(Some(&name), true).await
}

impl<'a> Importer<'a> {
    fn new(database: &'a Database, dir: &'a DataDir, progress: &'a OnImportProgress) -> Self {
        Self { database, dir, spools: SpoolStore::new(database, dir), progress }
    }

    /// Applies what is ready, up to `own`, then empties the imports folder. Returns what `own` changed.
    async fn apply_ready(&self, own: Option<&str>, waits: bool) -> Result<Applied> {
        let mut applied = Applied::default();
        while let Some(name) = self.spools.next_ready(waits).await? {
            let is_own = own == Some(&name);
            if !is_own {
                tracing::info!("completing an import that was interrupted");
            }
            let unfinished =
                "the import is stored in part, and the next command or the server completes it";
            let changed = self.apply(&name).await.context(unfinished)?;
            if is_own {
                applied = changed;
                break;
            }
        }
        let folder = self.dir.imports();
        blocking(move || files::recreate_folder(&folder)).await?;
        Ok(applied)
    }

    async fn apply(&self, name: &str) -> Result<Applied> {
        let (&Self { database, dir, .. }, kind) = (self, SpoolKind::of(name));
        let kept = Registry::new(database, dir).list().await?;
        let weights =
            kept.into_iter().find(|entry| entry.active).map(|entry| entry.summary.event_weights);
        let (events, weights) = (Events::new(database), weights.unwrap_or_default());
        let (mut applied, mut waits_for_server) = (Applied::default(), kind == SpoolKind::Items);
        loop {
            if waits_for_server {
                let revision = Catalog::new(database).state().await?.revision;
                waits_for_server = let_server_catch_up(database, dir, revision).await?;
            }
            let next = tokio::join!(self.next_batch(name, kind), database.give_way()).0?;
            let Some((batch, end, size)) = next else {
                sql("DELETE FROM imports WHERE spool = $1").bind(name).execute(database).await?;
                return Ok(applied);
            };
            let mut transaction = database.write().await?;
            if self.spools.advance(&mut transaction, name, end).await? {
                batch.apply(&mut transaction, &events, &weights, &mut applied).await?;
            }
            transaction.commit().await?;
            (self.progress)(Phase::Storing, end as u64, Some(size as u64));
        }
    }

    /// The batch, where it ends, and the spool's size.
    async fn next_batch(
        &self,
        name: &str,
        kind: SpoolKind,
    ) -> Result<Option<(SpoolBatch, i64, i64)>> {
        let Some(text) = self.spools.next_batch(name).await? else { return Ok(None) };
        blocking(move || Ok(Some((SpoolBatch::parse(&text.lines, kind)?, text.end, text.size))))
            .await
    }
}
