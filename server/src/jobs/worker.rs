//! The worker process. It runs one job, or part of one, and ends, which returns all its memory.
//!
//! No stage has to listen for a cancellation: a job survives its process ending at any moment, so
//! a worker that has lost its lease simply ends.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::lease::{Claimed, Lapse, LeaseLost, POLL};
use super::queue::Queue;
use super::request::JobRequest;
use super::running::{JobOutcome, RunningJob};
use super::settings::WorkerSettings;
use super::stores::Stores;
use super::{evaluate, reindex};
use crate::budget::PeakMemory;
use crate::build::Progress;
use crate::store::{Database, LockKind, is_outage, retry_in_outage};

const REMOVE_GARBAGE_EVERY: Duration = Duration::from_secs(60);

/// Returns when the process should end, which it must then do: a stage may still be running.
pub async fn work(settings: &WorkerSettings, stop: impl Future<Output = ()>) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let waiting = async {
        let database = retry_in_outage(|| Database::open(&settings.dir)).await?;
        let stores = Stores::new(&database, &settings.dir)?;
        anyhow::Ok(wait_for_work(settings, &stores).await?.zip(Some(stores)))
    };
    let found = tokio::select! { found = waiting => found?, () = &mut stop => None };
    let Some((Claimed { lease, request, checkpoint, mut report, is_last_try }, mut stores)) = found
    else {
        return Ok(());
    };

    report.sizes.job_share_bytes = settings.budget.split().job.total_bytes;
    report.sizes.gpu_budget_bytes = report.sizes.gpu_budget_bytes.or(settings.budget.gpu_bytes);
    stores.database = stores.database.retrying();
    let previous = Queue::new(&stores.database).last_report_of(&request).await?;
    let progress = Progress::new(request.stages(), report, previous);
    let job =
        RunningJob { settings, stores, lease, progress, is_last_try, peak: PeakMemory::start() };
    let outcome = tokio::select! {
        outcome = run(&job, request, &checkpoint) => outcome,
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

async fn run(job: &RunningJob<'_>, request: JobRequest, checkpoint: &str) -> Result<JobOutcome> {
    let threads = job.settings.budget.split().job.threads;
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    match request {
        JobRequest::Reindex(request) => reindex::run(job, &request, checkpoint).await,
        JobRequest::Evaluate(request) => evaluate::run(job, request).await,
    }
}

/// `None` after helping with another worker's job.
async fn wait_for_work(settings: &WorkerSettings, stores: &Stores) -> Result<Option<Claimed>> {
    // Only the end of the process may release it, since only that ends a stage.
    std::mem::forget(settings.dir.lock(LockKind::Worker).await?);
    let (queue, worker, mut cleaned_at) =
        (Queue::new(&stores.database), settings.dir.id()?, None::<Instant>);
    let mut lapse = Lapse::default();
    loop {
        if cleaned_at.is_none_or(|at| {
            stores.archive.objects().is_some() && at.elapsed() > REMOVE_GARBAGE_EVERY
        }) {
            match stores.remove_garbage().await {
                Err(error) if !is_outage(&error) => {
                    tracing::warn!("cannot remove an old generation: {error:#}")
                }
                _ => {}
            }
            cleaned_at = Some(Instant::now());
        }
        let found = match queue.claim(&worker, settings.lease_time, &mut lapse).await {
            Ok(None) => {
                reindex::help_if_wanted(settings, stores).await.map(|helped| helped.then_some(None))
            }
            claimed => claimed.map(Some),
        };
        match found {
            Ok(Some(claimed)) => return Ok(claimed),
            Ok(None) => sleep(POLL).await,
            Err(error) if is_outage(&error) => {
                lapse = Lapse::default();
                retry_in_outage(|| queue.unfinished()).await?;
            }
            Err(error) => return Err(error),
        }
    }
}
