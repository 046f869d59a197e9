//! The routes by which a back end gives out and revokes browsers' tokens.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::error::api_bail;
use crate::http::body::{PathOf, RequestMemory, read_json, respond};
use crate::http::problem::ApiResult;
use crate::http::services::Gate;
use crate::public::Identity;
use crate::recommend::Name;
use crate::store::{now_millis, timestamp};

const DAY: i64 = 86_400;
const LONGEST_LIFE: i64 = 30 * DAY;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    /// In seconds.
    #[schema(minimum = 1, maximum = 2_592_000, default = 86_400)]
    expires_in: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct UserToken {
    token: String,
    expires_at: Timestamp,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rotation {
    /// Whether all tokens so far stop working now, and not at the next rotation.
    #[schema(default = false)]
    revoke: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct Rotated {
    revoked: bool,
}

/// A token for the browser of a user who has logged in
#[utoipa::path(
    post,
    path = "/v1/users/{id}/token",
    tag = "Browser",
    params(("id" = String, Path, description = "The user", example = "u-17")),
    request_body(content = TokenRequest, example = json!({"expires_in": 3600})),
    responses((status = 200, description = "The token", body = UserToken)),
)]
pub async fn user_token(
    State(gate): State<Arc<Gate>>,
    RequestMemory(mut memory): RequestMemory,
    user: PathOf<String>,
    body: Body,
) -> ApiResult {
    let Name(id) = json!(user?.0).try_into()?;
    let TokenRequest { expires_in } = read_json(body, &mut memory).await?;
    let seconds = expires_in.unwrap_or(DAY);
    if !(1..=LONGEST_LIFE).contains(&seconds) {
        api_bail!(InvalidRequest, "expires_in must be from 1 to {LONGEST_LIFE}, not {seconds}");
    }
    // A token holds whole seconds.
    let expires_at = timestamp((now_millis() / 1000 + 1 + seconds) * 1000);
    let token = gate.secrets.sign(&Identity::User { id, expires_at });
    respond(&UserToken { token, expires_at }, memory)
}

/// Sign tokens with a new secret
///
/// Those of the present secret hold until the next rotation, and are signed again as they are used.
#[utoipa::path(
    post,
    path = "/v1/admin/tokens/rotate",
    tag = "Browser",
    request_body(content = Rotation, example = json!({"revoke": false})),
    responses((status = 200, description = "The new secret is in use", body = Rotated)),
)]
pub async fn rotate_tokens(
    State(gate): State<Arc<Gate>>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let Rotation { revoke } = read_json(body, &mut memory).await?;
    let revoked = revoke.unwrap_or(false);
    gate.secrets.rotate(revoked).await?;
    respond(&Rotated { revoked }, memory)
}
