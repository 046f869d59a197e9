//! The loops by which a server keeps its library in step with what other processes write.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::{GenerationManager, position};
use crate::store::{LockKind, MemberRole, Members, is_outage};

const POLL: Duration = Duration::from_millis(100);
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);
/// Verifying reads every file, which must not hold up a start.
const VERIFY_AFTER: Duration = Duration::from_secs(3);
const PROBE_STORE_EVERY: Duration = Duration::from_secs(15);
const TIDY_EVERY: Duration = Duration::from_secs(5);
/// More than the new items of all open generations.
const VECTORS_ON_A_REPLICA: i64 = 50_000;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);
const PAUSE_IN_OUTAGE: Duration = Duration::from_millis(500);

impl GenerationManager {
    /// Follows what other processes write, and encodes new items, for ever.
    pub async fn follow(&self) {
        let writes = repeat("follow the catalogue", || async {
            self.follow_writes().await?;
            self.active()
                .map_or(Ok(()), |searcher| position::announce(searcher.position(), &self.dir))?;
            sleep(POLL).await;
            Ok(())
        });
        let events = repeat("follow the events", || async {
            self.follow_events().await?;
            sleep(POLL).await;
            Ok(())
        });
        let pointer = repeat("serve the active generation", || async {
            self.follow_rewind().await?;
            self.follow_pointer().await?;
            self.close_unused().await?;
            sleep(POLL).await;
            Ok(())
        });
        let vectors = repeat("encode new items", || async {
            // The active generation goes first, and the others get a turn when it has no work.
            for searcher in self.active().iter().chain(self.open.load_full().iter()) {
                if searcher.encode_some(&self.output, &self.model).await? {
                    return Ok(());
                }
            }
            self.changed.notified().await;
            Ok(())
        });
        let checksums = repeat("verify the active generation", || async {
            sleep(VERIFY_AFTER).await;
            self.verify_active().await
        });
        let sharing = async {
            if self.database.is_shared() {
                tokio::join!(
                    repeat("tell the other machines of this one", || self.announce()),
                    repeat("empty the local cache", || self.tidy())
                );
            }
        };
        let store = repeat("read the object store", || async {
            sleep(PROBE_STORE_EVERY).await;
            self.archive.probe().await
        });
        tokio::join!(writes, events, pointer, vectors, checksums, sharing, store);
    }

    /// Returns when there is news, or when it is time to show a sign of life.
    async fn announce(&self) -> Result<()> {
        let position = || self.active().map(|searcher| searcher.position());
        let (told, since) = (position(), Instant::now());
        Members::new(&self.database, &self.dir).announce(MemberRole::Replica, told).await?;
        loop {
            sleep(POLL).await;
            if position() != told || since.elapsed() > ANNOUNCE_EVERY {
                return Ok(());
            }
        }
    }

    /// What a job cleans up, for a data dir in which none runs.
    async fn tidy(&self) -> Result<()> {
        sleep(TIDY_EVERY).await;
        let open = Vec::from_iter(self.open.load().iter().map(|searcher| searcher.generation.id));
        self.archive.remove_local_garbage(&open).await?;
        if self.dir.try_lock(LockKind::Supervisor)?.is_some() {
            self.output.keep_latest(VECTORS_ON_A_REPLICA).await?;
        }
        Ok(())
    }
}

/// Repeats `step` for ever. An error is logged once, however often it recurs, and an outage only
/// where it is found.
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
