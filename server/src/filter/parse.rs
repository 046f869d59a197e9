//! Reads a filter from JSON.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::item_in_view::Reference;
use super::{Cell, Column, Filter};
use crate::catalog::Attributes;
use crate::catalog::time::{SMALLEST_MILLISECONDS, date, relative};
use crate::error::{ApiError, api_bail, quoted};

const MAX_DEPTH: usize = 8;
const MAX_CONDITIONS: usize = 200;
const OPERATORS: &str = "$eq, $ne, $in, $nin, $lt, $lte, $gt, $gte, $exists or $not";

/// Reads the filters of one request, which share its limits and its `now`.
pub struct Parser<'a> {
    now: Timestamp,
    item: Option<&'a Attributes>,
    /// Whether a filter has `$item`.
    pub uses_item: bool,
    conditions: usize,
    /// The attributes that the filters name.
    pub attributes: BTreeSet<String>,
}

type Parsed = Result<Filter, ApiError>;

impl<'a> Parser<'a> {
    /// `item` is the one that `$item` stands for.
    pub fn new(now: Timestamp, item: Option<&'a Attributes>) -> Self {
        Self { now, item, uses_item: false, conditions: 0, attributes: BTreeSet::new() }
    }

    /// `field` says in a message where the filter stood.
    pub fn parse(&mut self, field: &str, filter: &Value) -> Parsed {
        self.filter(filter, 0).map_err(|error| error.within(format_args!("{field}: ")))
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
                conditions.map_err(|error| error.within(format_args!("{}: ", quoted(key))))
            }
        };
        entries.iter().map(&mut entry).collect::<Result<_, _>>().map(all)
    }

    fn conditions(&mut self, column: Column, value: &Value, depth: usize) -> Parsed {
        match value.as_object().filter(|object| !object.contains_key("$item")) {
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
        let (alone, is_reference) = (std::slice::from_ref(operand), operand.get("$item").is_some());
        match (operator, operand) {
            ("$eq", _) => self.among(column, alone),
            ("$ne", _) => self.among(column, alone).map(not),
            ("$in", Value::Array(values)) => self.among(column, values),
            ("$nin", Value::Array(values)) => self.among(column, values).map(not),
            ("$in", _) if is_reference => self.among(column, alone),
            ("$nin", _) if is_reference => self.among(column, alone).map(not),
            ("$in" | "$nin", _) => api_bail!(InvalidRequest, "{operator} takes a list"),
            ("$exists", Value::Bool(true)) => Ok(Filter::Within(vec![column.all()])),
            ("$exists", Value::Bool(false)) => Ok(not(Filter::Within(vec![column.all()]))),
            ("$exists", _) => api_bail!(InvalidRequest, "$exists takes true or false"),
            ("$lt" | "$lte" | "$gt" | "$gte", _) => match self.of_item(operand)? {
                Some(bounds) => Ok(self.widest_comparison(column, operator, &bounds)),
                None => self.comparison(column, operator, operand),
            },
            ("$not", _) => self.conditions(column, operand, depth + 1).map(not),
            _ => api_bail!(
                InvalidRequest,
                "unknown operator {}, expected {OPERATORS}",
                quoted(operator)
            ),
        }
    }

    fn among(&mut self, column: Column, operands: &[Value]) -> Parsed {
        let mut cells = Vec::new();
        for operand in operands {
            match (self.of_item(operand)?, column.identity(operand)) {
                (Some(values), _) => {
                    // It may stand for a long list.
                    self.count(usize::from(operands.len() > 1), 0)?;
                    cells.extend(values.iter().filter_map(|value| column.identity(value)));
                }
                (None, Some(cell)) => cells.push(cell),
                (None, None) => api_bail!(
                    InvalidRequest,
                    "expected a string, number or boolean; use $in for several, and $exists for none"
                ),
            }
        }
        Ok(Filter::one_of(cells))
    }

    /// What the operand stands for, if it has `$item`.
    fn of_item(&mut self, operand: &Value) -> Result<Option<Vec<Value>>, ApiError> {
        Ok(Reference::of(operand)?.map(|reference| {
            self.uses_item = true;
            self.attributes.insert(reference.attribute.to_owned());
            reference.values(self.item)
        }))
    }

    /// It holds if it does for any of the bounds. One that does not compare counts as missing.
    fn widest_comparison(&self, column: Column, operator: &str, bounds: &[Value]) -> Filter {
        let size = |bound: &Value| {
            bound.as_f64().or_else(|| Some(date(bound.as_str()?)?.as_millisecond() as f64))
        };
        let sign = if operator.starts_with("$l") { 1.0 } else { -1.0 };
        let sized = bounds.iter().filter_map(|bound| Some((sign * size(bound)?, bound)));
        let widest = sized.max_by(|a, b| a.0.total_cmp(&b.0));
        let filter = widest.and_then(|(_, bound)| self.comparison(column, operator, bound).ok());
        filter.unwrap_or(Filter::Within(Vec::new()))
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
            Parser::new(Timestamp::UNIX_EPOCH, None).parse("filter", &filter).is_ok()
        };
        for part in
            [json!({"a": 1}), json!({"$not": {"a": {"$not": 1}}}), json!({}), json!({"$or": []})]
        {
            assert!(fits(&part, MAX_CONDITIONS) && !fits(&part, MAX_CONDITIONS + 1), "{part}");
        }
    }
}
