//! SQLite: a few readers, and one writer at a time over all processes.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqlitePool, pool::PoolOptions};

use super::common::{LONGEST_WAIT, migrated};
use crate::error::api_bail;

static MIGRATIONS: Migrator = sqlx::migrate!("./migrations/sqlite");

const READERS: u32 = 2;
/// In KiB, for each connection. The kernel caches the file too.
const PAGE_CACHE: &str = "-512";
/// SQLite backs off to 100 ms between tries for the write lock, and so would miss the pauses of an
/// import. Short waits in a loop do not.
pub const WRITE_LOCK_TRY: Duration = Duration::from_millis(3);
const CHECKPOINT_TRIES: usize = 20;
const SQLITE_BUSY: i32 = 5;

#[derive(Clone)]
pub struct Sqlite {
    pub readers: SqlitePool,
    writer: SqlitePool,
}

impl Sqlite {
    pub async fn open(path: &Path) -> Result<Self> {
        let migrating = async {
            let mut connection = setup_options(path).connect().await?;
            migrated(MIGRATIONS.run(&mut connection).await)?;
            anyhow::Ok(connection.close().await?)
        };
        migrating.await.with_context(|| format!("cannot open {}", path.display()))?;
        // Erased users must not linger in free pages.
        Ok(Self::connect(
            options(path).synchronous(SqliteSynchronous::Full).pragma("secure_delete", "ON"),
        ))
    }

    pub async fn open_cache(path: &Path, schema: &'static str) -> Result<Self> {
        let mut options = setup_options(path);
        if !path.exists() {
            options = options.page_size(16 << 10).auto_vacuum(SqliteAutoVacuum::Full);
        }
        let mut connection = options.connect().await?;
        sqlx::raw_sql(schema).execute(&mut connection).await?;
        connection.close().await?;
        Ok(Self::connect(self::options(path).synchronous(SqliteSynchronous::Normal)))
    }

    pub async fn write(&self) -> Result<sqlx::Transaction<'static, sqlx::Sqlite>> {
        let started = Instant::now();
        let begun = (|| self.writer.begin_with("BEGIN IMMEDIATE"))
            .retry(ConstantBuilder::new().without_max_times())
            .when(|error| is_busy(error) && started.elapsed() < LONGEST_WAIT)
            // SQLite has waited already, and a further pause could miss the lock.
            .sleep(|_| std::future::ready(()));
        match begun.await {
            Err(error) if is_busy(&error) => {
                api_bail!(Overloaded, "another program has held the database's write lock for 30 s")
            }
            Err(sqlx::Error::PoolTimedOut) => {
                api_bail!(Overloaded, "too many writes are waiting; try again shortly")
            }
            outcome => Ok(outcome?),
        }
    }

    pub async fn copy_to(&self, path: &Path) -> Result<()> {
        let name = path.to_str().context("the path of a backup must be UTF-8")?;
        let copied = sqlx::query("VACUUM INTO $1").bind(name).execute(&self.readers).await;
        copied.map(drop).with_context(|| format!("cannot write {name}"))
    }

    /// It gives up on a long reader, such as a backup, rather than hold up the writers.
    pub async fn empty_log(&self) -> Result<()> {
        for _ in 0..CHECKPOINT_TRIES {
            let checkpoint = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)");
            let was_busy: bool = checkpoint.fetch_one(&self.writer).await?;
            if !was_busy {
                break;
            }
        }
        Ok(())
    }

    pub async fn close(self) {
        self.readers.close().await;
        self.writer.close().await;
    }

    fn connect(options: SqliteConnectOptions) -> Self {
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

fn setup_options(path: &Path) -> SqliteConnectOptions {
    options(path).create_if_missing(true).journal_mode(SqliteJournalMode::Wal)
}

fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(LONGEST_WAIT)
        .pragma("cache_size", PAGE_CACHE)
        .pragma("journal_size_limit", (64 << 20).to_string())
        .disable_statement_logging()
}

fn is_busy(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
}
