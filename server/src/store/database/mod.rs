//! The SQL database: SQLite in the data dir, or a PostgreSQL server. Queries elsewhere keep to what
//! both read.

mod postgres;
mod sql;
mod sqlite;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
pub use postgres::DatabaseUrl;
pub use sql::{On, Param, Sql, sql};
use sqlx::migrate::MigrateError;

use self::postgres::Postgres;
use self::sqlite::Sqlite;
use super::{DataDir, LockKind};

/// For the write lock, or for a connection.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Database {
    engine: Engine,
    installation: Arc<str>,
    /// Whether reads wait out an outage.
    retries_reads: bool,
}

#[derive(Clone)]
enum Engine {
    Sqlite(Sqlite),
    Postgres(Arc<Postgres>),
}

/// Rolls back if it is dropped.
pub struct Transaction(Open);

enum Open {
    Sqlite(sqlx::Transaction<'static, sqlx::Sqlite>),
    Postgres(postgres::Transaction),
}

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

    /// The same database for a job, which would rather wait than lose the work of a stage.
    pub fn retrying(&self) -> Self {
        Self { retries_reads: true, ..self.clone() }
    }

    /// Tells this database from all others.
    pub fn installation(&self) -> &str {
        &self.installation
    }

    /// Whether processes of other data dirs may use it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.engine, Engine::Postgres(_))
    }

    /// Whether the last try to reach it failed.
    pub fn is_down(&self) -> bool {
        matches!(&self.engine, Engine::Postgres(server) if server.is_down())
    }

    /// Starts a transaction that shuts out all other writers, so keep it short.
    pub async fn write(&self) -> Result<Transaction> {
        Ok(Transaction(match &self.engine {
            Engine::Sqlite(file) => Open::Sqlite(file.write().await?),
            Engine::Postgres(server) => Open::Postgres(server.write().await?),
        }))
    }

    /// Writes the database, as it stands at one moment, to a new file. Writers go on meanwhile.
    pub async fn copy_to(&self, path: &Path) -> Result<()> {
        match &self.engine {
            Engine::Sqlite(file) => file.copy_to(path).await,
            Engine::Postgres(_) => bail!("back PostgreSQL up with its own tools, such as pg_dump"),
        }
    }

    /// Removes the copies of deleted rows from an embedded database's write-ahead log.
    pub async fn scrub(&self) -> Result<()> {
        match &self.engine {
            Engine::Sqlite(file) => file.empty_log().await,
            Engine::Postgres(_) => Ok(()),
        }
    }

    /// Leaves all of an embedded database in its one file.
    pub async fn close(self) {
        if let Engine::Sqlite(file) = self.engine {
            file.close().await;
        }
    }

    /// Lets writers in other processes in, between the transactions of a long task. PostgreSQL
    /// queues them by itself.
    pub async fn give_way(&self) {
        if !self.is_shared() {
            tokio::time::sleep(sqlite::WRITE_LOCK_TRY * 2).await;
        }
    }
}

impl Transaction {
    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Open::Sqlite(transaction) => Ok(transaction.commit().await?),
            Open::Postgres(transaction) => transaction.commit().await,
        }
    }
}

fn migrated(outcome: Result<(), MigrateError>) -> Result<()> {
    match outcome {
        Err(MigrateError::VersionMissing(_)) => bail!("a newer Nextup wrote it; upgrade"),
        outcome => Ok(outcome?),
    }
}

pub fn now_millis() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}
