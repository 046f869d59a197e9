//! An experiment as it is written.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::definition::{Definition, check_name};
use crate::catalog::Attributes;
use crate::error::{ApiError, api_bail};
use crate::keyed::Keyed;
use crate::recommend::{Name, Rule};

const MAX_ARMS: usize = 8;
const MAX_SHARE: f64 = 1e6;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ExperimentDefinition)]
pub struct Experiment {
    /// A saved one.
    pub placement: Name,
    /// 2 to 8, by name. The first is the control.
    #[schema(value_type = std::collections::BTreeMap<String, Arm>)]
    pub arms: IndexMap<String, Keyed<Arm>>,
    #[serde(default)]
    pub metric: Metric,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Arm {
    /// It gets this over the sum of all shares of the users.
    pub share: f64,
    /// It overrides the placement's field by field. Null removes a field.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub request: Option<Attributes>,
    /// They replace the placement's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Rule>>)]
    pub rules: Option<Vec<Keyed<Rule>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explore: Option<f64>,
}

/// The one that decides: the share of users who clicked, the share who bought, or the revenue per user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    #[default]
    ClickThrough,
    Conversion,
    RevenuePerUser,
}

impl Experiment {
    pub fn fix_times(&mut self) {
        let rules = self.arms.values_mut().flat_map(|Keyed(arm)| arm.rules.iter_mut().flatten());
        rules.for_each(|Keyed(rule)| rule.fix_times(Timestamp::now()));
    }

    /// All that can be checked without the placement.
    pub fn check(&self) -> Result<(), ApiError> {
        if !(2..=MAX_ARMS).contains(&self.arms.len()) {
            api_bail!(
                InvalidRequest,
                "arms must have 2 to {MAX_ARMS} entries, not {}",
                self.arms.len()
            );
        }
        for (name, Keyed(Arm { share, .. })) in &self.arms {
            check_name(name, "a name in arms")?;
            if !(MAX_SHARE.recip()..=MAX_SHARE).contains(share) {
                api_bail!(
                    InvalidRequest,
                    "arms.{name}.share must be over 0 and at most {MAX_SHARE}, not {share}"
                );
            }
        }
        Ok(())
    }

    pub fn shares(&self) -> Vec<f64> {
        self.arms.values().map(|Keyed(arm)| arm.share).collect()
    }
}

impl Arm {
    /// The placement as this arm changes it.
    pub fn over(&self, placement: &Definition) -> Definition {
        let mut request = placement.request.clone();
        request.extend(self.request.clone().unwrap_or_default());
        request.retain(|_, value| !value.is_null());
        Definition {
            request,
            rules: self.rules.as_ref().unwrap_or(&placement.rules).clone(),
            explore: self.explore.unwrap_or(placement.explore),
            public: placement.public,
            trust_browser_values: placement.trust_browser_values,
        }
    }
}
