//! Reads an event's time, weight and rating as files spell them.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::catalog::time;
use crate::error::quoted;
use crate::import::spelling::{Convention, ambiguous_amount, amount, date, date_in_digits};

/// How databases and data frames write a missing value. As a user, it would join all guests.
pub const NULLS: [&str; 5] = ["NULL", "\\N", "NaN", "nan", "NaT"];
/// What else stands for a missing number, in any case.
const NO_NUMBER: [&str; 6] = ["", "null", "none", "na", "n/a", "-"];

/// The time in a form that an event takes, and whether the text lacks an offset.
pub fn time_in(text: &str, is_date: bool, order: Option<Convention>) -> Result<(Value, bool)> {
    if let Some(number) = plain_number(text) {
        let civil = date_in_digits(text, is_date);
        return Ok(civil.map_or((number, false), |time| (time.to_string().into(), true)));
    }
    let Some(readings) = date(text, true) else {
        bail!(
            "the time {} is not RFC 3339 or another usual date; if another column has one, pass --time-field",
            quoted(text)
        );
    };
    let Some(iso) = readings.under(order) else {
        bail!(
            "{} has its day and month in another order than earlier rows or --date-order",
            quoted(text)
        );
    };
    let time = time::date(&iso).map_or_else(|| text.into(), |time| time.to_string().into());
    Ok((time, !time::has_offset(&iso)))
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

/// `None` if the row is not rated.
pub fn rating_in(value: &Value, decimal: Option<Convention>) -> Result<Option<f64>> {
    let rating = match value {
        Value::Null => return Ok(None),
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
    NULLS.contains(&number) || NO_NUMBER.iter().any(|word| number.eq_ignore_ascii_case(word))
}

fn plain_number(text: &str) -> Option<Value> {
    text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_offset_or_a_unix_time_is_exact() {
        let is_local = |text| time_in(text, true, None).unwrap().1;
        for text in
            ["2026-01-31 09:30:00", "2026-01-31", "31 Jan 2026 9:30 PM", "20260131", "46024.5"]
        {
            assert!(is_local(text), "{text}");
        }
        for text in [
            "2026-01-31T09:30:00Z",
            "2026-01-31 09:30:00 -0500",
            "2026-01-31 09:30:00 UTC",
            "31 Jan 2026 9:30 GMT",
            "1767225600",
        ] {
            assert!(!is_local(text), "{text}");
        }
    }
}
