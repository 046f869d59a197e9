//! A spool in a shared database, from where any machine can complete its import.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::batch::SpoolBatch;
use super::{OnImportProgress, Phase};
use crate::store::files::AtPath;
use crate::store::{Database, On, Transaction, blocking, sql};

/// An import that nobody has added to for so many milliseconds is taken over.
const ABANDONED_AFTER: i64 = 10_000;
/// The parts of an import that died before it was ready are removed after so many.
const UNREADY_FOR: i64 = 86_400_000;
const POLL: Duration = Duration::from_millis(100);

/// Stores the spool a batch at a time, and then marks it as ready.
pub async fn store(
    database: &Database,
    name: &str,
    path: &Path,
    holds_events: bool,
    progress: &OnImportProgress,
) -> Result<()> {
    let stale = sql("DELETE FROM import_parts WHERE created_at < (SELECT now FROM clock) - $1
        AND spool NOT IN (SELECT spool FROM imports)");
    stale.bind(UNREADY_FOR).execute(database).await?;
    let mut spool = BufReader::new(File::open(path).at(path)?);
    let (size, mut bytes) = (spool.get_ref().metadata()?.len(), 0);
    while bytes < size {
        let lines;
        (spool, lines) = blocking(move || {
            SpoolBatch::lines(&mut spool, holds_events).map(|lines| (spool, lines))
        })
        .await?;
        bytes += lines.len() as u64;
        let part = sql(
            "INSERT INTO import_parts (spool, bytes, created_at, lines) SELECT $1, $2, now, $3 FROM clock",
        );
        part.bind(name).bind(bytes as i64).bind(lines).execute(database).await?;
        progress(Phase::Sending, bytes, Some(size));
    }
    let mut transaction = database.write().await?;
    let ready = sql("INSERT INTO imports (spool, touched_at) SELECT $1, now FROM clock");
    ready.bind(name).execute(&mut transaction).await?;
    transaction.commit().await
}

/// The first import that is ready, if it is of this data dir or abandoned. With `waits`, it waits
/// for another machine to complete it or to fall silent.
pub async fn next_ready(database: &Database, dir_id: &str, waits: bool) -> Result<Option<String>> {
    loop {
        let first =
            sql("SELECT spool, touched_at < now - $1 FROM imports, clock ORDER BY number LIMIT 1");
        match first.bind(ABANDONED_AFTER).optional::<(String, bool)>(database).await? {
            Some((name, is_abandoned)) if is_abandoned || name.starts_with(dir_id) => {
                return Ok(Some(name));
            }
            Some(_) if waits => touch(database.into(), dir_id).await?,
            _ => return Ok(None),
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Its lines, where it ends, and where the last ends.
pub async fn first(database: &Database, name: &str) -> Result<Option<(String, i64, i64)>> {
    let part = sql("SELECT lines, bytes, (SELECT MAX(bytes) FROM import_parts WHERE spool = $1)
        FROM import_parts WHERE spool = $1 ORDER BY bytes LIMIT 1");
    part.bind(name).optional(database).await
}

/// False if another process has applied the part meanwhile.
pub async fn take(transaction: &mut Transaction, name: &str, bytes: i64) -> Result<bool> {
    touch((&mut *transaction).into(), name).await?;
    let taken = sql("DELETE FROM import_parts WHERE spool = $1 AND bytes = $2");
    Ok(taken.bind(name).bind(bytes).execute(transaction).await? > 0)
}

/// Those whose names start so.
async fn touch(on: On<'_>, start: &str) -> Result<()> {
    let touch =
        sql("UPDATE imports SET touched_at = (SELECT now FROM clock) WHERE starts_with(spool, $1)");
    touch.bind(start).execute(on).await.map(drop)
}
