//! Recommendations for one item, with the request in the query string.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::IntoParams;

use crate::catalog::no_such_item;
use crate::error::{ApiError, ErrorCode};
use crate::http::body::{PathOf, QueryOf, RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::http::services::Recommendations;
use crate::recommend::{Name, Request, Response, Strategy};

/// The fields of a `RecommendRequest`. A list is a JSON array, or its entries separated by commas.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Similar {
    #[param(minimum = 1, maximum = 1000, default = 10)]
    limit: Option<usize>,
    #[param(maximum = 10_000)]
    offset: Option<usize>,
    /// As JSON.
    filter: Option<String>,
    /// Attributes to return, separated by commas or as a JSON array, like each list here.
    fields: Option<String>,
    strategy: Option<Strategy>,
    fallback: Option<bool>,
    /// A kept generation, by id or label.
    generation: Option<String>,
    /// The widget's name. A saved placement gives its defaults and rules.
    placement: Option<String>,
    /// This user's stored events come before the item, and an experiment counts the user.
    user: Option<String>,
    event_types: Option<String>,
    /// The items before this one.
    history: Option<String>,
    text: Option<String>,
    /// As JSON.
    vector: Option<String>,
    negative: Option<String>,
    exclude: Option<String>,
    exclude_seen: Option<bool>,
    only_seen: Option<bool>,
    candidates: Option<String>,
    /// As JSON.
    context: Option<String>,
    /// As JSON.
    boost: Option<String>,
    #[param(minimum = 0, maximum = 1)]
    diversity: Option<f32>,
    group_by: Option<String>,
    #[param(minimum = 1)]
    group_size: Option<usize>,
    explain: Option<bool>,
    exact: Option<bool>,
}

/// Items like one item
#[utoipa::path(
    get,
    path = "/v1/items/{id}/similar",
    tag = "Recommend",
    params(("id" = String, Path, description = "An id or an alias", example = "mug-1"), Similar),
    responses((status = 200, description = "The page", body = Response)),
)]
pub async fn similar(
    State(service): State<Arc<Recommendations>>,
    RequestMemory(memory): RequestMemory,
    headers: HeaderMap,
    id: PathOf<String>,
    query: QueryOf<Similar>,
) -> ApiResult {
    let (id, mut request) = (id?.0, query?.0.into_request()?);
    request.history.get_or_insert_default().push(id.clone().into());
    let (mut response, assignment, memory) = service.recommend(request, &headers, memory).await?;
    if response.unknown_items.contains(&id) {
        return Err(no_such_item(&id).into());
    }
    service.count_as_served(&assignment, &mut response);
    respond(&response, memory)
}

impl Similar {
    fn into_request(self) -> Result<Request, ApiError> {
        let name =
            |name: Option<String>| name.map(|name| Name::try_from(Value::from(name))).transpose();
        Ok(Request {
            limit: self.limit,
            offset: self.offset,
            filter: json("filter", self.filter)?,
            fields: list("fields", self.fields)?,
            strategy: self.strategy,
            fallback: self.fallback,
            generation: self.generation.map(Name),
            placement: name(self.placement)?,
            user: name(self.user)?,
            event_types: list("event_types", self.event_types)?,
            history: list("history", self.history)?,
            text: self.text,
            vector: json("vector", self.vector)?,
            negative: list("negative", self.negative)?,
            exclude: list("exclude", self.exclude)?,
            exclude_seen: self.exclude_seen,
            only_seen: self.only_seen,
            candidates: list("candidates", self.candidates)?,
            context: json("context", self.context)?.unwrap_or_default(),
            boost: json("boost", self.boost)?,
            diversity: self.diversity,
            group_by: self.group_by,
            group_size: self.group_size,
            explain: self.explain,
            exact: self.exact,
            ..Request::default()
        })
    }
}

fn json<T: DeserializeOwned>(field: &str, text: Option<String>) -> Result<Option<T>, ApiError> {
    text.as_deref().map(serde_json::from_str).transpose().map_err(|error| {
        let fault = if error.is_data() { ":" } else { " is not valid JSON:" };
        ErrorCode::InvalidRequest.because(format!("{field}{fault} {error}"))
    })
}

fn list<T: DeserializeOwned>(
    field: &str,
    text: Option<String>,
) -> Result<Option<Vec<T>>, ApiError> {
    let as_json = |text: String| match serde_json::from_str(&text) {
        Ok(Value::Array(_)) => text,
        _ => Value::from_iter(text.split(',').map(str::trim).filter(|name| !name.is_empty()))
            .to_string(),
    };
    json(field, text.map(as_json))
}
