//! What a caller gets.

use serde::Serialize;
use utoipa::ToSchema;

use super::explain::Explanation;
use crate::catalog::Attributes;

#[derive(Serialize, ToSchema)]
#[schema(as = RecommendResponse)]
pub struct Response {
    pub items: Vec<Recommended>,
    pub generation: i64,
    pub unknown_items: Vec<String>,
    /// The fields of `context` that the model does not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub unused_context: Vec<String>,
    /// An event on one of these items that carries it counts as a click on this response.
    pub recommendation_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<String>,
    /// The arm of the placement's experiment that answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arm: Option<String>,
    /// Whether the fallback gave some of the items.
    #[serde(skip)]
    pub uses_fallback: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Recommended {
    pub id: String,
    pub score: f32,
    pub source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub fields: Option<Attributes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explain: Option<Explanation>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Personal,
    Popular,
    Pinned,
    Explore,
}
