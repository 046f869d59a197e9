//! The ways in which users write a point in time.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde_json::Value;

use crate::error::{ApiError, ErrorCode, quoted};

/// As seconds this is the year 5138, and as milliseconds 1973.
pub const SMALLEST_MILLISECONDS: f64 = 1e11;

/// An event's `time`, to the millisecond.
pub fn instant(value: &Value) -> Result<Timestamp, ApiError> {
    let from_text = || Some(value.as_str()?.parse::<Timestamp>().ok()?.as_millisecond());
    let from_number = |number: f64| {
        (if number.abs() < SMALLEST_MILLISECONDS { number * 1000.0 } else { number }).round() as i64
    };
    let millis = value.as_f64().map(from_number).or_else(from_text);
    millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()).ok_or_else(|| {
        let found = quoted(&value.as_str().map_or_else(|| value.to_string(), String::from));
        ErrorCode::InvalidRequest.because(format!(
            "time must be RFC 3339, such as 2026-01-31T09:30:00Z, or Unix seconds or \
             milliseconds, not {found}"
        ))
    })
}

/// Text that starts like 2026-01-31, with or without a time of day. With no offset, it is UTC.
pub fn date(text: &str) -> Option<Timestamp> {
    // The parser also takes 20260131, which is more likely a code.
    if !matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, ..]) {
        return None;
    }
    let text = join_offset(text.strip_suffix(" UTC").unwrap_or(text));
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    // The usual "never" is a day past the last instant.
    let never = || {
        let clock = text.strip_prefix("9999-12-31")?;
        date(&format!("2000-12-31{clock}")).map(|_| Timestamp::MAX)
    };
    text.parse().ok().or_else(in_utc).or_else(never)
}

/// Whether text that [`date`] reads says which zone it is in.
pub fn has_offset(text: &str) -> bool {
    text.ends_with(" UTC") || join_offset(text).parse::<Timestamp>().is_ok()
}

/// Databases and Shopify put a space before the offset.
fn join_offset(text: &str) -> String {
    text.replace(" +", "+").replace(" -", "-")
}

/// Such as `now`, `now-3d` or `now+12h`.
pub fn relative(text: &str, now: Timestamp) -> Option<Timestamp> {
    let shift = text.strip_prefix("now")?.replace(' ', "");
    if shift.is_empty() {
        return Some(now);
    }
    let span: Span = shift.starts_with(['+', '-']).then(|| shift.parse().ok())??;
    Some(now.to_zoned_datetime(TimeZone::UTC).checked_add(span).ok()?.timestamp())
}
