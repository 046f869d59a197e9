//! Whether the server can recommend, and if not, why.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::catalog::Catalog;
use crate::error::api_bail;
use crate::generation::registry::Registry;
use crate::http::problem::{ApiResult, Problem};
use crate::jobs::{Job, Queue, Status};
use crate::serving::GenerationManager;
use crate::store::{DataDir, Database};

/// For a replica to fetch a generation, before it answers all the same.
const TIME_TO_FETCH: Duration = Duration::from_secs(5);

pub struct Readiness {
    manager: Arc<GenerationManager>,
    catalog: Catalog,
    registry: Registry,
    queue: Queue,
    has_started: AtomicBool,
}

impl Readiness {
    pub fn new(manager: &Arc<GenerationManager>, database: &Database, dir: &DataDir) -> Self {
        Self {
            manager: manager.clone(),
            catalog: Catalog::new(database),
            registry: Registry::new(database, dir),
            queue: Queue::new(database),
            has_started: false.into(),
        }
    }

    /// Call it once the start-up import is stored and the active generation has been tried.
    pub fn mark_started(&self) {
        self.has_started.store(true, Relaxed);
    }

    pub fn is_ready(&self) -> bool {
        self.manager.active().is_some()
    }

    /// The generation being served, or a problem that says why there is none.
    pub async fn require(&self) -> ApiResult<i64> {
        if let Some(searcher) = self.manager.active() {
            return Ok(searcher.generation.id);
        }
        if !self.has_started.load(Relaxed) {
            api_bail!(NotReady, "the server is starting");
        }
        if let Some(error) = self.manager.swap_error() {
            api_bail!(NotReady, "{error}");
        }
        // Another job may wait behind the one that is building.
        let started = self.queue.latest_started().await?;
        let job = match started.filter(|job| job.status == Status::Running) {
            None => self.queue.latest().await?,
            running => running,
        };
        match job {
            Some(Job { id, error: Some(error), .. }) => {
                api_bail!(NotReady, "job {id} failed: {error}")
            }
            Some(job @ Job { status: Status::Queued | Status::Running, .. }) => {
                Err(Problem::building(&job))
            }
            _ if self.catalog.state().await?.items == 0 => {
                api_bail!(
                    NotReady,
                    "the catalogue is empty; add items with `nextup import items` or PUT /v1/items"
                )
            }
            _ => match self.registry.pointer().await?.active_generation {
                Some(id) => api_bail!(NotReady, "generation {id} is being fetched and opened"),
                None => api_bail!(NotReady, "no generation is active yet"),
            },
        }
    }

    /// A replica that cannot apply the others' writes must get no traffic.
    pub fn require_current(&self) -> ApiResult<()> {
        match self.manager.write_fault() {
            Some(fault) => api_bail!(NotReady, "{fault}"),
            None => Ok(()),
        }
    }

    /// Whoever reads that a job has succeeded gets its generation from their next request on.
    pub async fn wait_for_generations_of(&self, jobs: &[Job]) {
        if !jobs.iter().any(|job| job.activated && job.status.is_finished()) {
            return;
        }
        // A failure is logged by the loop that follows the pointer, and shown in the status.
        if self.manager.archive().objects().is_none() {
            _ = self.manager.follow_pointer().await;
        } else if let Ok(pointer) = self.registry.pointer().await {
            let is_behind = || {
                self.manager.active().map(|searcher| searcher.generation.id)
                    != pointer.active_generation
            };
            let since = Instant::now();
            while is_behind()
                && self.manager.swap_error().is_none()
                && since.elapsed() < TIME_TO_FETCH
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    }
}
