//! Queues a job and waits for it, running it here if there is no worker.

use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::HumanDuration;
use tokio_util::sync::CancellationToken;

use super::output::Meter;
use super::settings::Settings;
use super::worker::termination;
use crate::build::{Report, Stage};
use crate::jobs::{Job, JobRequest, Queue, Status, Supervisor};
use crate::store::{Database, LockKind};

const POLL: Duration = Duration::from_millis(50);

/// Ctrl-C cancels the job.
pub async fn run(
    settings: &Settings,
    database: &Database,
    request: impl Into<JobRequest>,
) -> Result<Job> {
    if settings.names_a_budget && settings.dir()?.try_lock(LockKind::Supervisor)?.is_none() {
        tracing::warn!("a worker is running already, and the job keeps to that worker's budget");
    }
    let (queue, supervisor) =
        (Queue::new(database), Supervisor::new(database, settings.for_worker()?)?);
    let (terminated, stop) = (termination()?, CancellationToken::new());
    let (id, retrying) = (queue.submit(request).await?.id, Queue::new(&database.retrying()));
    let watching = async {
        let _stop_the_worker = stop.drop_guard_ref();
        tokio::select! {
            job = watch(&retrying, id) => job,
            () = terminated => queue.cancel(id).await,
        }
    };
    Ok(tokio::try_join!(watching, supervisor.stand_in(&stop))?.0)
}

pub fn require_success(job: &Job) -> Result<()> {
    match (job.status, &job.error) {
        (Status::Succeeded, _) => Ok(()),
        (_, Some(error)) => Err(error.clone().into()),
        _ => bail!("job {} was canceled; the next reuses whatever it encoded", job.id),
    }
}

/// Shows a job's progress until it ends.
pub async fn watch(queue: &Queue, id: i64) -> Result<Job> {
    let meter = Meter::new();
    loop {
        let job = queue.get(id).await?;
        let passes = job.report.training.as_ref().map(|training| &training.passes[..]);
        let curve = passes.and_then(|passes| {
            let (count, last) = (passes.len(), passes.last()?);
            Some(format!(
                "pass {count}: loss {:.3}, held-out NDCG@10 {:.4}",
                last.loss, last.held_out_ndcg
            ))
        });
        let Report { stage, items, items_encoded, items_reused, stage_progress, .. } = job.report;
        let done = match stage {
            Stage::Encode => {
                Some(format!("{} of {items} items have vectors", items_encoded + items_reused))
            }
            Stage::Pictures => {
                Some(format!("{:.0}% of the pictures are done", stage_progress * 100.0))
            }
            Stage::Train => curve,
            _ => None,
        };
        let about = |seconds: f64| HumanDuration(Duration::from_secs(seconds as u64));
        let left = match (job.report.eta_seconds, job.report.stage_eta_seconds) {
            (Some(seconds), _) => Some(format!("about {} left", about(seconds))),
            (None, seconds) => {
                seconds.map(|left| format!("about {} left in this stage", about(left)))
            }
        };
        let detail = Vec::from_iter(done.into_iter().chain(left)).join(", ");
        match job.status {
            Status::Queued => meter.show("queued", 0.0, String::new()),
            Status::Running => meter.show(&stage.to_string(), job.progress, detail),
            _ => return Ok(job),
        }
        tokio::time::sleep(POLL).await;
    }
}
