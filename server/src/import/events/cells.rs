//! Reads a cell's text, weight and rating as files spell them.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::error::quoted;
use crate::import::spelling::{Convention, ambiguous_amount, amount, without_fraction};

/// `None` for null and for a list.
pub fn text_of(cell: &Value) -> Option<Cow<'_, str>> {
    match cell {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(without_fraction(cell).to_string().into()),
        _ => None,
    }
}

/// How databases, data frames and trackers write a missing value. As a user, it would join all guests.
pub fn is_blank(text: &str) -> bool {
    matches!(
        text,
        "" | "NULL"
            | "null"
            | "\\N"
            | "NaN"
            | "nan"
            | "NaT"
            | "None"
            | "<NA>"
            | "NA"
            | "N/A"
            | "n/a"
            | "#N/A"
            | "-"
            | "(not set)"
            | "undefined"
            | "=\"\""
    )
}

/// `None` if it is no number.
pub fn number_in(text: &str, decimal: Option<Convention>) -> Result<Option<Value>> {
    let plain = plain_number(text).filter(|_| decimal != Some(Convention::CommaOrMonth));
    match (plain, amount(text).map(|amount| amount.readings)) {
        (None, Some(readings)) if readings.is_ambiguous() && decimal.is_none() => {
            bail!("{}", ambiguous_amount(text))
        }
        (None, Some(readings)) => Ok(readings.preferring(decimal).map(Value::from)),
        (plain, _) => Ok(plain),
    }
}

/// For a cell whose sign or size is all that matters.
pub fn rough_number(text: &str) -> Option<f64> {
    number_in(&with_minus(text), Some(Convention::PointOrDay)).ok()??.as_f64()
}

/// Accountants write a negative number as `(9.50)`, `$(9.50)` or `9.50-`.
pub fn with_minus(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    let bracketed = text.strip_suffix(')').and_then(|text| text.split_once('('));
    let bracketed = bracketed.filter(|(sign, _)| !sign.contains(char::is_numeric));
    let parts = bracketed.or_else(|| Some(("", text.strip_suffix('-')?)));
    let parts = parts.filter(|(_, figure)| figure.contains(char::is_numeric));
    parts.map_or(text.into(), |(sign, figure)| format!("-{sign}{figure}").into())
}

/// What is no number is left for the event to refuse.
pub fn weight_in(cell: &Value, decimal: Option<Convention>) -> Result<Value> {
    let number = cell.as_str().map(|text| number_in(text.trim(), decimal)).transpose()?;
    Ok(number.flatten().unwrap_or_else(|| cell.clone()))
}

/// `None` if the row is not rated.
pub fn rating_in(value: &Value, decimal: Option<Convention>) -> Result<Option<f64>> {
    let rating = match value {
        Value::String(text) if is_missing(text.trim()) => return Ok(None),
        Value::String(text) => number_in(text.trim(), decimal)?.and_then(|number| number.as_f64()),
        other => other.as_f64(),
    };
    rating.map(Some).with_context(|| {
        let found = quoted(&value.as_str().map_or_else(|| value.to_string(), String::from));
        format!(
            "the rating {found} is not a number; to ignore the column, pass --rating-field none"
        )
    })
}

pub fn is_missing(number: &str) -> bool {
    is_blank(number)
        || ["null", "none", "na", "n/a"].iter().any(|word| number.eq_ignore_ascii_case(word))
}

/// Such as `1`, `0.0`, `True` or `no`.
pub fn flag_in(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "1.0" | "true" | "t" | "yes" | "y" => Some(true),
        "0" | "0.0" | "false" | "f" | "no" | "n" => Some(false),
        _ => None,
    }
}

/// The weight that a label stands for: 1 for yes, 0 for no, and -1 for a thumb down.
pub fn label_in(text: &str) -> Option<f64> {
    match &*text.to_ascii_lowercase() {
        "+1" | "up" | "like" | "positive" => Some(1.0),
        "-1" | "-1.0" | "down" | "dislike" | "negative" => Some(-1.0),
        _ => flag_in(text).map(f64::from),
    }
}

pub fn plain_number(text: &str) -> Option<Value> {
    text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::from)
}
