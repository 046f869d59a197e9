//! An open database, and its write transactions, on either engine.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::postgres::{self, Postgres};
use super::sqlite::{self, Sqlite};

#[derive(Clone)]
pub struct Database {
    pub(super) engine: Engine,
    pub(super) installation: Arc<str>,
    /// Whether reads wait out an outage.
    pub(super) retries_reads: bool,
}

#[derive(Clone)]
pub(super) enum Engine {
    Sqlite(Sqlite),
    Postgres(Arc<Postgres>),
}

/// Rolls back if it is dropped.
pub struct Transaction(pub(super) Open);

pub(super) enum Open {
    Sqlite(sqlx::Transaction<'static, sqlx::Sqlite>),
    Postgres(postgres::Transaction),
}

impl Database {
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

    /// An aggregate that gives all rows as one array of JSON, in no order. The driver
    /// hands each row to another thread, which costs more than reading it.
    pub fn rows_as_json(&self, columns: &str) -> String {
        rows_as_json(self.is_shared(), columns)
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
        if let Engine::Sqlite(_) = self.engine {
            tokio::time::sleep(sqlite::WRITE_LOCK_TRY * 2).await;
        }
    }
}

impl Transaction {
    /// SQLite prefers a table's key to a partial index, unless it is told. PostgreSQL takes no hints.
    pub fn index_hint(&self, hint: &'static str) -> &'static str {
        if matches!(self.0, Open::Sqlite(_)) { hint } else { "" }
    }

    /// As [`Database::rows_as_json`].
    pub fn rows_as_json(&self, columns: &str) -> String {
        rows_as_json(matches!(self.0, Open::Postgres(_)), columns)
    }

    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Open::Sqlite(transaction) => Ok(transaction.commit().await?),
            Open::Postgres(transaction) => transaction.commit().await,
        }
    }
}

fn rows_as_json(is_postgres: bool, columns: &str) -> String {
    match is_postgres {
        true => format!("COALESCE(json_agg(json_build_array({columns}))::text, '[]')"),
        false => format!("json_group_array(json_array({columns}))"),
    }
}
