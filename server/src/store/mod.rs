//! Where things are kept: the data dir, its database, and the plumbing for both.

mod array;
mod data_dir;
mod database;
pub mod files;
mod row_set;
mod strings;

pub use array::ArrayWriter;
pub use data_dir::{DataDir, Lock, Role};
pub use database::{Backend, Connection, Database, Transaction, now_millis, timestamp};
pub use row_set::RowSet;
pub use strings::{Strings, StringsWriter};

/// Runs work that would hold up the async runtime on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
