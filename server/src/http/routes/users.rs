//! `/v1/users`.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::catalog::Events;
use crate::http::body::{QueryOf, RequestMemory, respond};
use crate::http::paging::Paging;
use crate::http::problem::ApiResult;

/// Each takes a query.
const MAX_USERS: u32 = 100;
const USER_BYTES: u64 = 2 << 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UserParams {
    /// Only the ids that start with this.
    prefix: Option<String>,
    #[param(minimum = 1, maximum = 100, default = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct UserList {
    users: Vec<String>,
    next_cursor: Option<String>,
}

/// The users who have events, in the order of their ids
#[utoipa::path(get, path = "/v1/users", tag = "Events", params(UserParams), responses((status = 200, description = "A page", body = UserList)))]
pub async fn list_users(
    State(events): State<Events>,
    RequestMemory(mut memory): RequestMemory,
    query: QueryOf<UserParams>,
) -> ApiResult {
    let UserParams { prefix, limit, cursor } = query?.0;
    let limit = Paging::<()> { limit, cursor: None }.limit(MAX_USERS)? as usize;
    memory.grow(limit as u64 * USER_BYTES)?;
    let (prefix, after) = (prefix.unwrap_or_default(), cursor.unwrap_or_default());
    let mut users = events.users_with_prefix(&prefix, &after, limit + 1).await?;
    let has_more = users.len() > limit;
    users.truncate(limit);
    let next_cursor = users.last().filter(|_| has_more).cloned();
    respond(&UserList { users, next_cursor }, memory)
}
