//! Where things are kept: the data dir, the database, the object store, and the plumbing for them.

mod array;
mod data_dir;
mod database;
pub mod files;
mod members;
mod objects;
mod row_set;
mod strings;

use std::time::Duration;

use anyhow::Result;
pub use array::ArrayWriter;
pub use data_dir::{DataDir, Lock, LockKind};
pub use database::{
    Database, DatabaseUrl, On, Param, Sql, Transaction, now_millis, sql, timestamp,
};
pub use members::{Member, MemberRole, Members, Position};
pub use objects::{NoSuchObject, ObjectUrl, Objects};
pub use row_set::RowSet;
pub use strings::{Strings, StringsWriter};

use crate::error::ErrorCode;

const PAUSE_IN_OUTAGE: Duration = Duration::from_secs(1);

/// Runs work that would hold up the async runtime on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Whether the database or the object store is away, and the same call may work later.
pub fn is_outage(error: &anyhow::Error) -> bool {
    ErrorCode::of(error) == ErrorCode::Unavailable
}

/// Repeats `step`, which must be safe to repeat, for as long as an outage lasts.
pub async fn retry_in_outage<T, F: Future<Output = Result<T>>>(
    mut step: impl FnMut() -> F,
) -> Result<T> {
    loop {
        match step().await {
            Err(error) if is_outage(&error) => {}
            outcome => return outcome,
        }
        tokio::time::sleep(PAUSE_IN_OUTAGE).await;
    }
}
