//! A placement as it is written, and as it is applied.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::catalog::Attributes;
use crate::catalog::item::{ID, name_from};
use crate::error::{ApiError, ErrorCode, api_bail};
use crate::keyed::Keyed;
use crate::recommend::{Filters, Merchandising, Name, Request, Rule};

pub const MAX_DEFINITION_BYTES: usize = 64 << 10;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = PlacementDefinition)]
pub struct Definition {
    /// Defaults for any field of a `RecommendRequest`. The caller's fields win, except that filters
    /// and exclusions add up.
    #[schema(value_type = Object)]
    pub request: Attributes,
    /// Up to 50.
    #[schema(value_type = Vec<Rule>)]
    pub rules: Vec<Keyed<Rule>>,
    /// The share of the slots that go to items that have had few chances.
    #[schema(minimum = 0, maximum = 1)]
    pub explore: f64,
    /// Whether browsers may ask for it with no key. Anyone can then read its `fields`.
    pub public: bool,
    /// Whether the money that browsers report counts in its revenue and its experiments.
    pub trust_browser_values: bool,
}

/// A definition as it is sent or imported. It may be one that was read, with all that was beside it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = PlacementEdit)]
pub struct Edit {
    #[schema(value_type = Object)]
    request: Attributes,
    #[schema(value_type = Vec<Rule>)]
    rules: Vec<Keyed<Rule>>,
    #[schema(minimum = 0, maximum = 1)]
    explore: f64,
    public: bool,
    trust_browser_values: bool,
    /// The version that was changed, or 0 for a new placement.
    pub version: Option<i64>,
    pub name: Option<String>,
    /// It is ignored.
    updated_at: Option<String>,
}

/// A placement, or an arm of an experiment on it, ready to be applied.
pub struct Variant {
    /// Its filter and its exclusions are among the rules.
    pub defaults: Request,
    pub merchandising: Arc<Merchandising>,
    /// Each with the field that names it.
    pub attributes: Vec<(String, String)>,
}

impl From<Edit> for Definition {
    fn from(Edit { request, rules, explore, public, trust_browser_values, .. }: Edit) -> Self {
        Self { request, rules, explore, public, trust_browser_values }
    }
}

impl Definition {
    pub fn fix_times(&mut self) {
        self.rules.iter_mut().for_each(|Keyed(rule)| rule.fix_times(Timestamp::now()));
    }

    pub fn check(&self) -> Result<Variant, ApiError> {
        let parsed = serde_path_to_error::deserialize(Value::from(self.request.clone()));
        let mut defaults: Request = parsed
            .map_err(|error| ErrorCode::InvalidRequest.because(format!("request.{error}")))?;
        if defaults.placement.is_some() {
            api_bail!(InvalidRequest, "request.placement cannot stand in a placement");
        }
        // The user is the caller's to give.
        let user = defaults.user.clone().or(Some(Name(String::new())));
        let within = |error: ApiError| error.within("request.");
        Request { user, ..defaults.clone() }.check().map_err(within)?;

        let (filter, exclude) = (defaults.filter.take(), defaults.exclude.take());
        let rules = self.rules.iter().map(|Keyed(rule)| rule);
        let merchandising =
            Merchandising::new(rules, filter, exclude, defaults.page().len(), self.explore)?;
        let mut attributes = Vec::from_iter(merchandising.attributes.iter().cloned());
        for name in Filters::parse(&defaults, None).map_err(within)?.attributes {
            let field =
                if defaults.group_by.as_ref() == Some(&name) { "group_by" } else { "boost" };
            attributes.push((name, format!("request.{field}")));
        }
        attributes.extend(
            defaults.fields.iter().flatten().map(|name| (name.clone(), "request.fields".into())),
        );
        attributes.retain(|(name, _)| name != ID);
        Ok(Variant { defaults, merchandising: Arc::new(merchandising), attributes })
    }
}

impl Variant {
    pub fn apply(&self, request: Request) -> Request {
        Request { merchandising: Some(self.merchandising.clone()), ..request.or(&self.defaults) }
    }
}

/// As it is stored.
pub fn to_json(definition: &impl Serialize) -> anyhow::Result<String> {
    let json = serde_json::to_string(definition)?;
    if json.len() > MAX_DEFINITION_BYTES {
        api_bail!(
            TooLarge,
            "it has {} bytes as JSON, and may have {MAX_DEFINITION_BYTES}",
            json.len()
        );
    }
    Ok(json)
}

/// That of a placement, an experiment or an arm.
pub fn check_name(name: &str, what: &str) -> Result<(), ApiError> {
    name_from(&name.into(), what)?;
    // The report gives these to the requests that it has no name for, and a path drops the dots.
    if ["(none)", "(other)", ".", ".."].contains(&name) || name.len() > 100 {
        api_bail!(
            InvalidRequest,
            "{what} may have 100 bytes, and cannot be (none), (other), . or .."
        );
    }
    Ok(())
}
