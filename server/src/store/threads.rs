//! Keeps blocking work off the async runtime.

use anyhow::Result;

/// Runs `work` on a thread of the blocking pool.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
