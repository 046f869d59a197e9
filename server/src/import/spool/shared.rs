//! Spools in PostgreSQL, a row a batch, so that any machine can complete an import.

use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fs_err::File;

use super::batch::{BatchText, SpoolKind};
use crate::import::{OnImportProgress, Phase};
use crate::store::{DataDir, Database, On, Transaction, blocking, sql};

/// An import that has made no progress for so many milliseconds is taken over.
const ABANDONED_AFTER: i64 = 10_000;
/// The batches of an import that died before it was ready are removed after so many.
const STALE_AFTER: i64 = 86_400_000;
const POLL: Duration = Duration::from_millis(100);

pub struct SharedSpools<'a> {
    pub database: &'a Database,
    pub dir: &'a DataDir,
}

impl SharedSpools<'_> {
    pub async fn add(&self, name: &str, file: &Path, progress: &OnImportProgress) -> Result<()> {
        let stale = sql("DELETE FROM import_parts WHERE created_at < (SELECT now FROM clock) - $1
            AND spool NOT IN (SELECT spool FROM imports)");
        stale.bind(STALE_AFTER).execute(self.database).await?;
        let (mut spool, kind) = (BufReader::new(File::open(file)?), SpoolKind::of(name));
        let (size, mut bytes) = (spool.get_ref().metadata()?.len(), 0);
        while bytes < size {
            let lines;
            (spool, lines) =
                blocking(move || kind.read_batch(&mut spool).map(|lines| (spool, lines))).await?;
            bytes += lines.len() as u64;
            let part = sql("INSERT INTO import_parts (spool, bytes, created_at, lines)
                SELECT $1, $2, now, $3 FROM clock");
            part.bind(name).bind(bytes as i64).bind(lines).execute(self.database).await?;
            progress(Phase::Sending, bytes, Some(size));
        }
        let mut transaction = self.database.write().await?;
        let ready = sql("INSERT INTO imports (spool, touched_at) SELECT $1, now FROM clock");
        ready.bind(name).execute(&mut transaction).await?;
        transaction.commit().await
    }

    /// The first spool is this machine's to apply if it came from this data dir, or is abandoned.
    pub async fn next_ready(&self, waits: bool) -> Result<Option<String>> {
        let dir_id = self.dir.id()?;
        loop {
            let first = sql("SELECT spool, touched_at < now - $1 FROM imports, clock
                ORDER BY number LIMIT 1");
            match first.bind(ABANDONED_AFTER).optional::<(String, bool)>(self.database).await? {
                Some((name, is_abandoned)) if is_abandoned || name.starts_with(&dir_id) => {
                    return Ok(Some(name));
                }
                Some(_) if waits => touch(self.database.into(), &dir_id).await?,
                _ => return Ok(None),
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn next_batch(&self, name: &str) -> Result<Option<BatchText>> {
        let part =
            sql("SELECT lines, bytes, (SELECT MAX(bytes) FROM import_parts WHERE spool = $1)
            FROM import_parts WHERE spool = $1 ORDER BY bytes LIMIT 1");
        let part = part.bind(name).optional(self.database).await?;
        Ok(part.map(|(lines, end, size)| BatchText { lines, end, size }))
    }

    pub async fn advance(transaction: &mut Transaction, name: &str, end: i64) -> Result<bool> {
        touch((&mut *transaction).into(), name).await?;
        let taken = sql("DELETE FROM import_parts WHERE spool = $1 AND bytes = $2");
        Ok(taken.bind(name).bind(end).execute(transaction).await? > 0)
    }
}

/// Shows that the imports whose names have this prefix are not abandoned.
async fn touch(on: On<'_>, prefix: &str) -> Result<()> {
    let touch =
        sql("UPDATE imports SET touched_at = (SELECT now FROM clock) WHERE starts_with(spool, $1)");
    touch.bind(prefix).execute(on).await.map(drop)
}
