//! The routes that recommend.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::schemas;
use crate::budget::REQUEST_BYTES;
use crate::error::api_bail;
use crate::http::body::{QueryOf, RequestMemory, parse_json, read_json, respond, respond_with};
use crate::http::problem::ApiResult;
use crate::http::services::Recommendations;
use crate::metrics::Metrics;
use crate::recommend::{Found, MAX_IDS, Name, Request, Response};

const MAX_BATCH: usize = 1000;
const MAX_FOUND: usize = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// An id, a title, or words that an item must all have. Case and accents do not matter, and the start of a word is enough.
    #[param(example = "blue mug")]
    q: Option<String>,
    #[param(minimum = 1, maximum = 100, default = 20)]
    limit: Option<usize>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Batch {
    /// Up to 1,000, each a `RecommendRequest`.
    #[schema(value_type = Vec<Value>)]
    requests: Vec<Box<RawValue>>,
    /// Show no item twice. Earlier requests choose first.
    distinct: Option<bool>,
}

/// A page of recommendations
#[utoipa::path(
    post,
    path = "/v1/recommend",
    tag = "Recommend",
    request_body(content = Request, examples(
        ("For you" = (value = json!({"history": ["mug-1"], "limit": 5, "fields": ["title"]}))),
        ("Together" = (value = json!({"history": ["mug-1"], "strategy": "together", "fallback": false}))),
        ("Buy again" = (value = json!({"user": "u-17", "only_seen": true}))),
        ("Trending" = (value = json!({"strategy": "popular", "filter": {"price": {"$lte": 20}}}))),
    )),
    responses((status = 200, description = "The page", body = Response)),
)]
pub async fn recommend(
    State(service): State<Arc<Recommendations>>,
    RequestMemory(mut memory): RequestMemory,
    headers: HeaderMap,
    body: Body,
) -> ApiResult {
    let request = read_json(body, &mut memory).await?;
    let (mut response, assignment, memory) = service.recommend(request, &headers, memory).await?;
    service.count_as_served(&assignment, &mut response);
    respond(&response, memory)
}

/// Several pages at once
///
/// The requests run one after another, and each fails by itself.
#[utoipa::path(
    post,
    path = "/v1/recommend/batch",
    tag = "Recommend",
    request_body(content = Batch, example = json!({"requests": [{"history": ["mug-1"]}, {"user": "u-17"}]})),
    responses((status = 200, description = "The pages", body = schemas::BatchResponse)),
)]
pub async fn recommend_batch(
    State(service): State<Arc<Recommendations>>,
    State(metrics): State<Arc<Metrics>>,
    RequestMemory(mut memory): RequestMemory,
    headers: HeaderMap,
    body: Body,
) -> ApiResult {
    let Batch { requests, distinct } = read_json(body, &mut memory).await?;
    if requests.len() > MAX_BATCH {
        api_bail!(TooLarge, "requests has {} entries, and may have {MAX_BATCH}", requests.len());
    }
    metrics.batch_size.observe(requests.len() as f64);
    let (mut json, mut shown) = (br#"{"responses":["#.to_vec(), Vec::<Name>::new());
    for (at, request) in requests.iter().enumerate() {
        let answer = async {
            let mut request: Request = parse_json(request.get().as_bytes())?;
            if !shown.is_empty() {
                let exclude = request.exclude.get_or_insert_default();
                if exclude.len() + shown.len() > MAX_IDS {
                    api_bail!(
                        TooLarge,
                        "with distinct, exclude and the items of the earlier pages may be {MAX_IDS} in all"
                    );
                }
                exclude.extend(shown.iter().cloned());
            }
            service.recommend(request, &headers, memory.beside(REQUEST_BYTES)?).await
        };
        let text = match answer.await {
            Ok((mut response, assignment, _memory)) => {
                service.count_as_served(&assignment, &mut response);
                for item in response.items.iter().filter(|_| distinct == Some(true)) {
                    memory.grow(2 * (size_of::<Name>() * 2 + item.id.len()) as u64)?;
                    shown.push(Name(item.id.clone()));
                }
                serde_json::to_vec(&response).map_err(anyhow::Error::from)?
            }
            Err(problem) => json!({"error": problem.details()}).to_string().into_bytes(),
        };
        memory.grow(text.len() as u64 * 2)?;
        json.extend((at > 0).then_some(b','));
        json.extend(text);
    }
    json.extend(b"]}");
    Ok(respond_with(json, memory))
}

/// Find items by their words
///
/// An exact id or title comes first. The query is plain text, with no syntax. To search by meaning too, recommend with `text`.
#[utoipa::path(
    get,
    path = "/v1/search",
    tag = "Items",
    params(Search),
    responses((status = 200, description = "The items", body = Found)),
)]
pub async fn search(
    State(service): State<Arc<Recommendations>>,
    RequestMemory(memory): RequestMemory,
    query: QueryOf<Search>,
) -> ApiResult {
    let Search { q, limit } = query?.0;
    let limit = limit.unwrap_or(20);
    if !(1..=MAX_FOUND).contains(&limit) {
        api_bail!(InvalidRequest, "limit must be from 1 to {MAX_FOUND}, not {limit}");
    }
    let (found, memory) = service.look_up(q.unwrap_or_default(), limit, memory).await?;
    respond(&found, memory)
}
