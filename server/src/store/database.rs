//! The SQL database. Only this file names SQLite: queries elsewhere keep to what PostgreSQL also
//! reads.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection as _, Pool, pool::PoolOptions};

use super::{DataDir, Role};
use crate::refusal::refuse;

pub type Backend = sqlx::Sqlite;
pub type Connection = sqlx::SqliteConnection;
pub type Transaction = sqlx::Transaction<'static, Backend>;

static MIGRATIONS: Migrator = sqlx::migrate!("./migrations/sqlite");

const READERS: u32 = 2;
/// In KiB, for each connection. The kernel caches the file too.
const PAGE_CACHE: &str = "-512";
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// SQLite backs off to 100 ms between tries for the write lock, and so would miss the pauses of an
/// import. Short waits in a loop do not.
const WRITE_LOCK_TRY: Duration = Duration::from_millis(3);
const SQLITE_BUSY: i32 = 5;

#[derive(Clone)]
pub struct Database {
    readers: Pool<Backend>,
    writer: Pool<Backend>,
}

impl Database {
    /// Opens the data dir's database, making or migrating it as needed.
    pub async fn open(dir: &DataDir) -> Result<Self> {
        dir.create()?;
        let path = dir.database();
        let _lock = dir.lock(Role::Migrator).await?;
        let migrated = async {
            let mut connection = Self::setup_options(&path).connect().await?;
            match MIGRATIONS.run(&mut connection).await {
                Err(MigrateError::VersionMissing(_)) => bail!("a newer Nextup wrote it; upgrade"),
                outcome => outcome?,
            }
            anyhow::Ok(connection.close().await?)
        };
        migrated.await.with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self::connect(&path, SqliteSynchronous::Full))
    }

    /// For commands that only make sense once something is stored: a mistyped path is not made.
    pub async fn open_existing(dir: &DataDir) -> Result<Self> {
        if !dir.database().exists() {
            let path = dir.path().display();
            bail!("{path} holds no catalogue; check --data-dir, or run `nextup import items FILE`");
        }
        Self::open(dir).await
    }

    /// A local database of things that can be computed again: a power cut may undo its last writes.
    pub async fn open_cache(dir: &DataDir, path: &Path, schema: &'static str) -> Result<Self> {
        let _lock = dir.lock(Role::Migrator).await?;
        let created = async {
            let mut options = Self::setup_options(path);
            if !path.exists() {
                options = options.page_size(16 << 10).auto_vacuum(SqliteAutoVacuum::Full);
            }
            let mut connection = options.connect().await?;
            sqlx::raw_sql(schema).execute(&mut connection).await?;
            connection.close().await
        };
        let failed = || format!("cannot open {}, a cache that is safe to delete", path.display());
        created.await.with_context(failed)?;
        Ok(Self::connect(path, SqliteSynchronous::Normal))
    }

    pub fn reader(&self) -> &Pool<Backend> {
        &self.readers
    }

    /// Starts a transaction that shuts out all other writers, so keep it short.
    pub async fn write(&self) -> Result<Transaction> {
        let started = Instant::now();
        loop {
            match self.writer.begin_with("BEGIN IMMEDIATE").await {
                Err(error) if is_busy(&error) && started.elapsed() < LONGEST_WAIT => {}
                Err(error) if is_busy(&error) => {
                    refuse!(
                        Overloaded,
                        "another program has held the database's write lock for 30 s"
                    )
                }
                Err(sqlx::Error::PoolTimedOut) => {
                    refuse!(Overloaded, "too many writes are waiting; try again shortly")
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Writes the database, as it stands at one moment, to a new file. Writers go on meanwhile.
    pub async fn copy_to(&self, path: &Path) -> Result<()> {
        let name = path.to_str().context("the path of a backup must be UTF-8")?;
        let copied = sqlx::query("VACUUM INTO $1").bind(name).execute(&self.readers).await;
        copied.map(drop).with_context(|| format!("cannot write {name}"))
    }

    /// Leaves all of the database in its one file.
    pub async fn close(self) {
        self.readers.close().await;
        self.writer.close().await;
    }

    /// Lets writers in other processes in, between the transactions of a long task.
    pub async fn give_way(&self) {
        tokio::time::sleep(WRITE_LOCK_TRY * 2).await;
    }

    fn setup_options(path: &Path) -> SqliteConnectOptions {
        Self::options(path).create_if_missing(true).journal_mode(SqliteJournalMode::Wal)
    }

    fn options(path: &Path) -> SqliteConnectOptions {
        SqliteConnectOptions::new()
            .filename(path)
            .busy_timeout(LONGEST_WAIT)
            .pragma("cache_size", PAGE_CACHE)
            .pragma("journal_size_limit", (64 << 20).to_string())
            .disable_statement_logging()
    }

    fn connect(path: &Path, synchronous: SqliteSynchronous) -> Self {
        let options = Self::options(path).synchronous(synchronous);
        let pool = |size| {
            PoolOptions::new()
                .max_connections(size)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
        };
        Self {
            readers: pool(READERS).connect_lazy_with(options.clone()),
            writer: pool(1).connect_lazy_with(options.busy_timeout(WRITE_LOCK_TRY)),
        }
    }
}

fn is_busy(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
}

pub fn now_millis() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}
