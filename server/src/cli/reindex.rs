//! `nextup reindex` and `nextup activate`.

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;

use super::import::open_complete;
use super::job;
use super::output::{Output, plain};
use super::settings::Settings;
use crate::build::{PictureReport, Report};
use crate::generation::RankerKind;
use crate::generation::registry::Registry;
use crate::inference;
use crate::jobs::{Job, ReindexRequest, SequenceChoice, Status};
use crate::serving::wait_for_server;

#[derive(Args)]
pub struct ReindexCommand {
    /// A name for the generation, which is then kept until it is deleted
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// Build it without serving it
    #[arg(long)]
    no_activate: bool,
    /// Publish it despite low recall, worse recommendations, or items that a new model cannot encode
    #[arg(long)]
    force: bool,
    /// Build the graph, the whitening and the blend anew, however little has changed
    #[arg(long)]
    full: bool,
    /// Leave out the sequence model of `nextup train`
    #[arg(long)]
    drop_sequence: bool,
}

pub async fn run(
    settings: &Settings,
    output: Output,
    ReindexCommand { label, no_activate, force, full, drop_sequence }: ReindexCommand,
) -> Result<()> {
    let dir = settings.dir()?;
    let database = open_complete(&dir).await?;
    settings.expire_events(&database).await?;
    let request = ReindexRequest {
        choice: settings.choice(),
        events: settings.event_choice(),
        device: settings.device,
        label,
        activate: !no_activate,
        force,
        full,
        sequence: SequenceChoice::dropped_if(drop_sequence),
        ..ReindexRequest::default()
    };
    let job = job::run(settings, &database, &request).await?;
    wait_for_server(&database, &dir).await?;
    if output.json || job.status == Status::Succeeded {
        output.print(&job, || describe(&job))?;
    }
    job::require_success(&job)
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
    if let Some(PictureReport { items_encoded, items_reused, .. }) = &job.report.pictures {
        let count = items_encoded + items_reused;
        lines.push(format!(
            "{count} items have pictures ({items_encoded} encoded, {items_reused} reused)"
        ));
    }
    if let Some(tuning) = job.report.tuning.filter(|_| job.report.events > 0) {
        let blend = match tuning.ranker {
            RankerKind::Default => "has its default weights".into(),
            RankerKind::Model => "is the model's own score".into(),
            _ if tuning.inherited => "is inherited".into(),
            _ => format!("is tuned on {} of them", tuning.examples),
        };
        lines.push(format!("{} events; the blend {blend}", job.report.events));
    }
    lines.extend(job.report.comparison.as_ref().map(ToString::to_string));
    lines.extend(job.report.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.extend(
        job.report
            .unencoded_items
            .iter()
            .map(|item| format!("no vector for {}: {}", plain(&item.id), item.reason)),
    );
    let without_picture = job.report.pictures.iter().flat_map(|pictures| &pictures.unencoded_items);
    lines.extend(
        without_picture
            .map(|item| format!("no picture for {}: {}", plain(&item.id), plain(&item.reason))),
    );
    lines.join("\n")
}
