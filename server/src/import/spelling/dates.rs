//! Such as `31/01/2026`, `1/31/2026 9:30 PM`, `2026/01/31` and `31 Jan 2026`.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::convention::Readings;
use crate::catalog::time;

const MOST_BYTES: usize = 64;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// As in POSIX, a year of two digits from this on is in the 1900s.
const PIVOT: u32 = 69;
const DAYS_AT_1970: f64 = 25_569.0;

/// The readings are in ISO 8601. A year of two digits counts only if the cell `is_known` to be a date.
pub fn date(cell: &str, is_known: bool) -> Option<Readings<String>> {
    // JavaScript ends with the name of the zone.
    let cell = cell
        .split_once(" (")
        .filter(|(time, _)| time.contains(" GMT"))
        .map_or(cell, |(time, _)| time);
    if cell.len() > MOST_BYTES {
        return None;
    }
    if time::date(cell).is_some() {
        return Readings::new([Some(cell.into()), Some(cell.into())]);
    }
    let start = cell
        .find(':')
        .map(|colon| cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (day, clock) = cell.split_at(start.unwrap_or(cell.len()));
    let clock = if clock.is_empty() { String::new() } else { clock_time(clock)? };
    let day = day.strip_suffix('T').unwrap_or(day).to_ascii_lowercase();
    let parts = day.split(['/', '-', '.', ',', ' ']).filter(|part| !part.is_empty());
    let parts = Vec::from_iter(parts.skip_while(|part| named(&WEEKDAYS, part).is_some()));
    let &[first, second, third] = &parts[..] else { return None };

    let number = |part: &str| {
        part.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h'])
            .parse::<u32>()
            .ok()
            .filter(|_| part.len() <= 4)
    };
    let iso = |year: &str, month: Option<u32>, day: &str| {
        let year = match (year.len(), year.parse::<u32>().ok()?) {
            (4, year) => year,
            (2, year) if is_known => year + if year < PIVOT { 2000 } else { 1900 },
            _ => return None,
        };
        Some(format!("{year:04}-{:02}-{:02}{clock}", month?, number(day)?))
            .filter(|iso| time::date(iso).is_some())
    };
    let only = |iso: Option<String>| [iso.clone(), iso];
    Readings::new(match (named(&MONTHS, first), named(&MONTHS, second)) {
        (_, month) if first.len() == 4 && first.parse::<u32>().is_ok() => {
            only(iso(first, month.or(number(second)), third))
        }
        (Some(month), _) => only(iso(third, Some(month), second)),
        (_, Some(month)) => only(iso(third, Some(month), first)),
        _ if !day.contains(['/', '-', '.']) => return None,
        // Nobody who writes points puts the month first.
        _ if day.contains('.') => only(iso(third, number(second), first)),
        _ => [iso(third, number(second), first), iso(third, number(first), second)],
    })
}

/// `26/01/31 9:30` or `260131` as `2026/01/31`, if that is a date.
pub fn with_full_year(cell: &str) -> Option<String> {
    let year = cell.get(..2).filter(|year| !year.starts_with('+'))?.parse::<u32>().ok()?;
    let year = year + if year < PIVOT { 2000 } else { 1900 };
    let rest = &cell[2..];
    let in_full = match rest.as_bytes() {
        [_, _, _, _] if rest.bytes().all(|byte| byte.is_ascii_digit()) => {
            format!("{year}-{}-{}", &rest[..2], &rest[2..])
        }
        [b'/' | b'-' | b'.', b'0'..=b'9', ..] => format!("{year}{rest}"),
        _ => return None,
    };
    date(&in_full, false).map(|_| in_full)
}

/// 20260131, with or without 0930 or 093000 after it. If the cell `is_known` to be a date, also a
/// spreadsheet's count of days. As Unix times, these would lie in the 1970s or centuries ahead.
pub fn date_in_digits(cell: &str, is_known: bool) -> Option<Timestamp> {
    if matches!(cell.len(), 8 | 12 | 14) && (cell.starts_with("19") || cell.starts_with("20")) {
        let civil = DateTime::strptime("%Y%m%d%H%M%S", format!("{cell:0<14}")).ok()?;
        return TimeZone::UTC.to_timestamp(civil).ok();
    }
    let days = cell
        .parse::<f64>()
        .ok()
        .filter(|days| is_known && (DAYS_AT_1970..100_000.0).contains(days))?;
    Timestamp::from_second(((days - DAYS_AT_1970) * 86_400.0).round() as i64).ok()
}

/// Its number from 1, if `part` is three or more letters of the start of a name.
fn named(names: &[&str], part: &str) -> Option<u32> {
    (1..)
        .zip(names)
        .find(|(_, name)| part.len() >= 3 && name.starts_with(part))
        .map(|(number, _)| number)
}

/// Such as `9:30 PM` or `09:30:00 -0500`, as `T21:30:00` or `T09:30:00-0500`.
pub fn clock_time(text: &str) -> Option<String> {
    let (digits, rest) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(text.len()),
    );
    let ((hour, past), rest) = (digits.split_once(':')?, rest.trim().to_ascii_uppercase());
    let (hour, zone) = match (hour.parse::<u32>().ok()?, rest.split_at_checked(2)) {
        (hour @ 1..=12, Some(("AM", zone))) => (hour % 12, zone),
        (hour @ 1..=12, Some(("PM", zone))) => (hour % 12 + 12, zone),
        (hour, _) => (hour, &*rest),
    };
    let zone = match zone.trim() {
        "UTC" | "GMT" => "Z",
        zone => zone.strip_prefix("GMT").or(zone.strip_prefix("UTC")).unwrap_or(zone),
    };
    Some(format!("T{hour:02}:{past}{}{zone}", if past.contains(':') { "" } else { ":00" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_become_iso_and_only_a_real_date_does() {
        let read = |cell, is_known| {
            date(cell, is_known).map(|readings| readings.0.map(Option::unwrap_or_default))
        };
        for cell in [
            "2026-01-02",
            "2026/1/2",
            "02.01.2026",
            "2 Jan 2026",
            "January 2nd, 2026",
            "Fri, 02-JAN-2026",
        ] {
            assert_eq!(read(cell, false).unwrap(), ["2026-01-02"; 2], "{cell}");
        }
        assert_eq!(
            read("1/2/26 12:05 am", true).unwrap(),
            ["2026-02-01T00:05:00", "2026-01-02T00:05:00"]
        );
        assert_eq!(read("1/31/2026 9:30:15 PM", false).unwrap(), ["", "2026-01-31T21:30:15"]);
        assert_eq!(
            read("2026-01-31 09:30:00 -0500", false).unwrap()[0],
            "2026-01-31 09:30:00 -0500"
        );
        for cell in [
            "1/2/26",
            "31/02/2026",
            "10 20 2026",
            "1.2.3",
            "May 2026",
            "1/2/2026 25:00",
            "2026-01-02 9:00 soon",
            "9999-12-31 9:00 soon",
            "9999-12--31T0:30,9999-12-29[w/]w9",
        ] {
            assert_eq!(read(cell, false), None, "{cell}");
        }
    }
}
