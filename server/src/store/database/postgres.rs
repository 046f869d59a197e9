//! PostgreSQL: one writer at a time over all machines, and quick refusals while it is away.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sqlx::migrate::Migrator;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::{LONGEST_WAIT, migrated};
use crate::error::ErrorCode;

static MIGRATIONS: Migrator = sqlx::migrate!("./migrations/postgres");

const READERS: usize = 4;
/// A connection goes back to the pool a moment after its turn has ended.
const CONNECTIONS: u32 = READERS as u32 + 2;
/// A server that gives no sign of life for so long counts as down.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_IN_OUTAGE: Duration = Duration::from_secs(1);
const LOOK_FOR_LIFE_EVERY: Duration = Duration::from_secs(2);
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
/// The starts of the states for a lost connection, a shutdown, too many connections, a session that
/// was cut off, and a server that has become a standby.
const AWAY: [&str; 5] = ["08", "57P", "53300", "25P03", "25006"];

/// It may hold a password, so it is shown without one.
#[derive(Clone)]
pub struct DatabaseUrl {
    text: String,
    options: PgConnectOptions,
}

pub struct Postgres {
    pool: PgPool,
    /// With turns of its own, a pool that times out means a server that is away, not a busy one.
    readers: Arc<Semaphore>,
    writer: Arc<Semaphore>,
    is_down: Arc<AtomicBool>,
    /// While the server is down, one caller tries it and the others are refused at once.
    probe: Arc<Mutex<()>>,
}

pub struct Reader {
    pub connection: PoolConnection<sqlx::Postgres>,
    _turn: OwnedSemaphorePermit,
}

pub struct Transaction {
    pub open: sqlx::Transaction<'static, sqlx::Postgres>,
    pub server: Arc<Postgres>,
    _turn: OwnedSemaphorePermit,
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
        let (connection, _turn) = self.connect(&self.readers).await?;
        Ok(Reader { connection, _turn })
    }

    pub async fn write(self: &Arc<Self>) -> Result<Transaction> {
        let (connection, _turn) = self.connect(&self.writer).await?;
        let begin = sqlx::Transaction::begin(connection, Some(sqlx::SqlStr::from_static(BEGIN)));
        Ok(Transaction { open: self.answer(begin).await?, server: self.clone(), _turn })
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
            sleep(LOOK_FOR_LIFE_EVERY).await;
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
        if !is_away(&error) {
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
        let patience = if probe.is_some() { PATIENCE_IN_OUTAGE } else { PATIENCE };
        let acquiring = tokio::spawn(async move {
            let _probe = probe;
            let connection = pool.acquire().await?;
            if is_down.swap(false, Relaxed) {
                tracing::info!("the database answers again");
            }
            Ok(connection)
        });
        match timeout(patience, acquiring).await {
            Ok(Ok(acquired)) => acquired,
            _ => Err(sqlx::Error::PoolTimedOut),
        }
    }

    async fn connect(
        &self,
        turns: &Arc<Semaphore>,
    ) -> Result<(PoolConnection<sqlx::Postgres>, OwnedSemaphorePermit)> {
        let turn = timeout(LONGEST_WAIT, turns.clone().acquire_owned()).await.map_err(|_| {
            ErrorCode::Overloaded
                .because("too many requests wait for the database; try again shortly")
        })??;
        let probe = self.is_down().then(|| self.probe.clone().try_lock_owned()).transpose();
        let probe = probe.map_err(|_| unreachable())?;
        Ok((self.acquire(probe).await.map_err(|error| self.explain(error))?, turn))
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

fn is_away(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut)
        || AWAY.iter().any(|start| state_of(error).starts_with(start))
}

fn as_outage(error: anyhow::Error) -> anyhow::Error {
    match error.chain().filter_map(|cause| cause.downcast_ref()).find(|cause| is_away(cause)) {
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

impl DatabaseUrl {
    pub fn with_password(&self) -> &str {
        &self.text
    }
}

impl FromStr for DatabaseUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            text.starts_with("postgres://") || text.starts_with("postgresql://"),
            "expected postgres://USER:PASSWORD@HOST/DATABASE; leave it out for SQLite"
        );
        let options = PgConnectOptions::from_str(text)?.disable_statement_logging();
        // PgBouncer refuses this setting, which is only for floats that are sent as text.
        let options = options.extra_float_digits(None);
        let name = options.get_application_name().unwrap_or("nextup").to_owned();
        Ok(Self { text: text.to_owned(), options: options.application_name(&name) })
    }
}

impl std::fmt::Display for DatabaseUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (options, user) = (&self.options, self.options.get_username());
        let (host, port) = (options.get_host(), options.get_port());
        write!(
            formatter,
            "postgres://{user}@{host}:{port}/{}",
            options.get_database().unwrap_or(user)
        )
    }
}
