//! The metrics that come from the database, which every replica reports alike.

use anyhow::Result;
use jiff::Timestamp;

use crate::build::Stage;
use crate::http::services::{InstallationState, Totals};
use crate::jobs::{Job, Status};
use crate::metrics::Scrape;

/// `served` is this server's generation, and `damaged` counts those that it has found damaged.
pub fn of_database(
    scrape: &Scrape,
    InstallationState { state, pointer, .. }: &InstallationState,
    totals: &Totals,
    served: Option<i64>,
    damaged: usize,
) -> Result<()> {
    let Totals { generations, jobs_by_status: jobs, replicas, workers } = totals;
    let built_at = generations.iter().find(|one| Some(one.id) == served).map(|one| one.created_at);
    for (name, help, value) in [
        ("items", "Items in the catalogue", state.items),
        ("events", "Events stored", state.events),
        (
            "active_generation",
            "The generation that all replicas are to serve, or 0",
            pointer.active_generation.unwrap_or(0),
        ),
        ("generation_damaged", "Kept generations that were found damaged", damaged as i64),
        ("replicas", "Servers that use the database", *replicas as i64),
        ("workers", "Workers that take jobs from it", *workers as i64),
    ] {
        scrape.gauge(name, help, value as f64)?;
    }
    let age = built_at.map(|time| Timestamp::now().duration_since(time).as_secs_f64());
    scrape.gauge(
        "generation_age_seconds",
        "Time since the generation being served was built",
        age,
    )?;
    let count = |status| {
        (
            [status],
            jobs.iter().find(|(name, _)| name == status).map_or(0, |(_, count)| *count) as f64,
        )
    };
    scrape.gauges(
        "jobs",
        "Jobs on record",
        ["status"],
        ["queued", "running", "succeeded", "failed", "canceled"].map(count),
    )
}

pub fn of_job(scrape: &Scrape, Job { status, progress, report, .. }: &Job) -> Result<()> {
    let encoder = report.sizes.encoder.unwrap_or_default();
    let seconds = report.stage_seconds.get(&Stage::Encode).filter(|&&seconds| seconds > 0.0);
    let pace = |count: f64| seconds.map_or(0.0, |seconds| count / seconds);
    for (name, help, value) in [
        ("running", "1 while the latest re-index runs", f64::from(*status == Status::Running)),
        ("failed", "1 if the latest re-index failed", f64::from(*status == Status::Failed)),
        ("progress_ratio", "How much of it is done", *progress),
        ("waits_for_store", "1 while it waits for the object store", report.waits_for_store.into()),
        ("encoded_items", "Items that it encoded", report.items_encoded.into()),
        ("reused_items", "Items whose vectors it reused", report.items_reused.into()),
        ("encoder_items_per_second", "Its mean pace in items", pace(report.items_encoded.into())),
        ("encoder_tokens_per_second", "Its mean pace in tokens", pace(encoder.tokens as f64)),
        ("encoder_batches", "Its runs of the encoder", encoder.batches as f64),
        (
            "encoder_split_batches",
            "Its batches that were split for lack of memory",
            encoder.split_batches as f64,
        ),
        (
            "encoder_largest_batch",
            "The most items that it encoded at once",
            encoder.largest_batch as f64,
        ),
        ("memory_bytes", "What its worker holds now", report.memory_bytes as f64),
        ("peak_memory_bytes", "The most that its worker held", report.peak_memory_bytes as f64),
        ("memory_share_bytes", "What its worker may hold", report.sizes.job_share_bytes as f64),
    ] {
        scrape.gauge(&format!("job_{name}"), help, value)?;
    }
    let stages =
        report.stage_seconds.iter().map(|(stage, &seconds)| ([stage.to_string()], seconds));
    scrape.gauges("job_stage_duration_seconds", "Its time in each stage", ["stage"], stages)
}
