//! `/metrics`. The worker's figures come from its job's report, wherever it runs.

mod placements;
mod server;
mod shared;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::http::access::Keys;
use crate::http::middleware::loopback::check_not_forwarded;
use crate::http::problem::ApiResult;
use crate::http::services::{MemoryMonitor, Overview};
use crate::metrics::{Metrics, Scrape};
use crate::placement::{Experiments, Placer};
use crate::recommend::Recommender;
use crate::serving::GenerationManager;
use crate::store::is_outage;

/// Less than Prometheus waits, so that a database that hangs costs only its own figures.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(3);
const PLACEMENT_DAYS: u32 = 7;

/// Metrics for Prometheus
///
/// Those of sales and experiments are given only to a caller who may name users.
#[utoipa::path(get, path = "/metrics", tag = "Health", responses((status = 200, description = "The text format", body = String, content_type = "text/plain")))]
pub async fn metrics(
    State(metrics): State<Arc<Metrics>>,
    State(manager): State<Arc<GenerationManager>>,
    State(recommender): State<Arc<Recommender>>,
    State(monitor): State<Arc<MemoryMonitor>>,
    State(overview): State<Arc<Overview>>,
    (State(placer), State(experiments)): (State<Arc<Placer>>, State<Experiments>),
    (State(keys), headers): (State<Arc<Keys>>, HeaderMap),
) -> ApiResult {
    let is_from_afar = keys.relies_on_loopback(&headers) && check_not_forwarded(&headers).is_err();
    let may_see_sales = keys.check_for_users(&headers).is_ok() && !is_from_afar;
    let (scrape, usage) = (Scrape::new()?, monitor.model_usage().await?);
    let reading = async {
        let snapshot = overview.read().await?;
        let (totals, damage) = (overview.totals(&snapshot).await?, manager.damage_reports().await?);
        let report = placer.counter.report(PLACEMENT_DAYS).await?;
        let served = manager.active().map(|searcher| searcher.generation.id);
        shared::of_database(&scrape, &snapshot, &totals, served, damage.len())?;
        placements::of_clicks(&scrape, &report)?;
        if may_see_sales {
            placements::of_sales(&scrape, &report)?;
            placements::of_experiments(&scrape, &experiments.running().await?)?;
        }
        anyhow::Ok(snapshot)
    };
    let snapshot = match tokio::time::timeout(DATABASE_TIMEOUT, reading).await {
        Ok(Err(error)) if !is_outage(&error) => return Err(error.into()),
        outcome => outcome.ok().and_then(Result::ok),
    };
    scrape.gauge("database_up", "1 if the database answers", f64::from(snapshot.is_some()))?;
    let help = "Visits and explored items that were not counted, since the database took no writes";
    scrape.counter("uncounted_total", help, placer.counter.uncounted())?;
    let items = snapshot.as_ref().map(|snapshot| snapshot.state.items);
    server::of_serving(&scrape, &manager, &recommender, items, usage)?;

    let (sample, job) = (monitor.sample(usage), snapshot.and_then(|snapshot| snapshot.latest_job));
    // A worker on another machine has a budget of its own.
    let is_job_here = overview.is_one_machine() || sample.worker_bytes > 0;
    server::of_memory(&scrape, monitor.budget(), &sample, job.as_ref(), is_job_here)?;
    job.map(|job| shared::of_job(&scrape, &job)).transpose()?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics.render(&scrape)?).into_response())
}
