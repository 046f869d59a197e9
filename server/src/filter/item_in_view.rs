//! `{"$item": "price", "times": 1.3}`: an operand that comes from the item in view.

use serde_json::Value;

use crate::catalog::Attributes;
use crate::catalog::item::elements;
use crate::error::{ApiError, api_bail, quoted};

pub struct Reference<'a> {
    pub attribute: &'a str,
    times: Option<f64>,
}

impl<'a> Reference<'a> {
    /// `None` for any other operand.
    pub fn of(operand: &'a Value) -> Result<Option<Self>, ApiError> {
        let Some(object) = operand.as_object().filter(|object| object.contains_key("$item")) else {
            return Ok(None);
        };
        if let Some(other) = object.keys().find(|key| !["$item", "times"].contains(&key.as_str())) {
            api_bail!(InvalidRequest, "only times may stand beside $item, not {}", quoted(other));
        }
        let Some(attribute) = operand["$item"].as_str() else {
            api_bail!(InvalidRequest, "$item takes the name of an attribute");
        };
        let times = operand["times"].as_f64();
        if times.is_none() && !operand["times"].is_null() {
            api_bail!(InvalidRequest, "times takes a number");
        }
        Ok(Some(Self { attribute, times }))
    }

    /// None if there is no item, or it lacks the attribute, and several if it has a list.
    pub fn values(&self, item: Option<&Attributes>) -> Vec<Value> {
        let values = item.and_then(|item| item.get(self.attribute)).into_iter().flat_map(elements);
        let Some(times) = self.times else { return values.cloned().collect() };
        // In binary, 1.1 times 50 is a little over 55.
        let rounded = |product: f64| format!("{product:.12e}").parse::<f64>().ok();
        let products = values.filter_map(|value| rounded(value.as_f64()? * times));
        products.map(|product| product.clamp(f64::MIN, f64::MAX).into()).collect()
    }
}
