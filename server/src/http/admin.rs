//! The routes for jobs and generations.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use nextup_model::{ModelSource, TextOverrides};
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::{Paging, PathOf, QueryOf, read_json, respond};
use super::{Answer, App, Service};
use crate::generation::registry::Entry;
use crate::inference;
use crate::jobs::{Job, JobRequest};
use crate::refusal::{Code, quoted};

const MOST_JOBS: u32 = 100;
/// A job that lists all the items that it may, parsed and as JSON.
const JOB_BYTES: u64 = 48 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
struct Reindex {
    model: Option<ModelSource>,
    label: Option<String>,
    activate: Option<bool>,
    force: Option<bool>,
    full: Option<bool>,
    /// What the settings of the same names are for the server's own model.
    overrides: Option<TextOverrides>,
}

pub async fn reindex(State(service): App, body: Body) -> Answer {
    let Reindex { model, label, activate, force, full, overrides } =
        read_json(body, &mut service.reserve()?).await?;
    let mut choice = service.choice.clone();
    if model.is_some() && model != choice.model {
        (choice.model, choice.overrides) = (model, TextOverrides::default());
    }
    choice.overrides = overrides.unwrap_or_default().or(choice.overrides);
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

pub async fn jobs(State(service): App, paging: QueryOf<Paging>) -> Answer {
    let (paging, mut memory) = (paging?.0, service.reserve()?);
    let limit = paging.limit(MOST_JOBS)?;
    memory.grow(u64::from(limit) * JOB_BYTES)?;
    let mut jobs = service.queue.before(paging.cursor.unwrap_or(i64::MAX), limit + 1).await?;
    let has_more = jobs.len() > limit as usize;
    jobs.truncate(limit as usize);
    service.serve_what_was_built(&jobs).await;
    let cursor = jobs.last().filter(|_| has_more).map(|job| job.id.to_string());
    respond(&json!({"jobs": jobs, "next_cursor": cursor}), memory)
}

pub async fn job(State(service): App, id: PathOf<String>) -> Answer<Json<Job>> {
    let job = service.queue.get(job_id(&id?)?).await?;
    service.serve_what_was_built(std::slice::from_ref(&job)).await;
    Ok(Json(job))
}

pub async fn cancel(State(service): App, id: PathOf<String>) -> Answer<Json<Job>> {
    Ok(Json(service.queue.cancel(job_id(&id?)?).await?))
}

pub async fn generations(State(service): App) -> Answer<Json<Value>> {
    Ok(Json(json!({"generations": service.registry.list().await?, "next_cursor": null})))
}

pub async fn activate(State(service): App, name: PathOf<String>) -> Answer<Json<Entry>> {
    let budget = service.budget;
    let entry = service
        .registry
        .activate(&name?, move |generation| inference::require_servable(generation, &budget))
        .await?;
    service.library.follow_pointer().await?;
    Ok(Json(entry))
}

pub async fn delete_generation(State(service): App, name: PathOf<String>) -> Answer<Json<Value>> {
    let entry = service.registry.delete(&name?).await?;
    Ok(Json(json!({"id": entry.id, "deleted": true})))
}

fn job_id(text: &str) -> Answer<i64> {
    Ok(text
        .parse()
        .map_err(|_| Code::NotFound.because(format!("there is no job {}", quoted(text))))?)
}

impl Service {
    /// Whoever reads that a job has succeeded gets its generation from their next request on.
    async fn serve_what_was_built(&self, jobs: &[Job]) {
        if jobs.iter().any(|job| job.activated && job.status.is_finished()) {
            // A failure is logged by the loop that follows the pointer, and shown in the status.
            _ = self.library.follow_pointer().await;
        }
    }
}
