//! `/v1/facets`.

use std::sync::Arc;

use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::error::{ErrorCode, api_bail};
use crate::http::body::{QueryOf, RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::http::services::Readiness;
use crate::recommend::{Facets, Recommender};

const MAX_VALUES: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FacetParams {
    /// The attribute whose values are counted.
    #[param(example = "price")]
    attribute: Option<String>,
    /// As in a recommendation, as JSON.
    filter: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// Count the items that pass a filter, and their values of an attribute
#[utoipa::path(get, path = "/v1/facets", tag = "Items", params(FacetParams), responses((status = 200, description = "The counts", body = Facets)))]
pub async fn facets(
    State(recommender): State<Arc<Recommender>>,
    State(readiness): State<Arc<Readiness>>,
    RequestMemory(memory): RequestMemory,
    query: QueryOf<FacetParams>,
) -> ApiResult {
    let FacetParams { attribute, filter, limit } = query?.0;
    let limit = limit.unwrap_or(100);
    if !(1..=MAX_VALUES).contains(&limit) {
        api_bail!(InvalidRequest, "limit must be from 1 to {MAX_VALUES}, not {limit}");
    }
    let filter = filter.as_deref().map(serde_json::from_str).transpose().map_err(|error| {
        ErrorCode::InvalidRequest.because(format!("filter is not JSON: {error}"))
    })?;
    readiness.require().await?;
    let (facets, memory) = recommender.facets(filter, attribute, limit, memory).await?;
    respond(&facets, memory)
}
