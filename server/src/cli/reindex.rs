//! `nextup reindex` and `nextup activate`.

use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::Args;
use indicatif::HumanDuration;
use tokio_util::sync::CancellationToken;

use super::items::open_complete;
use super::output::{Meter, Output, plain};
use super::settings::Settings;
use super::worker::termination;
use crate::build::Report;
use crate::generation::registry::Registry;
use crate::inference;
use crate::jobs::{Job, JobRequest, Queue, Status, Supervisor};
use crate::live::wait_for_server;
use crate::store::Role;

const POLL: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Reindex {
    /// A name for the generation, which is then kept until it is deleted
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// Build it without serving it
    #[arg(long)]
    no_activate: bool,
    /// Publish it despite low recall, or items that a new model cannot encode
    #[arg(long)]
    force: bool,
}

pub async fn run(
    settings: &Settings,
    output: Output,
    Reindex { label, no_activate, force }: Reindex,
    names_a_budget: bool,
) -> Result<()> {
    let dir = settings.dir()?;
    let database = open_complete(&dir).await?;
    if names_a_budget && dir.try_lock(Role::Supervisor)?.is_none() {
        tracing::warn!("a worker is running already, and the job keeps to that worker's budget");
    }
    let (queue, supervisor) =
        (Queue::new(&database), Supervisor::new(&database, settings.for_worker()?)?);
    let terminated = termination()?;
    let (choice, device) = (settings.choice(), settings.device);
    let request =
        JobRequest { choice, device, label, activate: !no_activate, force, automatic: false };
    let id = queue.submit(&request).await?.id;

    let stop = CancellationToken::new();
    let watching = async {
        let _stop_the_worker = stop.drop_guard_ref();
        tokio::select! {
            job = watch(&queue, id) => job,
            () = terminated => queue.cancel(id).await,
        }
    };
    let (job, ()) = tokio::try_join!(watching, supervisor.run(&stop))?;
    wait_for_server(&database, &dir).await?;
    if output.json || job.status == Status::Succeeded {
        output.print(&job, || describe(&job))?;
    }
    match (job.status, job.error) {
        (Status::Succeeded, _) => Ok(()),
        (_, Some(error)) => Err(error.into()),
        _ => bail!("job {id} was canceled; the next reuses what it encoded"),
    }
}

pub async fn activate(settings: &Settings, output: Output, name: &str) -> Result<()> {
    let (dir, budget) = (settings.dir()?, settings.budget());
    let database = open_complete(&dir).await?;
    let registry = Registry::new(&database, &dir);
    let entry = registry
        .activate(name, move |generation| inference::require_servable(generation, &budget))
        .await?;
    wait_for_server(&database, &dir).await?;
    output.print(&entry, || format!("generation {} is active", entry.id))
}

/// Shows a job's progress until it ends.
pub async fn watch(queue: &Queue, id: i64) -> Result<Job> {
    let meter = Meter::new();
    loop {
        let job = queue.get(id).await?;
        let Report { stage, items, items_encoded, items_reused, eta_seconds, .. } = job.report;
        let left = eta_seconds.map(|seconds| HumanDuration(Duration::from_secs(seconds as u64)));
        let detail = |left| {
            format!(
                "{} of {items} items have vectors, about {left} left",
                items_encoded + items_reused
            )
        };
        match job.status {
            Status::Queued => meter.show("queued", 0.0, String::new()),
            Status::Running => {
                meter.show(&stage.to_string(), job.progress, left.map(detail).unwrap_or_default())
            }
            _ => return Ok(job),
        }
        tokio::time::sleep(POLL).await;
    }
}

fn describe(job: &Job) -> String {
    let Report { items, items_encoded, items_reused, recall, peak_memory_bytes, .. } = job.report;
    let mut lines = vec![format!(
        "generation {} is {}: {items} items ({items_encoded} encoded, {items_reused} reused), recall@10 {:.3}, \
         {:.1} s, peak memory {}",
        job.id,
        if job.activated { "active" } else { "built, and not active" },
        recall.unwrap_or_default(),
        job.report.stage_seconds.values().sum::<f64>(),
        ByteSize(peak_memory_bytes),
    )];
    lines.extend(job.report.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.extend(
        job.report
            .unencoded_items
            .iter()
            .map(|item| format!("no vector for {}: {}", plain(&item.id), item.reason)),
    );
    lines.join("\n")
}
