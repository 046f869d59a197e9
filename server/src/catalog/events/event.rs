//! An event: something that a user did with an item.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use xxhash_rust::xxh3::Xxh3Default;

use crate::catalog::Attributes;
use crate::catalog::item::{RESERVED_PREFIX, name_from};
use crate::catalog::time::instant;
use crate::error::{ApiError, api_bail, quoted};

pub const MAX_WEIGHT: f64 = 1e6;
const MAX_VALUE: f64 = 1e12;
/// Room for the id of a response with the most items.
pub const MAX_RESPONSE_ID_BYTES: usize = 4096;
pub const EVENT_FIELDS: [&str; 9] =
    ["user", "item", "time", "type", "weight", "basket", "id", "recommendation_id", "value"];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    // For a guest's order, a key that is made from its basket.
    #[serde(default, skip_serializing_if = "is_guest_key")]
    #[schema(required = true)]
    pub user: String,
    /// An id or an alias, which the catalogue need not have yet.
    pub item: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basket: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommendation_id: Option<String>,
    /// The money that it brought.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
}

impl Event {
    pub fn from_object(object: &Attributes) -> Result<Self, ApiError> {
        if let Some(unknown) = object.keys().find(|key| !EVENT_FIELDS.contains(&key.as_str())) {
            let (unknown, known) = (quoted(unknown), EVENT_FIELDS.join(", "));
            api_bail!(InvalidRequest, "unknown field {unknown}, expected {known}");
        }
        Self::from_values(EVENT_FIELDS.map(|field| object.get(field)))
    }

    /// The values are in the order of [`EVENT_FIELDS`].
    pub fn from_values(values: [Option<&Value>; EVENT_FIELDS.len()]) -> Result<Self, ApiError> {
        let [user, item, time, kind, weight, basket, id, recommendation_id, value] =
            values.map(|value| value.filter(|value| !value.is_null()));
        let name = |value: Option<&Value>, what| value.map(|v| name_from(v, what)).transpose();
        let basket = name(basket, "basket")?;
        let Some(user) = name(user, "user")?.or_else(|| basket.as_deref().map(guest_key)) else {
            api_bail!(
                InvalidRequest,
                "user is missing, which only an event with a basket may lack"
            );
        };
        Ok(Self {
            user,
            item: name_from(item.unwrap_or(&Value::Null), "item")?,
            time: time.map(instant).transpose()?,
            kind: name(kind, "type")?,
            weight: weight.map(weight_from).transpose()?,
            basket,
            id: name(id, "id")?,
            recommendation_id: recommendation_id.map(response_id_from).transpose()?,
            value: value.map(value_from).transpose()?,
        })
    }

    /// A hash of all but the user and the value. It is stored, so it must never change.
    pub fn digest(&self) -> i64 {
        self.digest_with(self.weight)
    }

    /// The digest that the event would have with another weight.
    pub fn digest_with(&self, weight: Option<f64>) -> i64 {
        let mut hasher = Xxh3Default::new();
        let id = self.id.as_ref().filter(|id| !is_retry_key(id));
        let names = [self.kind.as_ref(), self.basket.as_ref(), id, self.recommendation_id.as_ref()];
        for name in [&*self.item].into_iter().chain(names.map(|n| n.map_or("", String::as_str))) {
            hasher.update(name.as_bytes());
            hasher.update(&[0]);
        }
        hasher.update(&self.time.map_or(i64::MIN, |time| time.as_millisecond()).to_le_bytes());
        hasher.update(&(weight.unwrap_or(1.0) + 0.0).to_le_bytes());
        hasher.digest().cast_signed()
    }
}

/// An id that a client made up so that it can retry. The same event in a file does not have it.
fn is_retry_key(id: &str) -> bool {
    let is_random = |digits: &str| digits.len() == 32 && u128::from_str_radix(digits, 16).is_ok();
    id.strip_prefix("nextup-").is_some_and(is_random)
}

/// What stands in place of the user in a guest's order. Events are stored, matched and learnt from
/// by user, so each such basket has a key of its own, which no request can name and no answer shows.
pub fn guest_key(basket: &str) -> String {
    format!("{RESERVED_PREFIX}{basket}")
}

pub fn is_guest_key(user: &str) -> bool {
    user.starts_with(RESERVED_PREFIX)
}

/// Negative for a dislike, and 0 for an impression, which is neither history nor seen.
pub fn weight_from(value: &Value) -> Result<f64, ApiError> {
    number_from(value, "weight", MAX_WEIGHT)
}

/// Negative for a refund.
pub fn value_from(value: &Value) -> Result<f64, ApiError> {
    number_from(value, "value", MAX_VALUE)
}

fn response_id_from(value: &Value) -> Result<String, ApiError> {
    match value.as_str() {
        Some(id) if (1..=MAX_RESPONSE_ID_BYTES).contains(&id.len()) && !id.contains('\0') => {
            Ok(id.to_owned())
        }
        Some(_) => api_bail!(
            InvalidRequest,
            "recommendation_id must have 1 to {MAX_RESPONSE_ID_BYTES} bytes and no NUL"
        ),
        None => name_from(value, "recommendation_id"),
    }
}

fn number_from(value: &Value, field: &str, most: f64) -> Result<f64, ApiError> {
    match value.as_f64() {
        Some(number) if number.abs() <= most => Ok(number),
        _ => {
            let found = quoted(&value.as_str().map_or_else(|| value.to_string(), String::from));
            api_bail!(
                InvalidRequest,
                "{field} must be a number from -{most} to {most}, not {found}"
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_that_a_client_made_up_is_no_part_of_an_events_content() {
        let digest = |id: Option<&str>| {
            let fields = json!({"user": "ann", "item": "mug", "time": 1_700_000_000, "id": id});
            Event::from_object(fields.as_object().unwrap()).unwrap().digest()
        };
        assert_eq!(digest(Some("nextup-0123456789abcdef0123456789abcdef")), digest(None));
        assert_ne!(digest(Some("nextup-1")), digest(None));
    }
}
