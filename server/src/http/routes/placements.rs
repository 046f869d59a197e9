//! The routes that save placements.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::budget::Reservation;
use crate::error::{ApiError, ErrorCode, api_bail};
use crate::http::body::{Deleted, PathOf, QueryOf, RequestMemory, read_json, respond};
use crate::http::paging::{Paging, PagingParams};
use crate::http::problem::ApiResult;
use crate::http::services::Recommendations;
use crate::keyed::Keyed;
use crate::placement::{
    Definition, Edit, Editor, Expected, MAX_DEFINITION_BYTES, MOST_SNAPSHOT_BYTES, Placer,
    SavedPlacement, Version,
};
use crate::recommend::{Name, Request, Response, time_from};

/// The longest definition, as text and parsed.
pub const DEFINITION_BYTES: u64 = 16 * MAX_DEFINITION_BYTES as u64;
/// Of versions or experiments, on one page.
pub const MOST_LISTED: u32 = 5;

#[derive(Serialize, ToSchema)]
struct VersionList {
    versions: Vec<Version>,
    next_cursor: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Restore {
    version: i64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Preview {
    /// By default what is live, with the user's arm.
    #[schema(value_type = Option<Definition>)]
    definition: Option<Keyed<Definition>>,
    /// What the caller would send.
    #[schema(value_type = Option<Request>)]
    request: Option<Keyed<Request>>,
    /// The day or time for the rules and filters. By default now.
    at: Option<String>,
}

/// A saved placement
#[utoipa::path(
    get,
    path = "/v1/admin/placements/{name}",
    tag = "Placements",
    params(("name" = String, Path, example = "home")),
    responses((status = 200, description = "It, with its version as the `ETag`", body = SavedPlacement)),
)]
pub async fn get_placement(
    State(editor): State<Editor>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
) -> ApiResult {
    memory.grow(DEFINITION_BYTES)?;
    respond_with_version(&editor.get(&name?).await?, memory)
}

/// Save a placement
///
/// With `version` in the body, or as `If-Match`, it is refused if someone else has saved meanwhile.
#[utoipa::path(
    put,
    path = "/v1/admin/placements/{name}",
    tag = "Placements",
    params(("name" = String, Path, example = "home")),
    request_body(content = Edit, example = json!({
        "request": {"limit": 6},
        "rules": [{"action": "pin", "items": ["mug-1"], "position": 1, "until": "2026-12-25"}],
    })),
    responses((status = 200, description = "It applies", body = SavedPlacement)),
)]
pub async fn put_placement(
    State(editor): State<Editor>,
    State(placer): State<Arc<Placer>>,
    RequestMemory(mut memory): RequestMemory,
    headers: HeaderMap,
    name: PathOf<String>,
    body: Body,
) -> ApiResult {
    let (name, edit): (String, Edit) = (name?.0, read_json(body, &mut memory).await?);
    // A copy of another placement has that one's version.
    let version = edit.version.filter(|_| edit.name.as_ref().is_none_or(|own| *own == name));
    let expected =
        expected(&headers)?.or(version.map(|version| Expected(version, ErrorCode::Conflict)));
    memory.grow(MOST_SNAPSHOT_BYTES)?;
    let saved = editor.put(&name, edit.into(), expected).await?;
    placer.follow().await?;
    respond_with_version(&saved, memory)
}

/// Delete a placement
///
/// Its versions stay, and its name is still counted.
#[utoipa::path(
    delete,
    path = "/v1/admin/placements/{name}",
    tag = "Placements",
    params(("name" = String, Path, example = "home")),
    responses((status = 200, description = "It is gone", body = Deleted<String>)),
)]
pub async fn delete_placement(
    State(editor): State<Editor>,
    State(placer): State<Arc<Placer>>,
    RequestMemory(mut memory): RequestMemory,
    headers: HeaderMap,
    name: PathOf<String>,
) -> ApiResult {
    let name = name?.0;
    memory.grow(MOST_SNAPSHOT_BYTES)?;
    editor.delete(&name, expected(&headers)?).await?;
    placer.follow().await?;
    respond(&Deleted { id: name, deleted: true }, memory)
}

/// A placement's changes, newest first
#[utoipa::path(
    get,
    path = "/v1/admin/placements/{name}/versions",
    tag = "Placements",
    params(("name" = String, Path, example = "home"), PagingParams),
    responses((status = 200, description = "A page of up to 5", body = VersionList)),
)]
pub async fn placement_versions(
    State(editor): State<Editor>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
    paging: QueryOf<Paging>,
) -> ApiResult {
    let paging = paging?.0;
    let limit = paging.limit(1000)?.min(MOST_LISTED);
    memory.grow(u64::from(limit) * DEFINITION_BYTES)?;
    let versions = editor.versions(&name?, paging.cursor.unwrap_or(i64::MAX), limit).await?;
    let next_cursor =
        versions.last().filter(|last| last.version > 1).map(|last| last.version.to_string());
    respond(&VersionList { versions, next_cursor }, memory)
}

/// Undo changes: save an earlier version again
#[utoipa::path(
    post,
    path = "/v1/admin/placements/{name}/restore",
    tag = "Placements",
    params(("name" = String, Path, example = "home")),
    request_body(content = Restore, example = json!({"version": 1})),
    responses((status = 200, description = "It applies, as a new version", body = SavedPlacement)),
)]
pub async fn restore_placement(
    State(editor): State<Editor>,
    State(placer): State<Arc<Placer>>,
    RequestMemory(mut memory): RequestMemory,
    headers: HeaderMap,
    name: PathOf<String>,
    body: Body,
) -> ApiResult {
    let Restore { version } = read_json(body, &mut memory).await?;
    memory.grow(MOST_SNAPSHOT_BYTES)?;
    let saved = editor.restore(&name?, version, expected(&headers)?).await?;
    placer.follow().await?;
    respond_with_version(&saved, memory)
}

/// The page that a placement would give
///
/// Nothing is saved or counted.
#[utoipa::path(
    post,
    path = "/v1/admin/placements/{name}/preview",
    tag = "Placements",
    params(("name" = String, Path, example = "home")),
    request_body(content = Preview, example = json!({"request": {"user": "u-17"}, "at": "2026-12-24"})),
    responses((status = 200, description = "The page, with an empty `recommendation_id`", body = Response)),
)]
pub async fn preview_placement(
    State(placer): State<Arc<Placer>>,
    State(service): State<Arc<Recommendations>>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
    body: Body,
) -> ApiResult {
    let Preview { definition, request, at } = read_json(body, &mut memory).await?;
    let request = Request {
        placement: Some(Name(name?.0)),
        at: Some(time_from("at", at.as_deref().unwrap_or("now"))?),
        ..request.map(|Keyed(request)| request).unwrap_or_default()
    };
    let (request, assignment) = match definition {
        Some(Keyed(definition)) => {
            (placer.place_as(&definition, request).await?, Default::default())
        }
        None => placer.place(request).await?,
    };
    let (mut response, memory) = service.answer(request, memory).await?;
    assignment.name_arm(&mut response);
    respond(&response, memory)
}

fn respond_with_version(saved: &SavedPlacement, mut memory: Reservation) -> ApiResult {
    memory.shrink_to(DEFINITION_BYTES);
    let mut response = respond(saved, memory)?;
    let tag = HeaderValue::try_from(format!("\"{}\"", saved.version));
    response.headers_mut().extend(tag.map(|tag| (ETAG, tag)));
    Ok(response)
}

fn expected(headers: &HeaderMap) -> Result<Option<Expected>, ApiError> {
    let Some(tag) = headers.get(IF_MATCH) else {
        let is_new = headers.get(IF_NONE_MATCH).is_some_and(|tag| tag == "*");
        return Ok(is_new.then_some(Expected(0, ErrorCode::PreconditionFailed)));
    };
    // A proxy that compresses makes the tag weak.
    match tag
        .to_str()
        .ok()
        .and_then(|tag| tag.trim_start_matches("W/").trim_matches('"').parse().ok())
    {
        Some(version) => Ok(Some(Expected(version, ErrorCode::PreconditionFailed))),
        None => {
            api_bail!(PreconditionFailed, "If-Match must be the placement's ETag, such as \"3\"")
        }
    }
}
