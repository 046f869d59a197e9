//! PostgreSQL: one writer at a time over all machines, and quick errors while it is down.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sqlx::migrate::Migrator;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgPoolOptions;
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::common::{LONGEST_WAIT, migrated};
use super::url::DatabaseUrl;
use crate::error::ErrorCode;

static MIGRATIONS: Migrator = sqlx::migrate!("./migrations/postgres");

const READERS: usize = 4;
/// A connection goes back to the pool a moment after its permit does.
const CONNECTIONS: u32 = READERS as u32 + 2;
/// A server that gives no sign of life for so long counts as down.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
const SILENCE_LIMIT_IN_OUTAGE: Duration = Duration::from_secs(1);
const CHECK_ALIVE_EVERY: Duration = Duration::from_secs(2);
/// Connecting goes on without the caller, so that a slow server is reached in the end.
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
const TIME_TO_OPEN: Duration = Duration::from_secs(15);
/// Longer than the wait for the lock, and than counting a hundred million items.
const TIME_TO_ANSWER: Duration = Duration::from_secs(100);

/// A process that freezes while it holds the write lock is cut off. Every query is written for an
/// index, which the planner would pass over in a table that was empty when it last looked.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '30s';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off";
/// The lock is released only once the commit is visible, so revisions are in commit order. Its key
/// is "nextup" in ASCII.
const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(121381962872176)";
const LOCK_NOT_AVAILABLE: &str = "55P03";
/// The SQLSTATE prefixes for a lost connection, a shutdown, too many connections, a session that
/// was cut off, and a server that has become a standby.
const OUTAGE_STATES: [&str; 5] = ["08", "57P", "53300", "25P03", "25006"];

pub struct Postgres {
    pool: PgPool,
    /// Callers queue for these, so a pool that times out means a server that is down, not a busy one.
    readers: Arc<Semaphore>,
    writer: Arc<Semaphore>,
    is_down: Arc<AtomicBool>,
    /// While the server is down, one caller tries it and the others are refused at once.
    probe: Arc<Mutex<()>>,
}

pub struct Reader {
    pub connection: PoolConnection<sqlx::Postgres>,
    _permit: OwnedSemaphorePermit,
}

pub struct Transaction {
    pub open: sqlx::Transaction<'static, sqlx::Postgres>,
    pub server: Arc<Postgres>,
    _permit: OwnedSemaphorePermit,
}

impl Postgres {
    /// Processes that start together migrate one after another, under sqlx's advisory lock.
    pub async fn open(url: &DatabaseUrl) -> Result<Arc<Self>> {
        let migrating = async {
            let connecting = timeout(TIME_TO_OPEN, url.options.connect());
            let mut connection = connecting
                .await
                .map_err(|_| ErrorCode::Unavailable.because("it does not answer"))??;
            require_utf8(&mut connection).await?;
            migrated(MIGRATIONS.run(&mut connection).await)?;
            anyhow::Ok(connection.close().await?)
        };
        migrating
            .await
            .map_err(as_outage)
            .with_context(|| format!("cannot open the database {url}"))?;
        let is_down = Arc::<AtomicBool>::default();
        let was_down = is_down.clone();
        let pool = PgPoolOptions::new()
            .max_connections(CONNECTIONS)
            .acquire_timeout(TIME_TO_CONNECT)
            .after_connect(|connection, _| {
                Box::pin(
                    async move { sqlx::Executor::execute(connection, SESSION).await.map(drop) },
                )
            })
            .after_release(move |connection, _| {
                connection.shrink_buffers();
                // An error closes it at once. The pool would wait without end for a server that is gone.
                let is_kept =
                    if was_down.load(Relaxed) { Err(sqlx::Error::PoolTimedOut) } else { Ok(true) };
                Box::pin(async { is_kept })
            });
        Ok(Arc::new(Self {
            pool: pool.connect_lazy_with(url.options.clone()),
            readers: Arc::new(Semaphore::new(READERS)),
            writer: Arc::new(Semaphore::new(1)),
            is_down,
            probe: Arc::default(),
        }))
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    pub async fn read(&self) -> Result<Reader> {
        let (connection, _permit) = self.connect(&self.readers).await?;
        Ok(Reader { connection, _permit })
    }

    pub async fn write(self: &Arc<Self>) -> Result<Transaction> {
        let (connection, _permit) = self.connect(&self.writer).await?;
        let begin = sqlx::Transaction::begin(connection, Some(sqlx::SqlStr::from_static(BEGIN)));
        Ok(Transaction { open: self.answer(begin).await?, server: self.clone(), _permit })
    }

    /// Awaits the server's answer, and tells an outage from a fault.
    pub async fn answer<T>(&self, asking: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let answer = tokio::select! {
            biased;
            answer = asking => answer,
            _ = timeout(TIME_TO_ANSWER, self.falls_silent()) => Err(sqlx::Error::PoolTimedOut),
        };
        answer.map_err(|error| self.explain(error))
    }

    /// A query on a dead connection looks like a slow one, except that others get no answer either.
    async fn falls_silent(&self) {
        loop {
            sleep(CHECK_ALIVE_EVERY).await;
            if self.acquire(None).await.is_err() {
                return;
            }
        }
    }

    fn explain(&self, error: sqlx::Error) -> anyhow::Error {
        if state_of(&error) == LOCK_NOT_AVAILABLE {
            let detail = "another program has held the database's write lock for 30 s";
            return ErrorCode::Overloaded.because(detail).into();
        }
        if !means_outage(&error) {
            return error.into();
        }
        if !self.is_down.swap(true, Relaxed) {
            match error {
                sqlx::Error::PoolTimedOut => tracing::warn!("the database does not answer"),
                error => tracing::warn!("the database cannot be reached: {error}"),
            }
        }
        unreachable()
    }

    /// A connection on which the server has just answered.
    async fn acquire(
        &self,
        probe: Option<OwnedMutexGuard<()>>,
    ) -> sqlx::Result<PoolConnection<sqlx::Postgres>> {
        let (pool, is_down) = (self.pool.clone(), self.is_down.clone());
        let limit = if probe.is_some() { SILENCE_LIMIT_IN_OUTAGE } else { SILENCE_LIMIT };
        let acquiring = tokio::spawn(async move {
            let _probe = probe;
            let connection = pool.acquire().await?;
            if is_down.swap(false, Relaxed) {
                tracing::info!("the database answers again");
            }
            Ok(connection)
        });
        match timeout(limit, acquiring).await {
            Ok(Ok(acquired)) => acquired,
            _ => Err(sqlx::Error::PoolTimedOut),
        }
    }

    async fn connect(
        &self,
        permits: &Arc<Semaphore>,
    ) -> Result<(PoolConnection<sqlx::Postgres>, OwnedSemaphorePermit)> {
        let permit =
            timeout(LONGEST_WAIT, permits.clone().acquire_owned()).await.map_err(|_| {
                ErrorCode::Overloaded
                    .because("too many requests wait for the database; try again shortly")
            })??;
        let probe = self.is_down().then(|| self.probe.clone().try_lock_owned()).transpose();
        let probe = probe.map_err(|_| unreachable())?;
        Ok((self.acquire(probe).await.map_err(|error| self.explain(error))?, permit))
    }
}

impl Transaction {
    pub async fn commit(self) -> Result<()> {
        self.server.answer(self.open.commit()).await
    }
}

fn state_of(error: &sqlx::Error) -> Cow<'_, str> {
    error.as_database_error().and_then(|error| error.code()).unwrap_or_default()
}

fn means_outage(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut)
        || OUTAGE_STATES.iter().any(|start| state_of(error).starts_with(start))
}

fn as_outage(error: anyhow::Error) -> anyhow::Error {
    match error.chain().filter_map(|cause| cause.downcast_ref()).find(|cause| means_outage(cause)) {
        Some(cause) => ErrorCode::Unavailable.because(cause).into(),
        None => error,
    }
}

fn unreachable() -> anyhow::Error {
    ErrorCode::Unavailable.because("the database cannot be reached; try again shortly").into()
}

async fn require_utf8(connection: &mut PgConnection) -> Result<()> {
    let encoding: String = sqlx::query_scalar("SHOW server_encoding").fetch_one(connection).await?;
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&&*encoding),
        "its encoding is {encoding}, which cannot hold all text; create it with ENCODING 'UTF8'"
    );
    Ok(())
}
