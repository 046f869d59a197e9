//! Spools as files in the data dir, beside SQLite.

use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use fs_err::File;

use super::batch::{BatchText, SpoolKind};
use crate::store::{DataDir, Database, Transaction, blocking, files, sql};

pub struct LocalSpools<'a> {
    pub database: &'a Database,
    pub dir: &'a DataDir,
}

impl LocalSpools<'_> {
    pub async fn add(&self, name: &str, file: &Path) -> Result<()> {
        fs_err::rename(file, self.dir.imports().join(name))?;
        files::sync(&self.dir.imports())?;
        let ready = sql("INSERT INTO imports (spool) VALUES ($1)");
        ready.bind(name).execute(self.database).await.map(drop)
    }

    pub async fn next_ready(&self) -> Result<Option<String>> {
        Ok(sql("SELECT spool FROM imports LIMIT 1").values(self.database).await?.pop())
    }

    pub async fn next_batch(&self, name: &str) -> Result<Option<BatchText>> {
        let start = sql("SELECT applied_bytes FROM imports WHERE spool = $1").bind(name);
        let start: i64 = start.value(self.database).await?;
        let (path, kind) = (self.dir.imports().join(name), SpoolKind::of(name));
        blocking(move || {
            let mut file = File::open(path)?;
            let size = file.metadata()?.len() as i64;
            file.seek(SeekFrom::Start(start as u64))?;
            let lines = kind.read_batch(&mut BufReader::new(file))?;
            let end = start + lines.len() as i64;
            Ok((end > start).then_some(BatchText { lines, end, size }))
        })
        .await
    }

    pub async fn advance(transaction: &mut Transaction, name: &str, end: i64) -> Result<()> {
        let update = sql("UPDATE imports SET applied_bytes = $2 WHERE spool = $1");
        update.bind(name).bind(end).execute(transaction).await.map(drop)
    }
}
