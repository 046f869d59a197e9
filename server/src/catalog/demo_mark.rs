//! Whether `nextup demo` has filled the database, so that its events are known to be simulated.

use anyhow::Result;

use crate::store::{Database, sql};

pub async fn is_demo(database: &Database) -> Result<bool> {
    sql("SELECT is_demo FROM state").value(database).await
}

pub async fn mark_as_demo(database: &Database) -> Result<()> {
    sql("UPDATE state SET is_demo = TRUE").execute(database).await.map(drop)
}
