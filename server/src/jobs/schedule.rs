//! When a server queues a re-index by itself.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::{JobRequest, Queue, Status};
use crate::catalog::Catalog;
use crate::generation::registry::Registry;
use crate::inference::ModelChoice;
use crate::live::Library;

/// A restart replays the changes since the generation, so they are folded in once they reach this
/// number and a fifth of the items.
const MANY_CHANGES: i64 = 10_000;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct Schedule {
    queue: Queue,
    catalog: Catalog,
    registry: Registry,
    /// For the first generation. Later ones use the active generation's model.
    first_choice: ModelChoice,
    every: Option<Duration>,
    started: Timestamp,
    last: Option<Queued>,
}

struct Queued {
    job: i64,
    at: Instant,
    revision: i64,
    activations: i64,
}

impl Schedule {
    pub fn new(
        queue: Queue,
        catalog: Catalog,
        registry: Registry,
        first_choice: ModelChoice,
        every: Option<Duration>,
    ) -> Self {
        Self {
            queue,
            catalog,
            registry,
            first_choice,
            every,
            started: Timestamp::now(),
            last: None,
        }
    }

    /// Queues a job if there is a reason to and none is under way.
    pub async fn consider(&mut self, library: &Library) -> Result<()> {
        if !self.queue.unfinished().await?.is_empty() {
            return Ok(());
        }
        let (state, pointer) = (self.catalog.state().await?, self.registry.pointer().await?);
        let live =
            library.active().filter(|live| Some(live.generation.id) == pointer.active_generation);
        let need = match live.map(|live| (live.counts(), live.generation.items.rows())) {
            None if pointer.active_generation.is_none() => Some("there is no generation yet"),
            Some((counts, _)) if counts.waiting > 0 => Some("too many items wait for a vector"),
            Some((counts, rows)) if counts.changed >= MANY_CHANGES.max(i64::from(rows / 5)) => {
                Some("many items have changed")
            }
            _ => None,
        };
        let worth_another_try = match (&self.last, need) {
            (Some(last), Some(_)) if last.activations == pointer.activations => {
                // That job did not help: it failed, was canceled, or was not allowed to activate.
                let failed =
                    self.queue.get(last.job).await.is_ok_and(|job| job.status != Status::Succeeded);
                let rested =
                    last.at.elapsed() > PAUSE_AFTER_FAILURE || pointer.active_generation.is_none();
                failed && rested && state.revision != last.revision
            }
            _ => true,
        };
        let reason = match need.filter(|_| worth_another_try) {
            _ if state.items == 0 => return Ok(()),
            Some(need) => need,
            None if self.is_due().await? => "it is due by --reindex-every",
            None => return Ok(()),
        };
        let choice = pointer
            .active_generation
            .map_or_else(|| self.first_choice.clone(), |_| ModelChoice::default());
        let request =
            JobRequest { choice, activate: true, automatic: true, ..JobRequest::default() };
        let job = self.queue.submit(&request).await?.id;
        tracing::info!("queued job {job} to index {} items, since {reason}", state.items);
        self.last = Some(Queued {
            job,
            at: Instant::now(),
            revision: state.revision,
            activations: pointer.activations,
        });
        Ok(())
    }

    /// The interval counts from the end of the last job, so a restart does not put it off.
    async fn is_due(&self) -> Result<bool> {
        let Some(every) = self.every else { return Ok(false) };
        let since =
            self.queue.latest().await?.and_then(|job| job.finished_at).unwrap_or(self.started);
        Ok(Duration::try_from(Timestamp::now().duration_since(since))
            .is_ok_and(|passed| passed >= every))
    }
}
