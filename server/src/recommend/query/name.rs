//! An id or another name, as a request spells it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, Schema, SchemaType, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::catalog::item::name_from;
use crate::error::ApiError;

/// A string, or an integer that stands for its decimal string.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Name(pub String);

impl TryFrom<Value> for Name {
    type Error = ApiError;

    fn try_from(value: Value) -> Result<Self, ApiError> {
        name_from(&value, "an id").map(Self)
    }
}

impl ToSchema for Name {}

impl PartialSchema for Name {
    fn schema() -> RefOr<Schema> {
        let name = either(Type::String, Type::Integer).min_length(Some(1));
        name.description(Some("An integer stands for its decimal string.")).into()
    }
}

pub fn either(one: Type, other: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(SchemaType::from_iter([one, other]))
}
