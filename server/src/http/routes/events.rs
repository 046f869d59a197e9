//! The routes for events and users.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::schemas;
use crate::budget::Reservation;
use crate::catalog::item::{count_values, parse_object};
use crate::catalog::{Added, Event, EventPosition, Events, LiveCall, PAGE_EVENTS};
use crate::error::{ApiError, ErrorCode, api_bail};
use crate::http::body::{
    self, MAX_BODY_BYTES, PathOf, QueryOf, RequestMemory, VALUE_BYTES, read_json, respond,
};
use crate::http::paging::Paging;
use crate::http::problem::ApiResult;
use crate::http::services::{EventWriter, Logins};
use crate::recommend::Name;

/// One transaction holds them all, and other writers wait for it.
const MAX_EVENTS: usize = 10_000;
/// An event of ordinary size: as a row, parsed, and as JSON.
const EVENT_BYTES: u64 = 2 << 10;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Merge {
    from: Name,
}

#[derive(Serialize, ToSchema)]
struct Merged {
    id: String,
    events_merged: u64,
}

#[derive(Serialize, ToSchema)]
struct Erased {
    id: String,
    deleted: bool,
    events_deleted: u64,
}

#[derive(Serialize, ToSchema)]
struct UserEvents {
    id: String,
    events: Vec<Event>,
    next_cursor: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventParams {
    #[param(minimum = 1, default = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    newest_first: Option<bool>,
}

/// Store events
///
/// All are stored or none.
#[utoipa::path(
    post,
    path = "/v1/events",
    tag = "Events",
    request_body = Vec<schemas::NewEvent>,
    responses((status = 200, description = "What became of them", body = Added)),
)]
pub async fn add_events(
    State(writer): State<Arc<EventWriter>>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let bytes = body::read(body, MAX_BODY_BYTES, &mut memory).await?;
    let events = parse_events(&bytes, &mut memory)?;
    let (added, memory) = writer.add(LiveCall { events, is_from_browser: false }, memory).await?;
    respond(&added, memory)
}

/// A user's events, oldest first
#[utoipa::path(
    get,
    path = "/v1/users/{id}",
    tag = "Events",
    params(("id" = String, Path, description = "The user", example = "u-17"), EventParams),
    responses((status = 200, description = "A page", body = UserEvents)),
)]
pub async fn get_user(
    State(store): State<Events>,
    RequestMemory(mut memory): RequestMemory,
    user: PathOf<String>,
    query: QueryOf<EventParams>,
) -> ApiResult {
    let (Name(user), EventParams { limit, cursor, newest_first }) =
        (json!(user?.0).try_into()?, query?.0);
    let paging = Paging { limit, cursor };
    let limit = paging.limit(2 * PAGE_EVENTS)?;
    memory.grow(u64::from(limit) * EVENT_BYTES)?;
    let from = paging.cursor.as_deref().map(parse_cursor).transpose()?;
    let mut page = if newest_first == Some(true) {
        store.latest_of_user(&user, from.unwrap_or(EventPosition::END), limit + 1).await?
    } else {
        store.of_user_after(&user, from.unwrap_or(EventPosition::START), limit + 1).await?
    };
    let has_more = page.len() > limit as usize;
    page.truncate(limit as usize);
    let last = page.last().filter(|_| has_more);
    let cursor = last.map(|last| format!("{}_{}", last.place.moment, last.place.arrival));
    let events = page.into_iter().map(|stored| stored.event).collect();
    respond(&UserEvents { id: user, events, next_cursor: cursor }, memory)
}

/// Erase a user
///
/// The events go at once, and no later import brings them back.
#[utoipa::path(
    delete,
    path = "/v1/users/{id}",
    tag = "Events",
    params(("id" = String, Path, description = "The user", example = "u-17")),
    responses((status = 200, description = "They are gone", body = Erased)),
)]
pub async fn erase_user(
    State(store): State<Events>,
    RequestMemory(mut memory): RequestMemory,
    user: PathOf<String>,
) -> ApiResult {
    let Name(user) = json!(user?.0).try_into()?;
    memory.grow(u64::from(PAGE_EVENTS) * EVENT_BYTES / 4)?;
    let erased = store.erase(&user).await?;
    respond(&Erased { id: user, deleted: true, events_deleted: erased }, memory)
}

/// Give a visitor's events to a user who has logged in
///
/// It keeps their order, and is safe to repeat.
#[utoipa::path(
    post,
    path = "/v1/users/{id}/merge",
    tag = "Events",
    params(("id" = String, Path, description = "The user", example = "u-17")),
    request_body(content = Merge, example = json!({"from": "visitor-8c1f"})),
    responses((status = 200, description = "They have moved", body = Merged)),
)]
pub async fn merge_user(
    State(logins): State<Arc<Logins>>,
    RequestMemory(mut memory): RequestMemory,
    user: PathOf<String>,
    body: Body,
) -> ApiResult {
    let Name(user) = json!(user?.0).try_into()?;
    let Merge { from: Name(from) } = read_json(body, &mut memory).await?;
    let moved = logins.merge(&from, &user, &mut memory).await?;
    respond(&Merged { id: user, events_merged: moved }, memory)
}

fn parse_events(bytes: &[u8], memory: &mut Reservation) -> Result<Vec<Event>, ApiError> {
    if bytes.trim_ascii_start().starts_with(b"{") {
        api_bail!(InvalidRequest, "the body must be an array of events, even for one");
    }
    memory.grow((bytes.len() * 2 + count_values(bytes) * VALUE_BYTES / 2) as u64)?;
    let elements: Vec<&RawValue> = body::parse(bytes)?;
    if elements.len() > MAX_EVENTS {
        api_bail!(TooLarge, "the array has {} events, and may have {MAX_EVENTS}", elements.len());
    }

    let parse = |(at, json): (usize, &RawValue)| {
        let event = parse_object(json.get()).and_then(|object| Event::from_object(&object));
        event.map_err(|api_error| api_error.code.because(format!("[{at}]: {api_error}")))
    };
    elements.into_iter().enumerate().map(parse).collect()
}

fn parse_cursor(cursor: &str) -> Result<EventPosition, ApiError> {
    let position = cursor.split_once('_').and_then(|(moment, arrival)| {
        Some(EventPosition { moment: moment.parse().ok()?, arrival: arrival.parse().ok()? })
    });
    position.ok_or_else(|| {
        ErrorCode::InvalidRequest.because("cursor must be a next_cursor of this route")
    })
}
