//! The loop that every background task of a server runs in.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::store::is_outage;

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);
const PAUSE_IN_OUTAGE: Duration = Duration::from_millis(500);

/// Repeats `step` for ever. An error is logged once, however often it recurs. An outage is not
/// logged, since the database and the object store do that themselves.
pub async fn repeat<F: Future<Output = Result<()>>>(purpose: &str, mut step: impl FnMut() -> F) {
    let mut last_error = None;
    loop {
        match step().await {
            Ok(()) => last_error = None,
            Err(error) if is_outage(&error) => sleep(PAUSE_IN_OUTAGE).await,
            Err(error) => {
                let message = format!("{error:#}");
                if last_error.as_ref() != Some(&message) {
                    tracing::error!("cannot {purpose}: {message}");
                }
                last_error = Some(message);
                sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}
