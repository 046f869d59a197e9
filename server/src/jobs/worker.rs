//! The worker process. It runs one job, or part of one, and ends, which returns all its memory.
//!
//! No stage has to listen for a cancellation: a job survives its process ending at any moment, so
//! a worker that has lost its lease simply ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::lease::{Claimed, Lease, LeaseLost};
use super::{Queue, WorkerSettings, helper};
use crate::budget::PeakMemory;
use crate::build::{Build, Checkpoint, Exchange, Progress, Report, Stage, clean};
use crate::catalog::{Catalog, Events};
use crate::error::ApiError;
use crate::generation::Manifest;
use crate::generation::archive::Archive;
use crate::generation::registry::Registry;
use crate::inference::{EncoderOutput, WorkerGpu};
use crate::store::{Database, LockKind, MemberRole, Members, blocking, is_outage, retry_in_outage};

const POLL: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_millis(250);
/// Leases lapse while the database is away. Their holders get this long to renew them.
const PAUSE_AFTER_OUTAGE: Duration = Duration::from_secs(5);
/// A worker that is stopped may be back at once, or never.
const FIRST_CLAIM_AFTER_STOP: Duration = Duration::from_secs(3);
const TIDY_EVERY: Duration = Duration::from_secs(60);

enum JobOutcome {
    Finished(Option<ApiError>),
    /// To the next process of this data dir, which has the files.
    HandedOver,
    Stopped,
}

struct Running<'a> {
    settings: &'a WorkerSettings,
    database: Database,
    archive: Archive,
    lease: Lease,
    progress: Progress,
    peak: PeakMemory,
}

/// Returns when the process should end, which it must then do: a stage may still be running.
pub async fn work(settings: &WorkerSettings, stop: impl Future<Output = ()>) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let waiting = async {
        let database = open(settings).await?;
        let archive = Archive::new(&database, &settings.dir)?;
        let claimed = wait_for_work(settings, &database, &archive).await?;
        anyhow::Ok(claimed.map(|claimed| (database, archive, claimed)))
    };
    let found = tokio::select! { found = waiting => found?, () = &mut stop => None };
    let Some((database, archive, Claimed { lease, checkpoint, mut report, is_last_try })) = found
    else {
        return Ok(());
    };

    report.sizes.job_share_bytes = settings.budget.split().job.total_bytes;
    report.sizes.gpu_budget_bytes = report.sizes.gpu_budget_bytes.or(settings.budget.gpu_bytes);
    let database = database.retrying();
    let progress = Progress::new(report, Queue::new(&database).last_successful_report().await?);
    let job = Running { settings, database, archive, lease, progress, peak: PeakMemory::start() };
    let outcome = tokio::select! {
        outcome = job.run(checkpoint, is_last_try) => outcome,
        error = job.keep_reporting() => Err(error),
        () = stop => Ok(JobOutcome::Stopped),
    };
    match job.record(outcome).await {
        Err(error) if error.is::<LeaseLost>() => {
            tracing::info!("leaving job {}: {error}", job.lease.job)
        }
        recorded => recorded?,
    }
    Ok(())
}

/// Its supervisor has opened the database already, so the settings are right.
async fn open(settings: &WorkerSettings) -> Result<Database> {
    match Database::open(&settings.dir).await {
        Err(error) if is_outage(&error) => {}
        opened => return opened,
    }
    let database = retry_in_outage(|| Database::open(&settings.dir)).await?;
    sleep(PAUSE_AFTER_OUTAGE).await;
    Ok(database)
}

/// `None` after helping with another worker's job.
async fn wait_for_work(
    settings: &WorkerSettings,
    database: &Database,
    archive: &Archive,
) -> Result<Option<Claimed>> {
    // Only the end of the process may release it, since only that ends a stage.
    std::mem::forget(settings.dir.lock(LockKind::Worker).await?);
    let (queue, worker, mut tidied) = (Queue::new(database), settings.dir.id()?, None::<Instant>);
    loop {
        if tidied.is_none_or(|at| archive.objects().is_some() && at.elapsed() > TIDY_EVERY) {
            match remove_garbage(database, archive).await {
                Err(error) if !is_outage(&error) => {
                    tracing::warn!("cannot remove an old generation: {error:#}")
                }
                _ => {}
            }
            tidied = Some(Instant::now());
        }
        let found = match queue.claim(&worker, settings.lease_time).await {
            Ok(None) => helper::help_if_wanted(settings, database, archive)
                .await
                .map(|helped| helped.then_some(None)),
            claimed => claimed.map(Some),
        };
        match found {
            Ok(Some(claimed)) => return Ok(claimed),
            Ok(None) => sleep(POLL).await,
            Err(error) if is_outage(&error) => {
                retry_in_outage(|| queue.unfinished()).await?;
                sleep(PAUSE_AFTER_OUTAGE).await;
            }
            Err(error) => return Err(error),
        }
    }
}

impl Running<'_> {
    async fn run(&self, mut checkpoint: Checkpoint, is_last_try: bool) -> Result<JobOutcome> {
        let (dir, request, job) = (&self.settings.dir, &self.lease.request, self.lease.job);
        rayon::ThreadPoolBuilder::new()
            .num_threads(self.settings.budget.split().job.threads)
            .build_global()?;
        let registry = Registry::new(&self.database, dir);
        let active = registry.pointer().await?.active_generation;
        let workers = Members::new(&self.database, dir).list(MemberRole::Worker).await?;
        let build = Arc::new(Build {
            has_other_workers: workers.len() > 1,
            folder: dir.generation(job),
            active: active.map(|id| dir.generation(id)),
            choice: request.choice.clone(),
            event_choice: request.events.clone(),
            device: request.device.unwrap_or(self.settings.device),
            gpu: WorkerGpu::default(),
            force: request.force,
            full: request.full,
            budget: self.settings.budget,
            catalog: Catalog::new(&self.database),
            events: Events::new(&self.database),
            output: EncoderOutput::open(dir).await?,
            exchange: Exchange::new(
                &self.database,
                &self.archive,
                job,
                self.lease.attempt,
                dir.name()?,
            ),
            progress: self.progress.clone(),
            runtime: Handle::current(),
        });
        let weigh_crashes = |generation: i64, mut checkpoint: Checkpoint| {
            let (build, folder) = (build.clone(), dir.generation(generation));
            blocking(move || match is_last_try {
                true => build.blame_gpu_for_crashes(&folder, &mut checkpoint).map(|()| checkpoint),
                false => Ok(checkpoint),
            })
        };
        if let Some((id, protocol)) = request.evaluation {
            checkpoint.stage = Stage::Evaluate;
            self.enter(&checkpoint).await?;
            retry_in_outage(|| self.archive.fetch(id)).await?;
            weigh_crashes(id, checkpoint).await?;
            let (build, folder) = (build.clone(), dir.generation(id));
            let is_done = blocking(move || build.evaluate(id, &folder, protocol)).await?;
            return Ok(if is_done { JobOutcome::Finished(None) } else { JobOutcome::HandedOver });
        }

        if let Some(active) = active.filter(|_| checkpoint.stage < Stage::Publish)
            && let Err(error) = retry_in_outage(|| self.archive.fetch(active)).await
        {
            self.progress.warn(format!("nothing is inherited: {error:#}"));
        }
        self.take_over(&mut checkpoint).await?;
        checkpoint = weigh_crashes(job, checkpoint).await?;
        self.enter(&checkpoint).await?;
        while checkpoint.stage < Stage::Publish {
            let (building, is_archived) = (build.clone(), self.archive.objects().is_some());
            let earlier = checkpoint.files.clone().unwrap_or_default();
            let may_go_on;
            (checkpoint, may_go_on) = blocking(move || {
                let may_go_on = building.advance(&mut checkpoint)?;
                let has_files = is_archived && checkpoint.stage > Stage::Prepare;
                checkpoint.files = has_files.then(|| building.files(&checkpoint)).transpose()?;
                Ok((checkpoint, may_go_on))
            })
            .await?;
            #[cfg(debug_assertions)]
            super::pause::at_end_of(self.progress.report().stage, dir).await;
            if let Some(files) = &checkpoint.files {
                self.archive.store(job, files, &earlier).await?;
            }
            self.enter(&checkpoint).await?;
            if !may_go_on {
                return Ok(JobOutcome::HandedOver);
            }
        }

        if checkpoint.stage == Stage::Clean && !self.has_generation().await {
            return Ok(JobOutcome::Finished(None));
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
        if let Err(error) = self.clean(build, &registry, &checkpoint).await {
            self.progress.warn(format!("cleaning up failed: {error:#}"));
        }
        #[cfg(debug_assertions)]
        super::pause::at_end_of(Stage::Clean, dir).await;
        self.progress.advance(1.0);
        Ok(JobOutcome::Finished(self.lease.held_back(&manifest)))
    }

    /// Gets the files of a checkpoint that another data dir's worker made.
    async fn take_over(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let (job, id) = (self.lease.job, self.settings.dir.id()?);
        let folder = self.settings.dir.generation(job);
        if checkpoint.stage > Stage::Prepare && (checkpoint.made_in != id || !folder.exists()) {
            tracing::info!("taking job {job} over in its {} stage", checkpoint.stage);
            match checkpoint.files.as_ref().filter(|_| self.archive.objects().is_some()) {
                _ if checkpoint.stage == Stage::Clean => {}
                Some(files) => {
                    if let Err(error) = self.archive.restore(job, files, &folder).await {
                        self.progress.warn(format!("job {job} starts again: {error:#}"));
                        *checkpoint = Checkpoint::default();
                    }
                }
                None => *checkpoint = Checkpoint::default(),
            }
            // That number is of the other's store of encoder output.
            checkpoint.output_at_snapshot = 0;
        }
        checkpoint.made_in = id;
        Ok(())
    }

    /// The job has published, so it has succeeded even if this worker cannot get the generation.
    async fn has_generation(&self) -> bool {
        let fetched = retry_in_outage(|| self.archive.fetch(self.lease.job)).await;
        fetched
            .map_err(|error| self.progress.warn(format!("cleaning up failed: {error:#}")))
            .is_ok()
    }

    async fn enter(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.progress.enter(checkpoint.stage);
        retry_in_outage(|| async { self.lease.save(checkpoint, &self.report()).await }).await
    }

    async fn clean(
        &self,
        build: Arc<Build>,
        registry: &Registry,
        checkpoint: &Checkpoint,
    ) -> Result<()> {
        retry_in_outage(|| registry.prune()).await?;
        if let Some(files) = &checkpoint.files {
            // The log names users, so this is worth waiting for.
            retry_in_outage(|| self.archive.keep_only(self.lease.job, files)).await?;
        }
        remove_garbage(&self.database, &self.archive).await?;
        let (kept, dir, latest) =
            (registry.list().await?, self.settings.dir.clone(), checkpoint.output_at_snapshot);
        blocking(move || clean::sweep(&build, &dir, &kept, latest)).await
    }

    /// Each report renews the lease. Returns only if that is lost.
    async fn keep_reporting(&self) -> anyhow::Error {
        loop {
            sleep(REPORT_EVERY).await;
            match self.lease.report(&self.report()).await {
                Err(error) if error.is::<LeaseLost>() => return error,
                Err(error) if !is_outage(&error) => {
                    tracing::warn!("cannot report the job's progress: {error:#}")
                }
                _ => {}
            }
        }
    }

    async fn record(&self, outcome: Result<JobOutcome>) -> Result<()> {
        let (id, report) = (self.lease.job, self.report());
        let error = match outcome {
            Ok(JobOutcome::Finished(error)) => error,
            Err(error) if !is_outage(&error) => Some(error.into()),
            // Whether the last write arrived, the next worker reads from the checkpoint.
            Ok(JobOutcome::HandedOver) | Err(_) => {
                return retry_in_outage(|| self.lease.hand_over(&report, self.settings.lease_time))
                    .await;
            }
            Ok(JobOutcome::Stopped) => {
                return retry_in_outage(|| self.lease.hand_over(&report, FIRST_CLAIM_AFTER_STOP))
                    .await;
            }
        };
        retry_in_outage(|| self.lease.finish(&report, error.as_ref())).await?;
        match error {
            Some(error) => tracing::error!("job {id} failed: {error}"),
            None if report.stage == Stage::Evaluate => {}
            None => tracing::info!("job {id} built generation {id} of {} items", report.items),
        }
        Ok(())
    }

    fn report(&self) -> Report {
        let (peak, objects) = (self.peak.bytes(), self.archive.objects());
        self.progress.update(|report| {
            report.peak_memory_bytes = report.peak_memory_bytes.max(peak);
            report.memory_bytes = self.peak.current_bytes();
            report.waits_for_store = objects.is_some_and(|objects| objects.is_down());
        });
        self.progress.report()
    }
}

/// Removes what belongs neither to a generation nor to an unfinished job.
pub(super) async fn remove_garbage(database: &Database, archive: &Archive) -> Result<()> {
    archive.remove_local_garbage(&[]).await?;
    if database.is_shared() {
        Exchange::forget_finished(database).await?;
    }
    archive.remove_leftovers().await?;
    archive.remove_stored_garbage().await
}
