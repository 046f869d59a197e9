//! The worker process. It runs one job, or part of one, and ends, which returns all its memory.
//!
//! No stage has to listen for a cancellation: a job survives its process ending at any moment, so
//! a worker that has lost its lease simply ends.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::lease::{Lease, LeaseLost};
use super::{Queue, WorkerSettings};
use crate::budget::PeakMemory;
use crate::build::{Build, Checkpoint, Progress, Report, Stage, clean};
use crate::catalog::{Catalog, Events};
use crate::generation::Manifest;
use crate::generation::registry::Registry;
use crate::inference::EncoderOutput;
use crate::refusal::Refusal;
use crate::store::{DataDir, Database, Role, blocking, files};

const POLL: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_millis(250);

enum Outcome {
    Finished(Option<Refusal>),
    HandedOver,
}

struct Running<'a> {
    settings: &'a WorkerSettings,
    database: &'a Database,
    lease: Lease,
    progress: Progress,
    peak: PeakMemory,
}

/// Returns when the process should end, which it must then do: a stage may still be running.
pub async fn work(settings: &WorkerSettings, stop: impl Future<Output = ()>) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let database = Database::open(&settings.dir).await?;
    let queue = Queue::new(&database);
    tokio::select! {
        // Only the end of the process may release it, since only that ends a stage.
        lock = settings.dir.lock(Role::Worker) => std::mem::forget(lock?),
        () = &mut stop => return Ok(()),
    }
    if let Err(error) = remove_garbage(&database, &settings.dir).await {
        tracing::warn!("cannot remove an old generation: {error:#}");
    }
    let (lease, checkpoint, mut report) = loop {
        if let Some(claimed) = queue.claim().await? {
            break claimed;
        }
        if tokio::time::timeout(POLL, &mut stop).await.is_ok() {
            return Ok(());
        }
    };
    report.sizes.job_share_bytes = settings.budget.split().job.total_bytes;
    let progress = Progress::new(report, queue.last_successful_report().await?);
    let job = Running { settings, database: &database, lease, progress, peak: PeakMemory::start() };

    let outcome = tokio::select! {
        outcome = job.run(checkpoint) => outcome,
        error = job.keep_reporting() => Err(error),
        () = stop => Ok(Outcome::HandedOver),
    };
    match job.record(outcome).await {
        Err(error) if error.is::<LeaseLost>() => {
            tracing::info!("job {} was canceled", job.lease.job)
        }
        recorded => recorded?,
    }
    Ok(())
}

impl Running<'_> {
    async fn run(&self, mut checkpoint: Checkpoint) -> Result<Outcome> {
        let (dir, request) = (&self.settings.dir, &self.lease.request);
        rayon::ThreadPoolBuilder::new()
            .num_threads(self.settings.budget.split().job.threads)
            .build_global()?;
        let registry = Registry::new(self.database, dir);
        let build = Arc::new(Build {
            folder: dir.generation(self.lease.job),
            active: registry.pointer().await?.active_generation.map(|id| dir.generation(id)),
            choice: request.choice.clone(),
            event_choice: request.events.clone(),
            device: request.device.unwrap_or(self.settings.device),
            force: request.force,
            full: request.full,
            budget: self.settings.budget,
            catalog: Catalog::new(self.database),
            events: Events::new(self.database),
            output: EncoderOutput::open(dir).await?,
            progress: self.progress.clone(),
            runtime: Handle::current(),
        });
        if let Some((id, protocol)) = request.evaluation {
            checkpoint.stage = Stage::Evaluate;
            self.enter(&checkpoint).await?;
            let folder = dir.generation(id);
            blocking(move || build.evaluate(id, &folder, protocol)).await?;
            return Ok(Outcome::Finished(None));
        }

        self.enter(&checkpoint).await?;
        while checkpoint.stage < Stage::Publish {
            let building = build.clone();
            checkpoint =
                blocking(move || building.advance(&mut checkpoint).map(|()| checkpoint)).await?;
            self.enter(&checkpoint).await?;
            if checkpoint.stage == Stage::Graph && build.bundle()?.needs_runtime() {
                // ONNX Runtime and CUDA cannot be unloaded. A new process builds the graph.
                return Ok(Outcome::HandedOver);
            }
        }
        let manifest = Manifest::read(&build.folder)?;
        if checkpoint.stage == Stage::Publish {
            let building = build.clone();
            blocking(move || building.remove_log()).await?;
            let mut report = self.report();
            self.lease.publish(&manifest, &mut checkpoint, &mut report).await?;
            self.progress.update(|tracked| tracked.warnings = report.warnings);
            self.progress.enter(checkpoint.stage);
        }
        // The generation is published, so from here on trouble does not fail the job.
        if let Err(error) = self.clean(build, &registry, checkpoint.output_at_snapshot).await {
            self.progress.warn(format!("cleaning up failed: {error:#}"));
        }
        self.progress.advance(1.0);
        Ok(Outcome::Finished(self.lease.held_back(&manifest)))
    }

    async fn enter(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.progress.enter(checkpoint.stage);
        self.lease.save(checkpoint, &self.report()).await
    }

    async fn clean(
        &self,
        build: Arc<Build>,
        registry: &Registry,
        latest_output: i64,
    ) -> Result<()> {
        registry.prune().await?;
        remove_garbage(self.database, &self.settings.dir).await?;
        let (kept, dir) = (registry.list().await?, self.settings.dir.clone());
        blocking(move || clean::sweep(&build, &dir, &kept, latest_output)).await
    }

    /// Returns only if the lease is lost.
    async fn keep_reporting(&self) -> anyhow::Error {
        loop {
            sleep(REPORT_EVERY).await;
            match self.lease.report(&self.report()).await {
                Err(error) if error.is::<LeaseLost>() => return error,
                Err(error) => tracing::warn!("cannot report the job's progress: {error:#}"),
                Ok(()) => {}
            }
        }
    }

    async fn record(&self, outcome: Result<Outcome>) -> Result<()> {
        let (id, report) = (self.lease.job, self.report());
        let error = match outcome {
            Ok(Outcome::HandedOver) => return self.lease.hand_over(&report).await,
            Ok(Outcome::Finished(error)) => error,
            Err(error) => Some(error.into()),
        };
        self.lease.finish(&report, error.as_ref()).await?;
        match error {
            Some(error) => tracing::error!("job {id} failed: {error}"),
            None if report.stage == Stage::Evaluate => {}
            None => tracing::info!("job {id} built generation {id} of {} items", report.items),
        }
        Ok(())
    }

    fn report(&self) -> Report {
        let peak = self.peak.bytes();
        self.progress
            .update(|report| report.peak_memory_bytes = report.peak_memory_bytes.max(peak));
        self.progress.report()
    }
}

/// Removes the folders that belong neither to a generation nor to an unfinished job. The caller
/// must hold the worker's lock.
pub(super) async fn remove_garbage(database: &Database, dir: &DataDir) -> Result<()> {
    let mut wanted = Queue::new(database).unfinished().await?;
    wanted.extend(Registry::new(database, dir).list().await?.iter().map(|entry| entry.id));
    let folders = files::children(&dir.generations())?;
    let id_of = |folder: &std::path::Path| folder.file_name()?.to_str()?.parse::<i64>().ok();
    let unwanted =
        folders.into_iter().filter(move |f| id_of(f).is_some_and(|id| !wanted.contains(&id)));
    blocking(move || unwanted.into_iter().try_for_each(|folder| files::remove_folder(&folder)))
        .await
}
