//! The routes for jobs.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use nextup_model::{ModelSource, TextOverrides};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{ErrorCode, quoted};
use crate::generation::registry::Registry;
use crate::http::body::{PathOf, QueryOf, RequestMemory, read_json, respond};
use crate::http::paging::{Paging, PagingParams};
use crate::http::problem::ApiResult;
use crate::http::services::{JobDefaults, Readiness};
use crate::jobs::{Job, Queue, ReindexRequest, SequenceChoice};
use crate::keyed::Keyed;

const MAX_JOBS: u32 = 100;
/// A job that lists all the items that it may, parsed and as JSON.
const JOB_BYTES: u64 = 48 << 10;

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
    /// Leave out the sequence model that training has made.
    drop_sequence: Option<bool>,
    /// `pooling`, `max_tokens`, `item_prompt` and `query_prompt`, as the settings of those names.
    #[schema(value_type = Option<Object>)]
    overrides: Option<Keyed<TextOverrides>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Train {
    /// A generation with a label is kept until it is deleted.
    label: Option<String>,
    /// Serve the generation if the model improves the blend.
    #[schema(default = true)]
    activate: Option<bool>,
    /// Serve it even if it does not, for the sake of the strategy `sequence`.
    force: Option<bool>,
    /// Start from no earlier weights, and build the graph and the whitening anew.
    full: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct JobList {
    jobs: Vec<Job>,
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
pub async fn reindex(
    State(queue): State<Queue>,
    State(registry): State<Registry>,
    State(defaults): State<Arc<JobDefaults>>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let Reindex { model, keep_model, label, activate, force, full, drop_sequence, overrides } =
        read_json(body, &mut memory).await?;
    let mut choice = defaults.model.clone();
    let keeps_model = model.is_none() && keep_model == Some(true);
    if keeps_model && registry.pointer().await?.active_generation.is_some() {
        choice = choice.picture_access();
    } else if model.is_some() && model != choice.model {
        (choice.model, choice.overrides) = (model, TextOverrides::default());
    }
    if let Some(Keyed(overrides)) = overrides {
        choice.overrides = overrides.or(choice.overrides);
    }
    let (activate, force) = (activate.unwrap_or(true), force.unwrap_or(false));
    let job = queue
        .submit(&ReindexRequest {
            choice,
            events: defaults.events.clone(),
            label,
            activate,
            force,
            full: full.unwrap_or(false),
            sequence: SequenceChoice::dropped_if(drop_sequence == Some(true)),
            ..ReindexRequest::default()
        })
        .await?;
    Ok(accepted(job))
}

/// Queue a job that trains a sequence model
#[utoipa::path(
    post,
    path = "/v1/admin/train",
    tag = "Jobs and generations",
    request_body(content = Train, example = json!({})),
    responses((status = 202, description = "The job", body = Job)),
)]
pub async fn train(
    State(queue): State<Queue>,
    State(defaults): State<Arc<JobDefaults>>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let Train { label, activate, force, full } = read_json(body, &mut memory).await?;
    let request = ReindexRequest {
        train: true,
        choice: defaults.model.picture_access(),
        events: defaults.events.clone(),
        label,
        activate: activate.unwrap_or(true),
        force: force.unwrap_or(false),
        full: full.unwrap_or(false),
        ..ReindexRequest::default()
    };
    Ok(accepted(queue.submit(&request).await?))
}

pub(super) fn accepted(job: Job) -> Response {
    let location = format!("/v1/admin/jobs/{}", job.id);
    (StatusCode::ACCEPTED, [(LOCATION, location)], Json(job)).into_response()
}

/// The jobs, newest first
#[utoipa::path(
    get,
    path = "/v1/admin/jobs",
    tag = "Jobs and generations",
    params(PagingParams),
    responses((status = 200, description = "A page", body = JobList)),
)]
pub async fn jobs(
    State(queue): State<Queue>,
    State(readiness): State<Arc<Readiness>>,
    RequestMemory(mut memory): RequestMemory,
    paging: QueryOf<Paging>,
) -> ApiResult {
    let paging = paging?.0;
    let limit = paging.limit(MAX_JOBS)?;
    memory.grow(u64::from(limit) * JOB_BYTES)?;
    let mut jobs = queue.before(paging.cursor.unwrap_or(i64::MAX), limit + 1).await?;
    let has_more = jobs.len() > limit as usize;
    jobs.truncate(limit as usize);
    readiness.wait_for_generations_of(&jobs).await;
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
pub async fn job(
    State(queue): State<Queue>,
    State(readiness): State<Arc<Readiness>>,
    id: PathOf<String>,
) -> ApiResult<Json<Job>> {
    let job = queue.get(job_id(&id?)?).await?;
    readiness.wait_for_generations_of(std::slice::from_ref(&job)).await;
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
pub async fn cancel_job(State(queue): State<Queue>, id: PathOf<String>) -> ApiResult<Json<Job>> {
    Ok(Json(queue.cancel(job_id(&id?)?).await?))
}

fn job_id(text: &str) -> ApiResult<i64> {
    Ok(text
        .parse()
        .map_err(|_| ErrorCode::NotFound.because(format!("there is no job {}", quoted(text))))?)
}
