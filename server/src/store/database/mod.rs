//! The SQL database: SQLite in the data dir, or a PostgreSQL server. Queries elsewhere keep to what
//! both read.

mod common;
mod handle;
mod open;
mod postgres;
mod sql;
mod sqlite;
mod time;
mod url;

pub use self::handle::{Database, Transaction};
pub use self::sql::{On, Param, Sql, sql};
pub use self::time::{now_millis, timestamp};
pub use self::url::DatabaseUrl;
