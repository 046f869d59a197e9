//! `/v1/public/recommend`.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{check_length, read_json};
use crate::error::{ErrorCode, quoted};
use crate::http::body::{RequestMemory, respond};
use crate::http::problem::{ApiResult, Problem};
use crate::http::services::{Caller, Gate, Recommendations};
use crate::placement::Placer;
use crate::recommend::{Name, Request, Response};

const MAX_HISTORY: usize = 100;
const MAX_EXCLUDED: usize = 500;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PublicRequest {
    /// A saved placement that is public.
    placement: Name,
    /// Without one, the request starts a new visitor.
    token: Option<String>,
    /// Up to 100, oldest first. They come after the visitor's stored events.
    history: Option<Vec<Name>>,
    /// Up to 500 items never to return.
    exclude: Option<Vec<Name>>,
}

#[derive(Serialize, ToSchema)]
struct PublicResponse {
    #[serde(flatten)]
    page: Response,
    /// The one to send from now on.
    token: String,
}

/// A public placement's page, for a browser
#[utoipa::path(
    post,
    path = "/v1/public/recommend",
    tag = "Browser",
    request_body(content = PublicRequest, example = json!({"placement": "home", "history": ["mug-1"]})),
    responses((status = 200, description = "The page", body = PublicResponse)),
)]
pub async fn public_recommend(
    State(gate): State<Arc<Gate>>,
    State(placer): State<Arc<Placer>>,
    State(service): State<Arc<Recommendations>>,
    Extension(caller): Extension<Caller>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let PublicRequest { placement, token, history, exclude } = read_json(body, &mut memory).await?;
    check_length("history", history.as_ref().map_or(0, Vec::len), MAX_HISTORY)?;
    check_length("exclude", exclude.as_ref().map_or(0, Vec::len), MAX_EXCLUDED)?;
    let identity = gate.identify(caller, token.as_deref(), 1).await?;
    let missing = format!("there is no public placement {}", quoted(&placement.0));
    // An empty one would override the placement's.
    let history = history.filter(|ids| !ids.is_empty());
    let request = Request {
        placement: Some(placement),
        user: Some(Name(identity.id().to_owned())),
        history: history.map(|ids| ids.into_iter().map(|Name(id)| id.into()).collect()),
        exclude,
        explain: Some(false),
        ..Request::default()
    };
    let (mut request, assignment) =
        placer.place_public(request).await?.ok_or_else(|| ErrorCode::NotFound.because(missing))?;
    if token.is_none() {
        // A new visitor has no events to read.
        (request.user, request.event_types) = (None, None);
    }
    let (mut page, memory) = service.answer(request, memory).await.map_err(Problem::into_fault)?;
    if !caller.is_crawler {
        service.count_as_served(&assignment, &mut page);
    }
    conceal(&mut page);
    respond(&PublicResponse { page, token: gate.secrets.sign(&identity) }, memory)
}

/// A score would tell what is boosted and how much sells, and `unknown_items` what the placement names.
fn conceal(page: &mut Response) {
    for (item, position) in page.items.iter_mut().zip(1u16..) {
        item.score = f32::from(position).recip();
    }
    page.unknown_items.clear();
    page.unused_context.clear();
}
