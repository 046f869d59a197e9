//! `/v1/public/login`.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{read_json, require_public_placement};
use crate::error::api_bail;
use crate::http::body::{RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::http::services::{Caller, Gate, Logins};
use crate::placement::Placer;
use crate::public::Identity;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Login {
    /// The user's, from `POST /v1/users/{id}/token`.
    token: String,
    /// The token that the browser had until now.
    visitor: String,
}

#[derive(Serialize, ToSchema)]
struct LoggedIn {
    events_merged: u64,
}

/// Give a browser's visitor to the user who has logged in
///
/// It is safe to repeat. The visitor's token gives no access to the user.
#[utoipa::path(
    post,
    path = "/v1/public/login",
    tag = "Browser",
    request_body = Login,
    responses((status = 200, description = "The events have moved", body = LoggedIn)),
)]
pub async fn public_login(
    State(gate): State<Arc<Gate>>,
    State(placer): State<Arc<Placer>>,
    State(logins): State<Arc<Logins>>,
    Extension(caller): Extension<Caller>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let Login { token, visitor } = read_json(body, &mut memory).await?;
    require_public_placement(&placer)?;
    let user = gate.identify(caller, Some(&token), 1).await?;
    let visitor = gate.identify(caller, Some(&visitor), 1).await?;
    let (Identity::User { id: user, .. }, Identity::Visitor(visitor)) = (user, visitor) else {
        api_bail!(InvalidRequest, "token must be a user's token, and visitor a visitor's");
    };
    let events_merged = logins.merge(&visitor, &user, &mut memory).await?;
    respond(&LoggedIn { events_merged }, memory)
}
