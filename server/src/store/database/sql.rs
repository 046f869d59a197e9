//! A statement with its parameters, which runs on either engine.

use std::borrow::Cow;
use std::fmt::Write;

use anyhow::{Context, Result};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Arguments, AssertSqlSafe, FromRow, PgConnection, SqliteConnection};

use super::handle::{Database, Engine, Open, Transaction};
use crate::store::retry_in_outage;

/// What both engines' rows can be read as.
pub trait SqlRow:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> SqlRow for T {}

/// A NULL has a type too, since PostgreSQL keeps the types of a prepared statement.
#[derive(Clone)]
pub enum Param<'a> {
    Integer(Option<i64>),
    Real(Option<f64>),
    Truth(Option<bool>),
    Text(Option<Cow<'a, str>>),
    Bytes(Option<Cow<'a, [u8]>>),
}

/// Its parameters are either all `$1`, `$2` and so on, or all `?`, as lists and rows write them.
pub struct Sql<'a> {
    text: Cow<'static, str>,
    params: Vec<Param<'a>>,
    /// A statement whose text varies with the length of a list is not worth keeping prepared.
    is_kept: bool,
}

pub enum On<'a> {
    /// A transaction of its own, which on PostgreSQL does not wait for the write lock.
    Database(&'a Database),
    Transaction(&'a mut Transaction),
}

/// `text` must hold nothing of a user's: that is what parameters are for.
pub fn sql<'a>(text: impl Into<Cow<'static, str>>) -> Sql<'a> {
    Sql { text: text.into(), params: Vec::new(), is_kept: true }
}

macro_rules! arguments {
    ($kind:ty, $params:expr) => {{
        let mut arguments = <$kind>::default();
        for param in $params {
            let added = match param {
                Param::Integer(value) => arguments.add(value),
                Param::Real(value) => arguments.add(value),
                Param::Truth(value) => arguments.add(value),
                // PostgreSQL refuses a NUL. No stored text has one, and NULL equals none either.
                Param::Text(value) => arguments.add(value.as_deref().filter(|v| !v.contains('\0'))),
                Param::Bytes(value) => arguments.add(value.as_deref()),
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        arguments
    }};
}

impl<'a> Sql<'a> {
    pub fn bind(mut self, value: impl Into<Param<'a>>) -> Self {
        self.params.push(value.into());
        self
    }

    pub fn push(mut self, text: &'static str) -> Self {
        self.text.to_mut().push_str(text);
        self
    }

    /// Appends the right side of an `IN`. There must be a value.
    pub fn list(self, values: impl IntoIterator<Item = impl Into<Param<'a>>>) -> Self {
        self.rows([values.into_iter().map(Into::into)])
    }

    /// Appends what follows `VALUES`. There must be a row.
    pub fn rows(
        mut self,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = Param<'a>>>,
    ) -> Self {
        let text = self.text.to_mut();
        for (at, row) in rows.into_iter().enumerate() {
            text.push_str(if at == 0 { " (" } else { ", (" });
            for (at, param) in row.into_iter().enumerate() {
                text.push_str(if at == 0 { "?" } else { ",?" });
                self.params.push(param);
            }
            text.push(')');
        }
        self.kept_if(false)
    }

    /// For lists and rows of a length that recurs.
    pub fn kept_if(self, is_kept: bool) -> Self {
        Self { is_kept, ..self }
    }

    /// Returns how many rows it changed.
    pub async fn execute(self, on: impl Into<On<'_>>) -> Result<u64> {
        match on.into() {
            On::Transaction(Transaction(Open::Sqlite(open))) => Ok(self.run_in_file(open).await?),
            On::Transaction(Transaction(Open::Postgres(transaction))) => {
                transaction.server.answer(self.run_on_server(&mut transaction.open)).await
            }
            On::Database(Database { engine: Engine::Sqlite(file), .. }) => {
                let mut transaction = file.write().await?;
                let changed = self.run_in_file(&mut transaction).await?;
                transaction.commit().await?;
                Ok(changed)
            }
            On::Database(Database { engine: Engine::Postgres(server), .. }) => {
                let mut reader = server.read().await?;
                server.answer(self.run_on_server(&mut reader.connection)).await
            }
        }
    }

    pub async fn all<T: SqlRow>(self, on: impl Into<On<'_>>) -> Result<Vec<T>> {
        match on.into() {
            On::Transaction(Transaction(Open::Sqlite(open))) => Ok(self.read_in_file(open).await?),
            On::Transaction(Transaction(Open::Postgres(transaction))) => {
                transaction.server.answer(self.read_on_server(&mut transaction.open)).await
            }
            On::Database(Database { engine: Engine::Sqlite(file), .. }) => {
                Ok(self.read_in_file(&mut *file.readers.acquire().await?).await?)
            }
            On::Database(Database { engine: Engine::Postgres(server), retries_reads, .. }) => {
                let read = || async {
                    let mut reader = server.read().await?;
                    server.answer(self.read_on_server(&mut reader.connection)).await
                };
                if *retries_reads { retry_in_outage(read).await } else { read().await }
            }
        }
    }

    pub async fn optional<T: SqlRow>(self, on: impl Into<On<'_>>) -> Result<Option<T>> {
        Ok(self.all(on).await?.into_iter().next())
    }

    pub async fn one<T: SqlRow>(self, on: impl Into<On<'_>>) -> Result<T> {
        self.optional(on).await?.context("a query gave no row")
    }

    /// The only column of each row.
    pub async fn values<T>(self, on: impl Into<On<'_>>) -> Result<Vec<T>>
    where
        (T,): SqlRow,
    {
        Ok(self.all(on).await?.into_iter().map(|(value,)| value).collect())
    }

    pub async fn value<T>(self, on: impl Into<On<'_>>) -> Result<T>
    where
        (T,): SqlRow,
    {
        self.one(on).await.map(|(value,)| value)
    }

    async fn run_in_file(&self, connection: &mut SqliteConnection) -> sqlx::Result<u64> {
        let query =
            sqlx::query_with(AssertSqlSafe(&*self.text), arguments!(SqliteArguments, &self.params));
        Ok(query.persistent(self.is_kept).execute(connection).await?.rows_affected())
    }

    async fn read_in_file<T: SqlRow>(
        &self,
        connection: &mut SqliteConnection,
    ) -> sqlx::Result<Vec<T>> {
        let query = sqlx::query_as_with(
            AssertSqlSafe(&*self.text),
            arguments!(SqliteArguments, &self.params),
        );
        query.persistent(self.is_kept).fetch_all(connection).await
    }

    async fn run_on_server(&self, connection: &mut PgConnection) -> sqlx::Result<u64> {
        let query = sqlx::query_with(self.numbered(), arguments!(PgArguments, &self.params));
        Ok(query.persistent(self.is_kept).execute(connection).await?.rows_affected())
    }

    async fn read_on_server<T: SqlRow>(
        &self,
        connection: &mut PgConnection,
    ) -> sqlx::Result<Vec<T>> {
        let query = sqlx::query_as_with(self.numbered(), arguments!(PgArguments, &self.params));
        query.persistent(self.is_kept).fetch_all(connection).await
    }

    /// SQLite looks `$1` up as a name, which is slow in a long list, and PostgreSQL has no `?`.
    fn numbered(&self) -> AssertSqlSafe<String> {
        let mut parts = self.text.split('?');
        let mut text = parts.next().unwrap_or_default().to_owned();
        (1..).zip(parts).for_each(|(number, part)| _ = write!(text, "${number}{part}"));
        AssertSqlSafe(text)
    }
}

impl<'a> From<&'a Database> for On<'a> {
    fn from(database: &'a Database) -> Self {
        Self::Database(database)
    }
}

impl<'a> From<&'a mut Transaction> for On<'a> {
    fn from(transaction: &'a mut Transaction) -> Self {
        Self::Transaction(transaction)
    }
}

macro_rules! params {
    ($($variant:ident: $($kind:ty),+;)+) => {$($(
        impl<'a> From<$kind> for Param<'a> {
            fn from(value: $kind) -> Self {
                Self::$variant(Some(value.into()))
            }
        }

        impl<'a> From<Option<$kind>> for Param<'a> {
            fn from(value: Option<$kind>) -> Self {
                Self::$variant(value.map(Into::into))
            }
        }
    )+)+};
}

params! {
    Integer: i64, u32;
    Real: f64;
    Truth: bool;
    Text: &'a str, &'a String, String;
    Bytes: &'a [u8], Vec<u8>;
}
