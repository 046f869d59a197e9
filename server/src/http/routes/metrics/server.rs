//! The metrics that differ from one server to the next.

use anyhow::Result;

use crate::budget::Budget;
use crate::http::services::Sample;
use crate::inference::Usage;
use crate::jobs::{Job, Status};
use crate::metrics::Scrape;
use crate::recommend::Recommender;
use crate::serving::GenerationManager;
use crate::store::Objects;

/// `items` are those of the catalogue, if the database answers.
pub fn of_serving(
    scrape: &Scrape,
    manager: &GenerationManager,
    recommender: &Recommender,
    items: Option<i64>,
    usage: Usage,
) -> Result<()> {
    let (searcher, (queued, capacity)) = (manager.active(), recommender.queue());
    let (generation, counts) = (
        searcher.as_ref().map(|searcher| &searcher.generation),
        searcher.as_ref().map(|searcher| searcher.counts()),
    );
    let summary = generation.map(|generation| &generation.manifest.summary);
    let pending = counts.map(|counts| counts.pending).or(items);
    let store_is_down = manager.archive().objects().is_some_and(Objects::is_down);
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
        scrape.gauge(name, help, value)?;
    }
    scrape.gauge(
        "pending_items",
        "New or edited items that wait for a vector",
        pending.map(|count| count as f64),
    )?;
    scrape.gauge(
        "generation_recall_ratio",
        "Recall@10 of the index against an exact search",
        summary.map(|summary| summary.recall),
    )?;
    scrape.gauge(
        "generation_ndcg_ratio",
        "NDCG@10 on held-out events",
        summary.and_then(|summary| summary.tuning.ndcg),
    )?;
    scrape.counter("model_batches_total", "Runs of the server's model", usage.batches)?;
    scrape.counter(
        "model_split_batches_total",
        "Batches that were split for lack of memory",
        usage.split_batches,
    )?;
    scrape.counter("model_tokens_total", "Tokens that the server's model has read", usage.tokens)
}

pub fn of_memory(
    scrape: &Scrape,
    budget: Budget,
    sample: &Sample,
    job: Option<&Job>,
    is_job_here: bool,
) -> Result<()> {
    let running = job.filter(|job| job.status == Status::Running).map(|job| &job.report);
    let labelled = |pairs: Vec<(&'static str, Option<u64>)>| {
        pairs.into_iter().filter_map(|(label, bytes)| Some(([label], bytes? as f64)))
    };
    let used = vec![("server", Some(sample.server_bytes)), ("worker", Some(sample.worker_bytes))];
    let of_job = running.filter(|_| is_job_here).map_or(0, |report| report.sizes.job_share_bytes);
    let reserved = sample
        .reserved_bytes
        .iter()
        .map(|(&name, &bytes)| (name, Some(bytes)))
        .chain([("job", Some(of_job))]);
    scrape.gauge("memory_budget_bytes", "The memory budget", budget.host_bytes as f64)?;
    scrape.gauges(
        "memory_used_bytes",
        "Anonymous and shared memory",
        ["process"],
        labelled(used),
    )?;
    scrape.gauges(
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
    let budget = budget.gpu_bytes.or(of_worker);
    scrape.gauge(
        "gpu_memory_budget_bytes",
        "The budget on the card",
        budget.map(|bytes| bytes as f64),
    )?;
    scrape.gauges(
        "gpu_memory_used_bytes",
        "What the server holds on the card, and the running job's peak",
        ["process"],
        labelled(used),
    )?;
    scrape.gauges(
        "gpu_memory_reserved_bytes",
        "What the running job may hold on the card",
        ["process"],
        labelled(reserved),
    )
}
