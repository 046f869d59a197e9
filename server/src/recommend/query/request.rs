//! What a caller may ask, and the limits on it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{
    AdditionalProperties, ObjectBuilder, OneOfBuilder, Schema, SchemaType, Type,
};
use utoipa::{PartialSchema, ToSchema};

use super::merchandising::{MAX_FACTOR, Merchandising};
use super::name::{Name, either};
use crate::catalog::item::name_from;
use crate::catalog::time::instant;
use crate::catalog::{Attributes, Trials, weight_from};
use crate::error::{ApiError, api_bail, quoted};
use crate::generation::Blend;
use crate::keyed::Keyed;

const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: usize = 1000;
const MAX_OFFSET: usize = 10_000;
pub const MAX_IDS: usize = 10_000;
const MAX_FIELDS: usize = 200;
const MAX_BOOSTS: usize = 20;

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = RecommendRequest)]
pub struct Request {
    /// Up to 10,000, oldest first. Unknown ids are skipped, and listed in `unknown_items`.
    pub history: Option<Vec<HistoryItem>>,
    /// This user's stored events come before `history`.
    pub user: Option<Name>,
    /// Only the user's events of these types count.
    pub event_types: Option<Vec<String>>,
    /// A free-text query.
    pub text: Option<String>,
    /// A query vector that was computed elsewhere.
    pub vector: Option<Vec<f32>>,
    /// Items to steer away from.
    pub negative: Option<Vec<Name>>,
    #[schema(minimum = 1, maximum = 1000, default = 10)]
    pub limit: Option<usize>,
    #[schema(maximum = 10_000, default = 0)]
    pub offset: Option<usize>,
    /// Attributes with a value, or with `$ne $in $nin $lt $lte $gt $gte $exists`, joined by `$and $or $not`.
    #[schema(value_type = Option<Object>)]
    pub filter: Option<Value>,
    /// Items never to return.
    pub exclude: Option<Vec<Name>>,
    /// Whether the whole history is among those. True unless `only_seen` is.
    pub exclude_seen: Option<bool>,
    /// Buy again: only items of the history, by how often, how lately and how regularly they came.
    pub only_seen: Option<bool>,
    /// Rank only these.
    pub candidates: Option<Vec<Name>>,
    /// Fields of the request and the user, for a model that reads them.
    #[serde(default, deserialize_with = "object_or_null")]
    #[schema(value_type = Option<Object>)]
    pub context: Attributes,
    /// Up to 20. A factor over 1 lifts the items that pass its filter.
    #[schema(value_type = Option<Vec<Boost>>)]
    pub boost: Option<Vec<Keyed<Boost>>>,
    /// How much variety counts against relevance.
    #[schema(minimum = 0, maximum = 1)]
    pub diversity: Option<f32>,
    /// An attribute, of whose values each may come `group_size` times.
    pub group_by: Option<String>,
    #[schema(minimum = 1)]
    pub group_size: Option<usize>,
    /// Attributes to return.
    pub fields: Option<Vec<String>>,
    /// Return each signal's share, and the history items behind it.
    pub explain: Option<bool>,
    pub strategy: Option<Strategy>,
    /// Fill the page with popular items when there is too little to go on.
    #[schema(default = true)]
    pub fallback: Option<bool>,
    /// Score every item.
    pub exact: Option<bool>,
    /// A kept generation, by id or label.
    pub generation: Option<Name>,
    /// The widget's name. A saved placement gives its defaults and rules. Any name is counted.
    pub placement: Option<Name>,
    #[serde(skip)]
    pub merchandising: Option<Arc<Merchandising>>,
    /// How the explored items have fared.
    #[serde(skip)]
    pub trials: Option<Arc<Trials>>,
    /// The time that a preview takes for now.
    #[serde(skip)]
    pub at: Option<Timestamp>,
}

/// The tuned blend, the model's score alone, that of `nextup train` alone, what follows what, what shares a basket, trending, or pictures alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    #[default]
    Auto,
    Model,
    Sequence,
    Behavior,
    Together,
    Popular,
    Visual,
}

impl Strategy {
    pub fn asks_model(self) -> bool {
        matches!(self, Self::Auto | Self::Model)
    }

    pub fn asks_sequence(self, blend: &Blend) -> bool {
        self == Self::Sequence || self == Self::Auto && blend.reads_sequence()
    }
}

fn object_or_null<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Attributes, D::Error> {
    Option::deserialize(value).map(Option::unwrap_or_default)
}

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Boost {
    #[schema(value_type = Object)]
    pub filter: Value,
    pub factor: f32,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct HistoryItem {
    pub id: String,
    /// Negative for a dislike, and 0 for an impression, which is neither history nor seen.
    pub weight: f64,
    pub time: Option<Timestamp>,
}

impl Request {
    pub fn check(&self) -> Result<(), ApiError> {
        if let Some(limit) = self.limit.filter(|limit| !(1..=MAX_LIMIT).contains(limit)) {
            api_bail!(InvalidRequest, "limit must be from 1 to {MAX_LIMIT}, not {limit}");
        }
        if let Some(offset) = self.offset.filter(|&offset| offset > MAX_OFFSET) {
            api_bail!(InvalidRequest, "offset must be at most {MAX_OFFSET}, not {offset}");
        }
        if self.text.as_ref().is_some_and(|text| text.trim().is_empty()) {
            api_bail!(InvalidRequest, "text is empty; give some words, or leave it out");
        }
        for (field, length, most) in [
            ("history", self.history.as_ref().map(Vec::len), MAX_IDS),
            ("exclude", self.exclude.as_ref().map(Vec::len), MAX_IDS),
            ("negative", self.negative.as_ref().map(Vec::len), MAX_IDS),
            ("candidates", self.candidates.as_ref().map(Vec::len), MAX_IDS),
            ("event_types", self.event_types.as_ref().map(Vec::len), MAX_FIELDS),
            ("boost", self.boost.as_ref().map(Vec::len), MAX_BOOSTS),
            ("context", Some(self.context.len()), MAX_FIELDS),
            ("fields", self.fields.as_ref().map(Vec::len), MAX_FIELDS),
        ] {
            if let Some(length) = length.filter(|&length| length > most) {
                api_bail!(TooLarge, "{field} has {length} entries, and may have {most}");
            }
        }
        self.check_rules()
    }

    /// Takes from `defaults` each field that it lacks, unless that would contradict one of its own.
    pub fn or(mut self, defaults: &Self) -> Self {
        let (has_direction, has_other_strategy) = (
            self.text.is_some() || self.vector.is_some(),
            !self.strategy.unwrap_or_default().asks_model(),
        );
        let (keeps_seen, drops_seen) =
            (self.only_seen == Some(true), self.exclude_seen == Some(true));
        macro_rules! fill {
            ($($field:ident $(if $fits:expr)?),+) => {$(
                if self.$field.is_none() $(&& $fits)? {
                    self.$field.clone_from(&defaults.$field);
                }
            )+};
        }
        fill!(
            history, user, negative, limit, offset, candidates, boost, diversity, group_by, group_size,
            fields, explain, fallback, exact, generation,
            event_types if self.user.is_some(),
            text if !has_other_strategy,
            vector if !has_other_strategy,
            strategy if !has_direction || defaults.strategy.is_some_and(Strategy::asks_model),
            exclude_seen if !keeps_seen,
            only_seen if !drops_seen
        );
        for (name, value) in &defaults.context {
            self.context.entry(name).or_insert_with(|| value.clone());
        }
        self
    }

    /// The places of the ranking that it asks for.
    pub fn page(&self) -> std::ops::Range<usize> {
        let offset = self.offset.unwrap_or(0);
        offset..offset + self.limit.unwrap_or(DEFAULT_LIMIT)
    }

    /// Whether it asks to buy again, with no other order in mind.
    pub fn asks_repurchases(&self) -> bool {
        let is_auto = self.strategy.unwrap_or_default() == Strategy::Auto;
        self.only_seen == Some(true) && is_auto && self.text.is_none() && self.vector.is_none()
    }

    fn check_rules(&self) -> Result<(), ApiError> {
        for (at, Keyed(Boost { factor, .. })) in self.boost.iter().flatten().enumerate() {
            if !(MAX_FACTOR.recip()..=MAX_FACTOR).contains(factor) {
                api_bail!(
                    InvalidRequest,
                    "boost[{at}].factor must be from 1e-9 to 1e9, not {factor}"
                );
            }
        }
        let has_direction = self.text.is_some() || self.vector.is_some();
        let reads_content = self.strategy.unwrap_or_default().asks_model();
        let faults = [
            (
                self.diversity.is_some_and(|share| !(0.0..=1.0).contains(&share)),
                "diversity must be from 0 to 1",
            ),
            (self.group_size == Some(0), "group_size must be 1 or more"),
            (self.group_size.is_some() && self.group_by.is_none(), "group_size needs group_by"),
            (self.event_types.is_some() && self.user.is_none(), "event_types needs user"),
            (
                self.only_seen == Some(true) && self.exclude_seen == Some(true),
                "only_seen and exclude_seen cannot both be true",
            ),
            (has_direction && !reads_content, "text and vector need the strategy auto or model"),
        ];
        match faults.into_iter().find(|&(is_fault, _)| is_fault) {
            Some((_, fault)) => api_bail!(InvalidRequest, "{fault}"),
            None => Ok(()),
        }
    }
}

impl From<String> for HistoryItem {
    fn from(id: String) -> Self {
        Self { id, weight: 1.0, time: None }
    }
}

impl TryFrom<Value> for HistoryItem {
    type Error = ApiError;

    fn try_from(value: Value) -> Result<Self, ApiError> {
        let Some(object) = value.as_object() else { return Ok(name_from(&value, "an id")?.into()) };
        if let Some(unknown) =
            object.keys().find(|key| !["id", "weight", "time"].contains(&key.as_str()))
        {
            api_bail!(
                InvalidRequest,
                "unknown field {}, expected id, weight or time",
                quoted(unknown)
            );
        }
        let weight = if value["weight"].is_null() { 1.0 } else { weight_from(&value["weight"])? };
        let time = (!value["time"].is_null()).then(|| instant(&value["time"])).transpose()?;
        Ok(Self { id: name_from(&value["id"], "id")?, weight, time })
    }
}

impl ToSchema for HistoryItem {}

impl PartialSchema for HistoryItem {
    fn schema() -> RefOr<Schema> {
        let time = SchemaType::from_iter([Type::String, Type::Number, Type::Null]);
        let detailed = (ObjectBuilder::new().property("id", Name::schema()).required("id"))
            .property(
                "weight",
                either(Type::Number, Type::Null).description(Some("Negative for a dislike.")),
            )
            .property(
                "time",
                ObjectBuilder::new().schema_type(time).description(Some("RFC 3339, or Unix time.")),
            )
            .additional_properties(Some(AdditionalProperties::FreeForm(false)));
        OneOfBuilder::new().item(Name::schema()).item(detailed).into()
    }
}
