//! The query of a route that lists things a page at a time.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::error::{ApiError, api_bail};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging<Cursor = i64> {
    pub limit: Option<u32>,
    pub cursor: Option<Cursor>,
}

impl<Cursor> Paging<Cursor> {
    pub fn limit(&self, max: u32) -> Result<u32, ApiError> {
        match self.limit.unwrap_or(100) {
            limit if (1..=max).contains(&limit) => Ok(limit),
            limit => api_bail!(InvalidRequest, "limit must be from 1 to {max}, not {limit}"),
        }
    }
}

/// [`Paging`] as callers see it, to whom a cursor is only text.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its schema is used")]
pub struct PagingParams {
    #[param(minimum = 1, default = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}
