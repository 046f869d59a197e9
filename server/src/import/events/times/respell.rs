//! Rewrites the rarer spellings of a time as usual ones.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;

use crate::import::events::table::Column;
use crate::import::spelling::{date, date_in_digits};

/// .NET counts tenths of a microsecond from the year 1.
const TICKS_AT_1970: i64 = 621_355_968_000_000_000;
/// From 1990 to 2050. As Unix nanoseconds, these all lie within some months around 1990.
const PLAUSIBLE_TICKS: Range<i64> = 627_667_488_000_000_000..646_602_048_000_000_000;
/// By their hours from UTC. `CST` and `IST` each stand for several zones.
const ZONES: [(&str, i8); 14] = [
    ("PST", -8),
    ("PDT MST", -7),
    ("MDT", -6),
    ("EST CDT", -5),
    ("EDT", -4),
    ("CET MEZ BST WEST", 1),
    ("CEST MESZ EET", 2),
    ("EEST MSK", 3),
    ("HKT SGT AWST", 8),
    ("JST KST", 9),
    ("AEST", 10),
    ("AEDT", 11),
    ("NZST", 12),
    ("NZDT", 13),
];

/// What the whole numbers of a column are, where one alone could also be a Unix time.
#[derive(Clone, Copy)]
pub enum Digits {
    Plain,
    /// `2026013109`
    Hours,
    /// `31012026` or `01312026`
    YearLast,
    Ticks,
}

impl Digits {
    pub fn of(column: &Column) -> Self {
        let fits = |digits: &Self| column.share(|text| digits.date(text).is_some()) >= 0.9;
        [Self::Hours, Self::YearLast, Self::Ticks].into_iter().find(fits).unwrap_or(Self::Plain)
    }

    pub fn respell(self, text: &str) -> Cow<'_, str> {
        let text = text.trim();
        let respelled = self.date(text).or_else(|| number(text)).or_else(|| words(text));
        respelled.map_or(text.into(), Cow::from)
    }

    fn date(self, text: &str) -> Option<String> {
        let text = Some(text.strip_suffix(".0").unwrap_or(text)).filter(|text| is_digits(text))?;
        match (self, text.len()) {
            (Self::Hours, 10) if text.starts_with("20") => {
                Some(format!("{text}00")).filter(|minute| date_in_digits(minute, false).is_some())
            }
            (Self::YearLast, 7 | 8) => {
                let text = format!("{text:0>8}");
                let parted = format!("{}/{}/{}", &text[..2], &text[2..4], &text[4..]);
                (("1990".."2050").contains(&&text[4..]) && date(&parted, false).is_some())
                    .then_some(parted)
            }
            (Self::Ticks, 18) => {
                let ticks = text.parse().ok().filter(|ticks| PLAUSIBLE_TICKS.contains(ticks))?;
                let time = Timestamp::from_millisecond((ticks - TICKS_AT_1970) / 10_000).ok()?;
                Some(time.to_string().replace('Z', ""))
            }
            _ => None,
        }
    }
}

/// A spreadsheet's `46024,5`, or .NET's `/Date(1767348000000+0100)/`.
fn number(text: &str) -> Option<String> {
    if let Some(rest) = text.strip_prefix("/Date(") {
        return rest
            .split(['+', '-', ')'])
            .next()
            .filter(|count| is_digits(count))
            .map(String::from);
    }
    let (days, fraction) = text.split_once(',')?;
    (days.len() == 5 && is_digits(days) && is_digits(fraction))
        .then(|| format!("{days}.{fraction}"))
}

/// `2026年1月31日`, Oracle's `09.30.00`, and the short name of a zone.
fn words(text: &str) -> Option<String> {
    if text.contains(['年', '년']) {
        return Some(text.replace(['年', '月', '년', '월'], "-").replace(['日', '일'], " "));
    }
    let (day, clock) = text.split_once(' ')?;
    if let [_, _, b'.', _, _, b'.', ..] = clock.as_bytes()
        && day.contains(['-', '/', '.'])
        && !text.contains(':')
    {
        return Some(format!("{day} {}", clock.replacen('.', ":", 2)));
    }
    // Go writes the offset and then the name.
    let mut last = text.rsplitn(3, ' ');
    let (zone, before) = (last.next()?, last.next()?);
    let time = text.strip_suffix(zone)?.trim_end();
    if before.len() == 5 && before.strip_prefix(['+', '-']).is_some_and(is_digits) {
        return Some(time.into());
    }
    let (_, hours) = ZONES.iter().find(|(names, _)| names.split(' ').any(|name| name == zone))?;
    Some(format!("{time} {hours:+03}00"))
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
