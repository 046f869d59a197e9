//! When a server queues a re-index by itself.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use nextup_model::ModelSource;

use super::{Job, Queue, ReindexRequest, Status, refresh};
use crate::behavior::EventChoice;
use crate::catalog::{Catalog, CatalogState};
use crate::error::ErrorCode;
use crate::generation::Manifest;
use crate::generation::registry::Registry;
use crate::inference::ModelChoice;
use crate::serving::GenerationManager;

/// A restart replays the changes since the generation, so they are folded in once they reach this
/// number and a fifth of the items.
const MANY_CHANGES: i64 = 10_000;
/// The tables are built again once the events have doubled, and grown by this many.
const MANY_EVENTS: u64 = 1000;
const REFRESH: &str = "there are new events to learn from";
/// It doubles with each further failure, to about 40 minutes.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub struct Schedule {
    queue: Queue,
    catalog: Catalog,
    registry: Registry,
    /// For the first generation that has a model. Later ones use the active generation's model.
    first_choice: ModelChoice,
    events: EventChoice,
    every: Every,
    train_every: Option<Duration>,
    started: Timestamp,
    last: Option<QueuedJob>,
}

/// What `--reindex-every` says.
#[derive(Clone, Copy)]
pub enum Every {
    /// It is not set, so the events decide.
    Refresh,
    Interval(Duration),
    Never,
}

struct QueuedJob {
    job: i64,
    /// Jobs queued since the pointer last moved.
    tries: u32,
    state: CatalogState,
    activations: i64,
}

impl Schedule {
    pub fn new(
        queue: Queue,
        catalog: Catalog,
        registry: Registry,
        first_choice: ModelChoice,
        events: EventChoice,
        every: Every,
        train_every: Option<Duration>,
    ) -> Self {
        Self {
            queue,
            catalog,
            registry,
            first_choice,
            events,
            every,
            train_every,
            started: Timestamp::now(),
            last: None,
        }
    }

    /// Queues a job if there is a reason to and none is under way.
    pub async fn consider(&mut self, manager: &GenerationManager) -> Result<()> {
        if !self.queue.unfinished().await?.is_empty() {
            return Ok(());
        }
        let (state, pointer) = (self.catalog.state().await?, self.registry.pointer().await?);
        let searcher = manager
            .active()
            .filter(|searcher| Some(searcher.generation.id) == pointer.active_generation);
        let built = searcher.as_ref().map(|searcher| &searcher.generation.manifest);
        let lacks_model = built.is_some_and(|built| built.settings.model == ModelSource::None);
        let need = match searcher
            .as_ref()
            .map(|searcher| (searcher.counts(), searcher.generation.manifest.summary.clone()))
        {
            None if pointer.active_generation.is_none() => Some("there is no generation yet"),
            Some(_) if state.revision > 0 && built.is_some_and(Manifest::has_no_catalog) => {
                Some("there is a catalogue now")
            }
            Some(_) if lacks_model && self.catalog.has_usual_text().await? => {
                Some("the items have text now")
            }
            Some((counts, _)) if counts.waiting > 0 => Some("too many items wait for a vector"),
            Some((counts, _))
                if counts.waiting_pictures > 0
                    && refresh::may_retry_pictures(&self.queue).await? =>
            {
                Some("the server could not fetch or hold some new pictures")
            }
            Some((counts, built))
                if counts.changed >= MANY_CHANGES.max(i64::from(built.items / 5)) =>
            {
                Some("many items have changed")
            }
            Some((_, built))
                if state.events as u64 >= built.events + built.events.max(MANY_EVENTS) =>
            {
                Some("the events have doubled")
            }
            _ => None,
        };
        let last = self.last.as_ref().filter(|last| last.activations == pointer.activations);
        let tries = last.map_or(0, |last| last.tries);
        let worth_another_try = match last.filter(|_| need.is_some()) {
            Some(last) => match self.queue.get(last.job).await {
                Ok(job) => {
                    last.is_worth_repeating(&job, state, pointer.active_generation.is_some())
                }
                // The database was restored to before that job.
                Err(error) if ErrorCode::of(&error) == ErrorCode::NotFound => true,
                Err(error) => return Err(error),
            },
            None => true,
        };
        let reason = match need.filter(|_| worth_another_try) {
            _ if state.items == 0 && !self.serves_ids_of_events(state, lacks_model) => {
                return Ok(());
            }
            Some(need) => need,
            None if !pointer.rolled_back && built.is_some() && self.is_training_due().await? => {
                let request = ReindexRequest {
                    choice: self.first_choice.picture_access(),
                    events: self.events.clone(),
                    activate: true,
                    automatic: true,
                    train: true,
                    ..ReindexRequest::default()
                };
                let job = self.queue.submit(&request).await?.id;
                tracing::info!("queued job {job} to train, since it is due by --train-every");
                return Ok(());
            }
            None if self.is_due().await? => "it is due by --reindex-every",
            // After a rollback it would not be activated.
            None if !pointer.rolled_back
                && matches!(self.every, Every::Refresh)
                && refresh::is_due(&self.queue, built, state, self.started).await? =>
            {
                REFRESH
            }
            None => return Ok(()),
        };
        let needs_model = lacks_model && state.revision > 0 && reason != REFRESH;
        let is_first = pointer.active_generation.is_none() || needs_model;
        let choice =
            if is_first { self.first_choice.clone() } else { self.first_choice.picture_access() };
        let request = ReindexRequest {
            choice,
            events: self.events.clone(),
            activate: true,
            automatic: true,
            refresh: reason == REFRESH,
            ..ReindexRequest::default()
        };
        let job = self.queue.submit(&request).await?.id;
        tracing::info!("queued job {job} to re-index, since {reason}");
        self.last =
            Some(QueuedJob { job, tries: tries + 1, state, activations: pointer.activations });
        Ok(())
    }

    /// Whoever has chosen a model has a catalogue to come.
    fn serves_ids_of_events(&self, state: CatalogState, lacks_model: bool) -> bool {
        let has_no_model = self.first_choice == ModelChoice::default();
        state.revision == 0 && state.events > 0 && (has_no_model || lacks_model)
    }

    /// The first training is due at once, or a server that restarts daily might never have one.
    async fn is_training_due(&self) -> Result<bool> {
        let Some(every) = self.train_every else { return Ok(false) };
        let last = self.queue.latest_training().await?;
        Ok(last.is_none_or(|job| job.finished_at.is_some_and(|at| has_passed(every, at))))
    }

    /// The interval counts from the end of the last job, so a restart does not put it off.
    async fn is_due(&self) -> Result<bool> {
        let Every::Interval(every) = self.every else { return Ok(false) };
        let since =
            self.queue.latest().await?.and_then(|job| job.finished_at).unwrap_or(self.started);
        Ok(has_passed(every, since))
    }
}

impl QueuedJob {
    /// The job did not help: it failed, was canceled, or was not allowed to activate.
    fn is_worth_repeating(&self, job: &Job, state: CatalogState, is_serving: bool) -> bool {
        if job.status == Status::Succeeded {
            return false;
        }
        let has_paused = has_paused_after(job, self.tries);
        if state.revision == self.state.revision {
            // With no catalogue, any new event may bring the first item.
            let may_have_items =
                state.revision == 0 && state.event_offset != self.state.event_offset;
            has_paused && (may_recover(job) || may_have_items)
        } else {
            has_paused || !is_serving
        }
    }
}

/// Whether it is time for another try, after so many have failed.
pub(super) fn has_paused_after(job: &Job, tries: u32) -> bool {
    let pause = PAUSE_AFTER_FAILURE * (1 << tries.clamp(1, 10)) / 2;
    job.finished_at.is_some_and(|at| has_passed(pause, at))
}

/// A download or a disk may recover. The same items fail in the same way again.
pub(super) fn may_recover(job: &Job) -> bool {
    let code = job.error.as_ref().map(|error| error.code);
    matches!(code, Some(ErrorCode::Model | ErrorCode::Internal))
}

fn has_passed(duration: Duration, since: Timestamp) -> bool {
    Duration::try_from(Timestamp::now().duration_since(since))
        .is_ok_and(|passed| passed >= duration)
}
