//! Waiting for a database or an object store that cannot be reached.

use std::time::Duration;

use anyhow::Result;
use backon::{ConstantBuilder, Retryable};

use crate::error::ErrorCode;

const PAUSE: Duration = Duration::from_secs(1);

/// Whether the database or the object store is down, so that the same call may work later.
pub fn is_outage(error: &anyhow::Error) -> bool {
    ErrorCode::of(error) == ErrorCode::Unavailable
}

/// Repeats `step`, which must be safe to repeat, for as long as an outage lasts.
pub async fn retry_in_outage<T, F: Future<Output = Result<T>>>(
    step: impl FnMut() -> F,
) -> Result<T> {
    step.retry(ConstantBuilder::new().with_delay(PAUSE).without_max_times()).when(is_outage).await
}
