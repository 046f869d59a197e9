//! The routes for jobs and generations.

use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use nextup_model::{ModelSource, TextOverrides};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{ErrorCode, quoted};
use crate::generation::registry::GenerationRecord;
use crate::http::body::{Deleted, Paging, PagingParams, PathOf, QueryOf, read_json, respond};
use crate::http::{Answer, App, Service};
use crate::inference;
use crate::inference::ModelChoice;
use crate::jobs::{Job, JobRequest};
use crate::keyed::Keyed;

const MOST_JOBS: u32 = 100;
/// A job that lists all the items that it may, parsed and as JSON.
const JOB_BYTES: u64 = 48 << 10;

/// For a replica to fetch a generation, before it answers all the same.
const TIME_TO_FETCH: Duration = Duration::from_secs(5);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Reindex {
    /// A folder on the worker's machine, or `hf:OWNER/NAME[@REV]`.
    #[schema(value_type = Option<String>)]
    model: Option<ModelSource>,
    /// With no `model`, keep the active generation's and its settings, whatever the server was started with.
    keep_model: Option<bool>,
    /// A generation with a label is kept until it is deleted.
    label: Option<String>,
    #[schema(default = true)]
    activate: Option<bool>,
    /// Publish it despite low recall or worse recommendations.
    force: Option<bool>,
    /// Build the graph, the whitening and the blend anew.
    full: Option<bool>,
    /// `pooling`, `max_tokens`, `item_prompt` and `query_prompt`, as the settings of those names.
    #[schema(value_type = Option<Object>)]
    overrides: Option<Keyed<TextOverrides>>,
}

#[derive(Serialize, ToSchema)]
struct JobList {
    jobs: Vec<Job>,
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct GenerationList {
    generations: Vec<GenerationRecord>,
    next_cursor: Option<String>,
}

/// Queue a job that builds a new generation
#[utoipa::path(
    post,
    path = "/v1/admin/reindex",
    tag = "Jobs and generations",
    request_body(content = Reindex, example = json!({"label": "canary", "activate": false})),
    responses((status = 202, description = "The job", body = Job)),
)]
pub async fn reindex(State(service): App, body: Body) -> Answer {
    let Reindex { model, keep_model, label, activate, force, full, overrides } =
        read_json(body, &mut service.reserve()?).await?;
    let mut choice = service.choice.clone();
    let keeps_model = model.is_none() && keep_model == Some(true);
    if keeps_model && service.registry.pointer().await?.active_generation.is_some() {
        choice = ModelChoice::default();
    } else if model.is_some() && model != choice.model {
        (choice.model, choice.overrides) = (model, TextOverrides::default());
    }
    if let Some(Keyed(overrides)) = overrides {
        choice.overrides = overrides.or(choice.overrides);
    }
    let (activate, force) = (activate.unwrap_or(true), force.unwrap_or(false));
    let job = service
        .queue
        .submit(&JobRequest {
            choice,
            events: service.event_choice.clone(),
            label,
            activate,
            force,
            full: full.unwrap_or(false),
            ..JobRequest::default()
        })
        .await?;
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("/v1/admin/jobs/{}", job.id))], Json(job))
        .into_response())
}

/// The jobs, newest first
#[utoipa::path(
    get,
    path = "/v1/admin/jobs",
    tag = "Jobs and generations",
    params(PagingParams),
    responses((status = 200, description = "A page", body = JobList)),
)]
pub async fn jobs(State(service): App, paging: QueryOf<Paging>) -> Answer {
    let (paging, mut memory) = (paging?.0, service.reserve()?);
    let limit = paging.limit(MOST_JOBS)?;
    memory.grow(u64::from(limit) * JOB_BYTES)?;
    let mut jobs = service.queue.before(paging.cursor.unwrap_or(i64::MAX), limit + 1).await?;
    let has_more = jobs.len() > limit as usize;
    jobs.truncate(limit as usize);
    service.serve_what_was_built(&jobs).await;
    let cursor = jobs.last().filter(|_| has_more).map(|job| job.id.to_string());
    respond(&JobList { jobs, next_cursor: cursor }, memory)
}

/// One job
#[utoipa::path(
    get,
    path = "/v1/admin/jobs/{id}",
    tag = "Jobs and generations",
    params(("id" = i64, Path, example = 1)),
    responses((status = 200, description = "The job", body = Job)),
)]
pub async fn job(State(service): App, id: PathOf<String>) -> Answer<Json<Job>> {
    let job = service.queue.get(job_id(&id?)?).await?;
    service.serve_what_was_built(std::slice::from_ref(&job)).await;
    Ok(Json(job))
}

/// Cancel a job
#[utoipa::path(
    post,
    path = "/v1/admin/jobs/{id}/cancel",
    tag = "Jobs and generations",
    params(("id" = i64, Path, example = 1)),
    responses((status = 200, description = "The job", body = Job)),
)]
pub async fn cancel_job(State(service): App, id: PathOf<String>) -> Answer<Json<Job>> {
    Ok(Json(service.queue.cancel(job_id(&id?)?).await?))
}

/// The kept generations, newest first
#[utoipa::path(
    get,
    path = "/v1/admin/generations",
    tag = "Jobs and generations",
    responses((status = 200, description = "All of them", body = GenerationList)),
)]
pub async fn generations(State(service): App) -> Answer<Json<GenerationList>> {
    Ok(Json(GenerationList { generations: service.registry.list().await?, next_cursor: None }))
}

/// Serve a kept generation: roll back or forward
#[utoipa::path(
    post,
    path = "/v1/admin/generations/{id}/activate",
    tag = "Jobs and generations",
    params(("id" = String, Path, description = "An id or a label", example = "1")),
    responses((status = 200, description = "It is active", body = GenerationRecord)),
)]
pub async fn activate(State(service): App, name: PathOf<String>) -> Answer<Json<GenerationRecord>> {
    let (name, budget) = (name?.0, service.budget);
    // No replica is sent after a generation that this one cannot fetch.
    if service.manager.archive.objects().is_some() {
        service.manager.named(&name).await?;
    }
    let entry = service
        .registry
        .activate(&name, move |generation| inference::require_servable(generation, &budget))
        .await?;
    service.manager.follow_pointer().await?;
    Ok(Json(entry))
}

/// Delete a generation that is not active
#[utoipa::path(
    delete,
    path = "/v1/admin/generations/{id}",
    tag = "Jobs and generations",
    params(("id" = String, Path, description = "An id or a label", example = "1")),
    responses((status = 200, description = "It is gone", body = Deleted<i64>)),
)]
pub async fn delete_generation(
    State(service): App,
    name: PathOf<String>,
) -> Answer<Json<Deleted<i64>>> {
    let entry = service.registry.delete(&name?).await?;
    Ok(Json(Deleted { id: entry.id, deleted: true }))
}

fn job_id(text: &str) -> Answer<i64> {
    Ok(text
        .parse()
        .map_err(|_| ErrorCode::NotFound.because(format!("there is no job {}", quoted(text))))?)
}

impl Service {
    /// Whoever reads that a job has succeeded gets its generation from their next request on.
    async fn serve_what_was_built(&self, jobs: &[Job]) {
        if !jobs.iter().any(|job| job.activated && job.status.is_finished()) {
            return;
        }
        // A failure is logged by the loop that follows the pointer, and shown in the status.
        if self.manager.archive.objects().is_none() {
            _ = self.manager.follow_pointer().await;
        } else if let Ok(pointer) = self.registry.pointer().await {
            let is_behind = || {
                self.manager.active().map(|searcher| searcher.generation.id)
                    != pointer.active_generation
            };
            let since = Instant::now();
            while is_behind() && self.manager.trouble().is_none() && since.elapsed() < TIME_TO_FETCH
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    }
}
