//! `nextup train`.

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;

use super::import::open_complete;
use super::job;
use super::output::Output;
use super::settings::Settings;
use crate::generation::registry::Registry;
use crate::jobs::{Job, ReindexRequest, Status};
use crate::serving::wait_for_server;

#[derive(Args)]
pub struct TrainCommand {
    /// A name for the generation, which is then kept until it is deleted
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// Build it without serving it
    #[arg(long)]
    no_activate: bool,
    /// Serve it even if the model brings no gain, for the sake of "strategy": "sequence"
    #[arg(long)]
    force: bool,
    /// Start from no earlier weights, and build the graph and the whitening anew
    #[arg(long)]
    full: bool,
}

pub async fn run(
    settings: &Settings,
    output: Output,
    TrainCommand { label, no_activate, force, full }: TrainCommand,
) -> Result<()> {
    let dir = settings.dir()?;
    let database = open_complete(&dir).await?;
    settings.expire_events(&database).await?;
    let plain = ReindexRequest {
        choice: settings.choice(),
        events: settings.event_choice(),
        device: settings.device,
        activate: !no_activate,
        ..ReindexRequest::default()
    };
    // Otherwise a model that brings no gain would leave nothing to serve.
    if plain.activate && Registry::new(&database, &dir).pointer().await?.active_generation.is_none()
    {
        job::require_success(&job::run(settings, &database, &plain).await?)?;
    }
    let request = ReindexRequest { train: true, label, force, full, ..plain };
    let job = job::run(settings, &database, &request).await?;
    wait_for_server(&database, &dir).await?;
    if output.json || job.status == Status::Succeeded {
        output.print(&job, || describe(&job))?;
    }
    job::require_success(&job)
}

fn describe(Job { report, generation, activated, .. }: &Job) -> String {
    let training = report.training.clone().unwrap_or_default();
    let mut lines = Vec::from_iter(training.verdict);
    if let Some(id) = generation {
        lines.push(format!(
            "generation {id} is {}: {} passes over {} likes, {:.1} s, peak memory {}",
            if *activated { "active" } else { "built, and not active" },
            training.passes.len(),
            training.likes,
            report.stage_seconds.values().sum::<f64>(),
            ByteSize(report.peak_memory_bytes),
        ));
    }
    lines.extend(report.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.join("\n")
}
