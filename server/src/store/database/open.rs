//! Opens a data dir's database, and checks that the two belong together.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::handle::{Database, Engine};
use super::postgres::Postgres;
use super::sql::sql;
use super::sqlite::Sqlite;
use crate::store::{DataDir, LockKind};

impl Database {
    /// Opens the data dir's database, making or migrating it as needed.
    pub async fn open(dir: &DataDir) -> Result<Self> {
        dir.create()?;
        let _lock = dir.lock(LockKind::Migrator).await?;
        dir.require_engine()?;
        let mut database = Self::over(match dir.database_url() {
            Some(url) => Engine::Postgres(Postgres::open(url).await?),
            None => Engine::Sqlite(Sqlite::open(&dir.database()).await?),
        });
        let installation: String = sql("SELECT installation FROM state").value(&database).await?;
        dir.belong_to(&installation)?;
        database.installation = installation.into();
        Ok(database)
    }

    /// For commands that only make sense once something is stored: a mistyped path is not made.
    pub async fn open_existing(dir: &DataDir) -> Result<Self> {
        if !dir.has_database() {
            let path = dir.path().display();
            bail!("{path} holds no catalogue; check --data-dir, or run `nextup import items FILE`");
        }
        Self::open(dir).await
    }

    /// A local database of things that can be computed again: a power cut may undo its last writes.
    pub async fn open_cache(dir: &DataDir, path: &Path, schema: &'static str) -> Result<Self> {
        let _lock = dir.lock(LockKind::Migrator).await?;
        let failed = || format!("cannot open {}, a cache that is safe to delete", path.display());
        Ok(Self::over(Engine::Sqlite(Sqlite::open_cache(path, schema).await.with_context(failed)?)))
    }

    fn over(engine: Engine) -> Self {
        Self { engine, installation: "".into(), retries_reads: false }
    }
}
