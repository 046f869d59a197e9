//! What a placement adds to a request: its rules, checked, and its share of exploring.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::name::Name;
use crate::catalog::time::{date, relative};
use crate::error::{ApiError, ErrorCode, api_bail, quoted};
use crate::filter::Parser;

/// A bit of a `u64` stands for each, and one more for the placement's filter.
const MAX_RULES: usize = 50;
const MAX_PINS: usize = 1000;
pub const MAX_FACTOR: f32 = 1e9;

static IDS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Pin,
    Boost,
    Bury,
    Block,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub action: Action,
    /// For people, and for `explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A pin needs these. Any other rule takes them or a `filter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Vec<Name>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub filter: Option<Value>,
    /// Of a pin's first item, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, default = 1)]
    pub position: Option<usize>,
    /// Of a boost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub factor: Option<f64>,
    /// A day or a time, in UTC unless it has an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// A bare day includes that day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
}

pub struct CheckedRule {
    /// Its place in the placement's list. The placement's own filter has none.
    pub index: Option<usize>,
    pub name: Option<String>,
    pub effect: Effect,
    pub uses_item: bool,
    period: Range<Timestamp>,
}

pub enum Effect {
    Pin {
        items: Vec<Name>,
        position: usize,
    },
    Boost(Value, f32),
    Bury(Value),
    Block(Value),
    /// The filter of the placement's `request`, which holds beside the caller's.
    Require(Value),
}

pub struct Merchandising {
    /// No other in the process has it.
    pub id: u64,
    rules: Vec<CheckedRule>,
    pub explore: f64,
    /// The attributes that the filters name, each with the field that it stands in.
    pub attributes: BTreeSet<(String, String)>,
}

impl Merchandising {
    /// `filter` and `exclude` are those of the placement's request, and `limit` is its page's size.
    pub fn new<'a>(
        rules: impl ExactSizeIterator<Item = &'a Rule>,
        filter: Option<Value>,
        exclude: Option<Vec<Name>>,
        limit: usize,
        explore: f64,
    ) -> Result<Self, ApiError> {
        if rules.len() > MAX_RULES {
            api_bail!(TooLarge, "rules has {} entries, and may have {MAX_RULES}", rules.len());
        }
        if !(0.0..=1.0).contains(&explore) {
            api_bail!(InvalidRequest, "explore must be from 0 to 1, not {explore}");
        }
        let (mut parser, mut attributes) = (Parser::new(Timestamp::now(), None), BTreeSet::new());
        // Returns whether the filter has `$item`.
        let mut check = |field: String, effect: &Effect| {
            effect.filter().map(|filter| parser.parse(&field, filter)).transpose()?;
            let named = std::mem::take(&mut parser.attributes);
            attributes.extend(named.into_iter().map(|name| (name, field.clone())));
            Ok::<_, ApiError>(std::mem::take(&mut parser.uses_item))
        };
        let mut checked = Vec::new();
        let excluded = exclude.map(|items| Effect::Block(by_id(&items)));
        for effect in filter.map(Effect::Require).into_iter().chain(excluded) {
            let (uses_item, period) =
                (check("request.filter".into(), &effect)?, Timestamp::MIN..Timestamp::MAX);
            checked.push(CheckedRule { index: None, name: None, effect, uses_item, period });
        }
        for (at, rule) in rules.enumerate() {
            let within = |error: ApiError| error.within(format_args!("rules[{at}]."));
            let (effect, period) =
                (rule.effect(limit).map_err(within)?, rule.period().map_err(within)?);
            let uses_item = check(format!("rules[{at}].filter"), &effect)?;
            checked.push(CheckedRule {
                index: Some(at),
                name: rule.name.clone(),
                effect,
                uses_item,
                period,
            });
        }
        Ok(Self { id: IDS.fetch_add(1, Ordering::Relaxed), rules: checked, explore, attributes })
    }

    /// The rules that hold at that time, each with a bit of its own.
    pub fn in_force(&self, now: Timestamp) -> impl Iterator<Item = (u64, &CheckedRule)> + Clone {
        let numbered = self.rules.iter().enumerate().map(|(at, rule)| (1 << at, rule));
        numbered.filter(move |(_, rule)| rule.period.contains(&now))
    }

    pub fn uses_item(&self) -> bool {
        self.rules.iter().any(|rule| rule.uses_item)
    }
}

impl Effect {
    pub fn filter(&self) -> Option<&Value> {
        match self {
            Self::Pin { .. } => None,
            Self::Boost(filter, _)
            | Self::Bury(filter)
            | Self::Block(filter)
            | Self::Require(filter) => Some(filter),
        }
    }
}

impl Rule {
    /// Replaces such as `now+7d` by that time, which would otherwise never come.
    pub fn fix_times(&mut self, now: Timestamp) {
        for text in [&mut self.from, &mut self.until].into_iter().flatten() {
            relative(text, now).into_iter().for_each(|time| *text = format!("{time:.0}"));
        }
    }

    fn effect(&self, limit: usize) -> Result<Effect, ApiError> {
        let Self { action, items, filter, position, factor, .. } = self;
        let is_pin = *action == Action::Pin;
        let faults = [
            (is_pin && items.is_none(), "items is missing; a pin needs the ids to show"),
            (is_pin && filter.is_some(), "filter cannot stand in a pin, which takes items"),
            (items.is_none() && filter.is_none(), "filter is missing; give one, or items"),
            (
                items.is_some() && filter.is_some(),
                "filter cannot stand beside items; give one of them",
            ),
            (items.as_ref().is_some_and(Vec::is_empty), "items is empty"),
            (position.is_some() && !is_pin, "position is only for a pin"),
            (factor.is_some() && *action != Action::Boost, "factor is only for a boost"),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|&(is_fault, _)| is_fault) {
            api_bail!(InvalidRequest, "{fault}");
        }
        let items = items.clone().unwrap_or_default();
        let filter = || filter.clone().unwrap_or_else(|| by_id(&items));
        Ok(match (action, position.unwrap_or(1), factor.map(|factor| factor as f32)) {
            (Action::Pin, ..) if items.len() > MAX_PINS => {
                api_bail!(
                    TooLarge,
                    "items has {} entries, and a pin may have {MAX_PINS}",
                    items.len()
                )
            }
            (Action::Pin, position, _) if (1..=limit).contains(&position) => {
                Effect::Pin { items, position }
            }
            (Action::Pin, position, _) => api_bail!(
                InvalidRequest,
                "position must be from 1 to {limit}, which is the placement's request.limit, not {position}"
            ),
            (Action::Boost, _, Some(factor))
                if (MAX_FACTOR.recip()..=MAX_FACTOR).contains(&factor) =>
            {
                Effect::Boost(filter(), factor)
            }
            (Action::Boost, ..) => {
                api_bail!(InvalidRequest, "factor must be a number from 1e-9 to 1e9")
            }
            (Action::Bury, ..) => Effect::Bury(filter()),
            (Action::Block, ..) => Effect::Block(filter()),
        })
    }

    fn period(&self) -> Result<Range<Timestamp>, ApiError> {
        let from = self.from.as_deref().map(|text| time_from("from", text)).transpose()?;
        let until = self.until.as_deref().map(|text| {
            let hours = if text.len() == "2026-12-25".len() { 24 } else { 0 };
            let end = time_from("until", text)?.checked_add(SignedDuration::from_hours(hours));
            Ok::<_, ApiError>(end.unwrap_or(Timestamp::MAX))
        });
        let period = from.unwrap_or(Timestamp::MIN)..until.transpose()?.unwrap_or(Timestamp::MAX);
        if period.is_empty() {
            api_bail!(InvalidRequest, "until must be later than from");
        }
        Ok(period)
    }
}

/// Reads a day or a time as a filter does.
pub fn time_from(field: &str, text: &str) -> Result<Timestamp, ApiError> {
    date(text).or_else(|| relative(text, Timestamp::now())).ok_or_else(|| {
        ErrorCode::InvalidRequest.because(format!(
            "{field} must be a date such as 2026-12-01 or 2026-12-01T09:00:00+01:00, not {}",
            quoted(text)
        ))
    })
}

fn by_id(items: &[Name]) -> Value {
    json!({"id": {"$in": items}})
}
