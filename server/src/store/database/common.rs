//! What SQLite and PostgreSQL have in common.

use std::time::Duration;

use anyhow::{Result, bail};
use sqlx::migrate::MigrateError;

/// For the write lock, or for a connection.
pub const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub fn migrated(outcome: Result<(), MigrateError>) -> Result<()> {
    match outcome {
        Err(MigrateError::VersionMissing(_)) => bail!("a newer Nextup wrote it; upgrade"),
        outcome => Ok(outcome?),
    }
}
