//! Reads a filter from JSON.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{Cell, Column, Filter};
use crate::catalog::time::{SMALLEST_MILLISECONDS, date, relative};
use crate::error::{ApiError, ErrorCode, api_bail, quoted};

pub const MAX_DEPTH: usize = 8;
const MAX_CONDITIONS: usize = 200;
const OPERATORS: &str = "$eq, $ne, $in, $nin, $lt, $lte, $gt, $gte, $exists or $not";

/// Reads the filters of one request, which share its limits and its `now`.
pub struct Parser {
    now: Timestamp,
    conditions: usize,
    /// The attributes that the filters name.
    pub attributes: BTreeSet<String>,
}

type Parsed = Result<Filter, ApiError>;

impl Parser {
    pub fn new(now: Timestamp) -> Self {
        Self { now, conditions: 0, attributes: BTreeSet::new() }
    }

    /// `field` says in a message where the filter stood.
    pub fn parse(&mut self, field: &str, filter: &Value) -> Parsed {
        self.filter(filter, 0)
            .map_err(|api_error| api_error.code.because(format!("{field}: {api_error}")))
    }

    fn filter(&mut self, filter: &Value, depth: usize) -> Parsed {
        let Some(entries) = filter.as_object() else {
            api_bail!(InvalidRequest, "expected an object, such as {{\"brand\": \"Acme\"}}");
        };
        // One with no entries passes everything, and is as much work as a condition.
        self.count(usize::from(entries.is_empty()), depth)?;
        let mut entry = |(key, value): (&String, &Value)| match key.as_str() {
            "$and" | "$or" => {
                let Some(list) = value.as_array() else {
                    api_bail!(InvalidRequest, "{key} takes a list of filters");
                };
                self.count(usize::from(list.is_empty()), depth)?;
                let parts = list.iter().map(|part| self.filter(part, depth + 1));
                parts.collect::<Result<_, _>>().map(if key == "$or" { Filter::Any } else { all })
            }
            "$not" => self.filter(value, depth + 1).map(not),
            _ if key.starts_with('$') => {
                let key = quoted(key);
                api_bail!(
                    InvalidRequest,
                    "{key} cannot stand here; expected an attribute, $and, $or or $not"
                )
            }
            _ => {
                self.attributes.insert(key.clone());
                let conditions = self.conditions(Column::named(key), value, depth);
                conditions.map_err(|error| error.code.because(format!("{}: {error}", quoted(key))))
            }
        };
        entries.iter().map(&mut entry).collect::<Result<_, _>>().map(all)
    }

    fn conditions(&mut self, column: Column, value: &Value, depth: usize) -> Parsed {
        match value.as_object() {
            Some(operators) if operators.is_empty() => {
                api_bail!(InvalidRequest, "expected {OPERATORS}")
            }
            Some(operators) => (operators.iter())
                .map(|(operator, operand)| self.condition(column, operator, operand, depth))
                .collect::<Result<_, _>>()
                .map(all),
            None => self.condition(column, "$eq", value, depth),
        }
    }

    fn condition(
        &mut self,
        column: Column,
        operator: &str,
        operand: &Value,
        depth: usize,
    ) -> Parsed {
        self.count(usize::from(operator != "$not"), depth)?;
        let among = |values: &[Value]| {
            let cells = values.iter().map(|value| column.identity(value)).collect::<Option<_>>();
            cells.map(Filter::one_of).ok_or_else(|| {
                ErrorCode::InvalidRequest.because(
                    "expected a string, number or boolean; use $in for several, and $exists for none",
                )
            })
        };
        match (operator, operand) {
            ("$eq", value) => among(std::slice::from_ref(value)),
            ("$ne", value) => among(std::slice::from_ref(value)).map(not),
            ("$in", Value::Array(values)) => among(values),
            ("$nin", Value::Array(values)) => among(values).map(not),
            ("$in" | "$nin", _) => api_bail!(InvalidRequest, "{operator} takes a list"),
            ("$exists", Value::Bool(true)) => Ok(Filter::Within(vec![column.all()])),
            ("$exists", Value::Bool(false)) => Ok(not(Filter::Within(vec![column.all()]))),
            ("$exists", _) => api_bail!(InvalidRequest, "$exists takes true or false"),
            ("$lt" | "$lte" | "$gt" | "$gte", _) => self.comparison(column, operator, operand),
            ("$not", _) => self.conditions(column, operand, depth + 1).map(not),
            _ => api_bail!(
                InvalidRequest,
                "unknown operator {}, expected {OPERATORS}",
                quoted(operator)
            ),
        }
    }

    fn comparison(&self, column: Column, operator: &str, operand: &Value) -> Parsed {
        let side = |least: Cell, bound: Cell, most: Cell| match operator {
            "$lt" => least..=most.min(bound - 1),
            "$lte" => least..=most.min(bound),
            "$gt" => least.max(bound + 1)..=most,
            _ => least.max(bound)..=most,
        };
        let numbers = |least, bound, most| {
            side(column.number(least), column.number(bound), column.number(most))
        };
        let time =
            operand.as_str().and_then(|text| date(text).or_else(|| relative(text, self.now)));
        let mut ranges = match (operand.as_f64(), time) {
            (Some(bound), _) => vec![numbers(f64::MIN, bound, f64::MAX)],
            // An attribute may also hold its time as Unix seconds or milliseconds.
            (_, Some(time)) => {
                let millis = time.as_millisecond() as f64;
                vec![
                    numbers(0.0, millis / 1000.0, SMALLEST_MILLISECONDS.next_down()),
                    numbers(SMALLEST_MILLISECONDS, millis, f64::MAX),
                    side(
                        column.instant(Timestamp::MIN),
                        column.instant(time),
                        column.instant(Timestamp::MAX),
                    ),
                ]
            }
            _ => api_bail!(
                InvalidRequest,
                "{operator} takes a number, a date such as \"2026-01-31\", or such as \"now-3d\""
            ),
        };
        ranges.retain(|range| !range.is_empty());
        Ok(Filter::Within(ranges))
    }

    fn count(&mut self, conditions: usize, depth: usize) -> Result<(), ApiError> {
        self.conditions += conditions;
        if depth > MAX_DEPTH || self.conditions > MAX_CONDITIONS {
            api_bail!(
                TooLarge,
                "filters may have {MAX_CONDITIONS} conditions, nested {MAX_DEPTH} deep; use $in for many values"
            );
        }
        Ok(())
    }
}

fn all(mut parts: Vec<Filter>) -> Filter {
    if parts.len() == 1 { parts.remove(0) } else { Filter::All(parts) }
}

fn not(filter: Filter) -> Filter {
    Filter::Not(Box::new(filter))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_limit_counts_conditions_and_not_what_joins_them() {
        let fits = |part: &Value, count| {
            let filter = json!({"$or": vec![part; count]});
            Parser::new(Timestamp::UNIX_EPOCH).parse("filter", &filter).is_ok()
        };
        for part in
            [json!({"a": 1}), json!({"$not": {"a": {"$not": 1}}}), json!({}), json!({"$or": []})]
        {
            assert!(fits(&part, MAX_CONDITIONS) && !fits(&part, MAX_CONDITIONS + 1), "{part}");
        }
    }
}
