//! What a caller may ask, and the limits on it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalog::Attributes;
use crate::catalog::item::name_from;
use crate::refusal::{Code, Refusal, quoted, refuse};

pub const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: usize = 1000;
const MAX_OFFSET: usize = 10_000;
const MAX_IDS: usize = 10_000;
const MAX_FIELDS: usize = 200;
const MAX_WEIGHT: f64 = 1e6;
/// As seconds this is the year 5138, and as milliseconds 1973.
const SMALLEST_MILLISECONDS: f64 = 1e11;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct Request {
    pub history: Option<Vec<Interaction>>,
    pub text: Option<String>,
    pub vector: Option<Vec<f32>>,
    pub limit: Option<usize>,
    pub offset: Option<usize>,
    pub exclude: Option<Vec<Name>>,
    pub exclude_seen: Option<bool>,
    pub fields: Option<Vec<String>>,
    pub strategy: Option<Strategy>,
    pub fallback: Option<bool>,
    pub exact: Option<bool>,
    pub generation: Option<Name>,
}

/// The model's score is the only signal, so both rank alike.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Auto,
    Model,
}

/// A string, or an integer that stands for its decimal string.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Name(pub String);

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Interaction {
    pub id: String,
    /// Negative for a dislike, and 0 for an impression, which is neither history nor seen.
    pub weight: f64,
    pub time: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Response {
    pub items: Vec<Recommended>,
    pub generation: i64,
    pub unknown_items: Vec<String>,
    pub recommendation_id: String,
}

#[derive(Serialize)]
pub struct Recommended {
    pub id: String,
    pub score: f32,
    pub source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Attributes>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Personal,
    Popular,
}

impl Request {
    pub fn check(&self) -> Result<(), Refusal> {
        if let Some(limit) = self.limit.filter(|limit| !(1..=MAX_LIMIT).contains(limit)) {
            refuse!(InvalidRequest, "limit must be from 1 to {MAX_LIMIT}, not {limit}");
        }
        if let Some(offset) = self.offset.filter(|&offset| offset > MAX_OFFSET) {
            refuse!(InvalidRequest, "offset must be at most {MAX_OFFSET}, not {offset}");
        }
        if self.text.as_ref().is_some_and(|text| text.trim().is_empty()) {
            refuse!(InvalidRequest, "text is empty; give some words, or leave it out");
        }
        for (field, length, most) in [
            ("history", self.history.as_ref().map(Vec::len), MAX_IDS),
            ("exclude", self.exclude.as_ref().map(Vec::len), MAX_IDS),
            ("fields", self.fields.as_ref().map(Vec::len), MAX_FIELDS),
        ] {
            if let Some(length) = length.filter(|&length| length > most) {
                refuse!(TooLarge, "{field} has {length} entries, and may have {most}");
            }
        }
        Ok(())
    }
}

impl TryFrom<Value> for Name {
    type Error = Refusal;

    fn try_from(value: Value) -> Result<Self, Refusal> {
        name_from(&value, "an id").map(Self)
    }
}

impl From<String> for Interaction {
    fn from(id: String) -> Self {
        Self { id, weight: 1.0, time: None }
    }
}

impl TryFrom<Value> for Interaction {
    type Error = Refusal;

    fn try_from(value: Value) -> Result<Self, Refusal> {
        let Some(object) = value.as_object() else { return Ok(name_from(&value, "an id")?.into()) };
        if let Some(unknown) =
            object.keys().find(|key| !["id", "weight", "time"].contains(&key.as_str()))
        {
            refuse!(
                InvalidRequest,
                "unknown field {}, expected id, weight or time",
                quoted(unknown)
            );
        }
        let weight = if value["weight"].is_null() { Some(1.0) } else { value["weight"].as_f64() };
        let Some(weight) = weight.filter(|weight| weight.abs() <= MAX_WEIGHT) else {
            refuse!(InvalidRequest, "weight must be a number from -{MAX_WEIGHT} to {MAX_WEIGHT}");
        };
        let time = (!value["time"].is_null()).then(|| instant(&value["time"])).transpose()?;
        Ok(Self { id: name_from(&value["id"], "id")?, weight, time })
    }
}

fn instant(value: &Value) -> Result<Timestamp, Refusal> {
    let from_number = |number: f64| {
        let millis = if number.abs() < SMALLEST_MILLISECONDS { number * 1000.0 } else { number };
        Timestamp::from_millisecond(millis as i64).ok()
    };
    let parsed = value.as_f64().and_then(from_number).or_else(|| value.as_str()?.parse().ok());
    parsed.ok_or_else(|| {
        Code::InvalidRequest.because("time must be RFC 3339, or Unix seconds or milliseconds")
    })
}
