//! For the OpenAPI document only: the bodies that handlers parse or write as text.
#![expect(dead_code, reason = "only their schemas are used")]

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::http::problem::Details;
use crate::recommend::{Name, Response};

/// An id and any attributes. Those in `aliases` work wherever the id does.
#[derive(Serialize, ToSchema)]
#[schema(examples(json!({"id": "mug-1", "title": "Blue enamel mug", "price": 12.5, "tags": ["kitchen"]})))]
pub struct Item {
    #[schema(value_type = Name)]
    id: String,
    #[serde(flatten)]
    attributes: BTreeMap<String, Attribute>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Attribute {
    One(Scalar),
    List(Vec<Scalar>),
    Absent,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Scalar {
    Text(String),
    Number(f64),
    Flag(bool),
}

#[derive(ToSchema)]
pub struct ItemList {
    items: Vec<Item>,
    next_cursor: Option<String>,
}

#[derive(ToSchema)]
#[schema(examples(json!({"user": "u-17", "item": "mug-1", "type": "purchase", "basket": "order-1042"})))]
pub struct NewEvent {
    /// It may be left out if there is a `basket`, as for a guest's order.
    user: Option<Name>,
    /// An id or an alias, which the catalogue need not have yet.
    item: Name,
    /// By default now.
    time: Option<Time>,
    r#type: Option<Name>,
    /// Negative for a dislike, and 0 for an impression.
    #[schema(minimum = -1_000_000, maximum = 1_000_000)]
    weight: Option<f64>,
    /// What the lines of one order share.
    basket: Option<Name>,
    /// An event whose id is stored already is left out.
    id: Option<Name>,
    /// That of the response in which the user clicked the item.
    recommendation_id: Option<Name>,
    /// The money that it brought. Negative for a refund.
    #[schema(minimum = -1e12, maximum = 1e12)]
    value: Option<f64>,
}

#[derive(ToSchema)]
pub struct PublicEvent {
    /// An id or an alias.
    item: Name,
    /// One of `--public-event-types`, by default `view`.
    r#type: Option<Name>,
    /// What the lines of one order share.
    basket: Option<Name>,
    /// An event whose id this user has sent already is left out.
    id: Option<Name>,
    /// That of the response in which the user clicked the item.
    recommendation_id: Option<Name>,
    /// The money that it brought. Only a placement with `trust_browser_values` counts it.
    #[schema(minimum = 0, maximum = 1e12)]
    value: Option<f64>,
}

/// RFC 3339, or Unix seconds or milliseconds.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Time {
    Text(String),
    Unix(f64),
}

#[derive(ToSchema)]
pub struct BatchResponse {
    /// In the order of the requests.
    responses: Vec<BatchEntry>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum BatchEntry {
    Answered(Response),
    Failed { error: Details },
}
