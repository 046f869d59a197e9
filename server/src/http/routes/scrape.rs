//! `/metrics`. The worker's figures come from its job's report, wherever it runs.

use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use jiff::Timestamp;

use super::memory::Sample;
use crate::build::Stage;
use crate::catalog::{CatalogState, Placement, Rate};
use crate::http::{Answer, App, Service};
use crate::inference::Usage;
use crate::jobs::{Job, Status};
use crate::metrics::Scrape;
use crate::store::{MemberRole, Objects};

/// Less than Prometheus waits, so that a database that hangs costs only its own figures.
const PATIENCE: Duration = Duration::from_secs(3);
const PLACEMENT_DAYS: u32 = 7;
const PLACEMENT_GENERATIONS: usize = 3;

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "Health", responses((status = 200, description = "The text format", body = String, content_type = "text/plain")))]
pub async fn metrics(State(service): App) -> Answer {
    let (readings, usage) = (Scrape::new()?, service.model_usage().await?);
    let stored = match tokio::time::timeout(PATIENCE, DatabaseFigures::read(&service)).await {
        Ok(Err(error)) if !crate::store::is_outage(&error) => return Err(error.into()),
        outcome => outcome.ok().and_then(Result::ok),
    };
    readings.gauge("database_up", "1 if the database answers", f64::from(stored.is_some()))?;
    of_server(&readings, &service, stored.as_ref(), usage)?;
    let job = stored.as_ref().and_then(|stored| stored.job.as_ref());
    of_memory(&readings, &service, &service.sample_memory(usage), job)?;
    if let Some(stored) = &stored {
        of_database(&readings, stored)?;
        of_placements(&readings, &stored.placements)?;
    }
    job.map(|job| of_job(&readings, job)).transpose()?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], service.metrics.render(&readings)?)
        .into_response())
}

struct DatabaseFigures {
    state: CatalogState,
    active: Option<i64>,
    /// When the generation being served was built.
    built_at: Option<Timestamp>,
    damaged: usize,
    jobs: Vec<(String, i64)>,
    /// The latest that re-indexes and has started.
    job: Option<Job>,
    /// Replicas and workers.
    members: [usize; 2],
    placements: Vec<Placement>,
}

impl DatabaseFigures {
    async fn read(service: &Service) -> Result<Self> {
        let (kept, serving) = (
            service.registry.list().await?,
            service.manager.active().map(|searcher| searcher.generation.id),
        );
        let members = if service.database.is_shared() {
            [
                service.members.list(MemberRole::Replica).await?.len(),
                service.members.list(MemberRole::Worker).await?.len(),
            ]
        } else {
            [1, service.supervisor.runs_in_this_data_dir()?.into()]
        };
        Ok(Self {
            state: service.catalog.state().await?,
            active: kept.iter().find(|entry| entry.active).map(|entry| entry.id),
            built_at: kept
                .iter()
                .find(|entry| Some(entry.id) == serving)
                .map(|entry| entry.created_at),
            damaged: service.manager.damage_reports().await?.len(),
            jobs: service.queue.counts_by_status().await?,
            job: service.queue.latest_started().await?,
            members,
            placements: service.recommender.placements.report(PLACEMENT_DAYS).await?,
        })
    }
}

fn of_server(
    readings: &Scrape,
    service: &Service,
    stored: Option<&DatabaseFigures>,
    usage: Usage,
) -> Result<()> {
    let (searcher, (queued, capacity)) = (service.manager.active(), service.recommender.queue());
    let (generation, counts) = (
        searcher.as_ref().map(|searcher| &searcher.generation),
        searcher.as_ref().map(|searcher| searcher.counts()),
    );
    let summary = generation.map(|generation| &generation.manifest.summary);
    let pending = counts.map(|counts| counts.pending).or(stored.map(|stored| stored.state.items));
    let store_is_down = service.manager.archive.objects().is_some_and(Objects::is_down);
    for (name, help, value) in [
        ("ready", "1 if the server can recommend", f64::from(searcher.is_some())),
        (
            "generation",
            "The generation being served, or 0",
            generation.map_or(0, |served| served.id) as f64,
        ),
        (
            "items_without_vector",
            "Items for which the model has no vector",
            counts.map_or(0, |counts| counts.without_vector) as f64,
        ),
        (
            "working_set_bytes",
            "Page cache wanted for full speed",
            generation.map_or(0, |served| served.working_set_bytes()) as f64,
        ),
        (
            "object_store_up",
            "0 if the last call to the object store failed",
            f64::from(!store_is_down),
        ),
        ("recommend_queue_length", "Recommendations under way", queued as f64),
        ("recommend_queue_capacity", "Recommendations that may be under way", capacity as f64),
        (
            "model_largest_batch",
            "The most inputs that the server's model took at once",
            usage.largest_batch as f64,
        ),
    ] {
        readings.gauge(name, help, value)?;
    }
    readings.gauge(
        "pending_items",
        "New or edited items that wait for a vector",
        pending.map(|count| count as f64),
    )?;
    readings.gauge(
        "generation_recall_ratio",
        "Recall@10 of the index against an exact search",
        summary.map(|summary| summary.recall),
    )?;
    readings.gauge(
        "generation_ndcg_ratio",
        "NDCG@10 on held-out events",
        summary.and_then(|summary| summary.tuning.ndcg),
    )?;
    readings.counter("model_batches_total", "Runs of the server's model", usage.batches)?;
    readings.counter(
        "model_split_batches_total",
        "Batches that were split for lack of memory",
        usage.split_batches,
    )?;
    readings.counter("model_tokens_total", "Tokens that the server's model has read", usage.tokens)
}

fn of_memory(
    readings: &Scrape,
    service: &Service,
    sample: &Sample,
    job: Option<&Job>,
) -> Result<()> {
    let running = job.filter(|job| job.status == Status::Running).map(|job| &job.report);
    let labelled = |pairs: Vec<(&'static str, Option<u64>)>| {
        pairs.into_iter().filter_map(|(label, bytes)| Some(([label], bytes? as f64)))
    };
    let used = vec![("server", Some(sample.server_bytes)), ("worker", Some(sample.worker_bytes))];
    // A worker on another machine has a budget of its own.
    let is_here = !service.database.is_shared() || sample.worker_bytes > 0;
    let of_job = running.filter(|_| is_here).map_or(0, |report| report.sizes.job_share_bytes);
    let reserved = sample
        .reserved_bytes
        .iter()
        .map(|(&name, &bytes)| (name, Some(bytes)))
        .chain([("job", Some(of_job))]);
    readings.gauge("memory_budget_bytes", "The memory budget", service.budget.host_bytes as f64)?;
    readings.gauges(
        "memory_used_bytes",
        "Anonymous and shared memory",
        ["process"],
        labelled(used),
    )?;
    readings.gauges(
        "memory_reserved_bytes",
        "What is set aside within the budget",
        ["consumer"],
        labelled(reserved.collect()),
    )?;

    let of_worker =
        job.and_then(|Job { report, .. }| report.peak_gpu_bytes.and(report.sizes.gpu_budget_bytes));
    let used = vec![
        ("server", sample.gpu_bytes),
        (
            "worker",
            of_worker.map(|_| running.and_then(|report| report.peak_gpu_bytes).unwrap_or(0)),
        ),
    ];
    let reserved = vec![("worker", of_worker.map(|bytes| running.map_or(0, |_| bytes)))];
    let budget = service.budget.gpu_bytes.or(of_worker);
    readings.gauge(
        "gpu_memory_budget_bytes",
        "The budget on the card",
        budget.map(|bytes| bytes as f64),
    )?;
    readings.gauges(
        "gpu_memory_used_bytes",
        "What the server holds on the card, and the running job's peak",
        ["process"],
        labelled(used),
    )?;
    readings.gauges(
        "gpu_memory_reserved_bytes",
        "What the running job may hold on the card",
        ["process"],
        labelled(reserved),
    )
}

fn of_database(readings: &Scrape, stored: &DatabaseFigures) -> Result<()> {
    let DatabaseFigures { state, active, built_at, jobs, members: [replicas, workers], .. } =
        stored;
    for (name, help, value) in [
        ("items", "Items in the catalogue", state.items),
        ("events", "Events stored", state.events),
        (
            "active_generation",
            "The generation that all replicas are to serve, or 0",
            active.unwrap_or(0),
        ),
        ("generation_damaged", "Kept generations that were found damaged", stored.damaged as i64),
        ("replicas", "Servers that use the database", *replicas as i64),
        ("workers", "Workers that take jobs from it", *workers as i64),
    ] {
        readings.gauge(name, help, value as f64)?;
    }
    let age = built_at.map(|time| Timestamp::now().duration_since(time).as_secs_f64());
    readings.gauge(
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
    readings.gauges(
        "jobs",
        "Jobs on record",
        ["status"],
        ["queued", "running", "succeeded", "failed", "canceled"].map(count),
    )
}

fn of_job(readings: &Scrape, Job { status, progress, report, .. }: &Job) -> Result<()> {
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
        readings.gauge(&format!("job_{name}"), help, value)?;
    }
    let stages =
        report.stage_seconds.iter().map(|(stage, &seconds)| ([stage.to_string()], seconds));
    readings.gauges("job_stage_duration_seconds", "Its time in each stage", ["stage"], stages)
}

fn of_placements(readings: &Scrape, placements: &[Placement]) -> Result<()> {
    let rates = || {
        placements.iter().flat_map(|of| {
            let newest = of.generations.iter().take(PLACEMENT_GENERATIONS);
            newest.map(|one| ([of.placement.clone(), one.generation.to_string()], &one.rate))
        })
    };
    let labels = ["placement", "generation"];
    let counts =
        |count: fn(&Rate) -> i64| rates().map(move |(labels, rate)| (labels, count(rate) as f64));
    readings.gauges(
        "placement_served",
        "Responses in the last 7 days",
        labels,
        counts(|rate| rate.served),
    )?;
    readings.gauges(
        "placement_clicked",
        "Those of them that were clicked",
        labels,
        counts(|rate| rate.clicked),
    )?;
    let bounds = rates().flat_map(|([placement, generation], rate)| {
        [("estimate", rate.click_through), ("lower", rate.interval[0]), ("upper", rate.interval[1])]
            .map(|(bound, share)| ([placement.clone(), generation.clone(), bound.into()], share))
    });
    let help = "The share that was clicked, with its 95% interval";
    readings.gauges(
        "placement_click_through_ratio",
        help,
        ["placement", "generation", "bound"],
        bounds,
    )
}
