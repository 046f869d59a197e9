//! How one column writes its times: the unit of its numbers, and the order of its dates.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::respell::Digits;
use crate::catalog::time;
use crate::error::quoted;
use crate::import::events::cells::{is_blank, plain_number};
use crate::import::events::table::{Column, Table};
use crate::import::spelling::{
    Convention, DateOrder, Readings, ambiguous_date, date, date_in_digits, with_full_year,
};

/// From 1980 to 2100. In this span, the size of a Unix time shows its unit.
const PLAUSIBLE_SECONDS: Range<f64> = 315_532_800.0..4_102_444_800.0;
/// From 1990 to 2050, as a spreadsheet counts days.
const PLAUSIBLE_DAYS: Range<f64> = 32_874.0..54_789.0;
/// Seconds, milliseconds, microseconds and nanoseconds.
const PER_SECOND: [i64; 4] = [1, 1000, 1_000_000, 1_000_000_000];
/// Programs write a time outside the years 1901 to 9998 where there is none.
const REAL_SECONDS: Range<i64> = -2_177_452_800..253_370_764_800;
const DAY_SECONDS: i64 = 86_400;
const YEAR_SECONDS: i64 = 365 * DAY_SECONDS;

#[derive(Clone, Copy)]
pub struct FileTime {
    pub at: Timestamp,
    /// Whether the file gives no offset.
    pub is_local: bool,
}

#[derive(Clone, Copy)]
pub struct TimeFormat {
    pub order: Option<DateOrder>,
    digits: Digits,
    numbers: Numbers,
    /// In a column of dates, the first and the last second that a Unix time among them may have.
    span: Option<(i64, i64)>,
    /// Whether a small number may be a spreadsheet's count of days.
    has_days: bool,
    is_own_form: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Numbers {
    /// So many a second.
    Unix(i64),
    /// Most are no plausible time, as in a log that only numbers its steps. They count as in the API.
    Any,
}

impl TimeFormat {
    /// By the column's sample alone, which may leave the order open.
    pub fn guess(column: &Column, table: &Table, order: Option<DateOrder>) -> Self {
        let is_date = column.name.text.to_ascii_lowercase().contains("date");
        let (mut units, mut dates, mut days, mut others) = ([0; 4], 0, 0, 0);
        let digits = if table.is_own_form { Digits::Plain } else { Digits::of(column) };
        let sample = Vec::from_iter(column.sample.iter().map(|text| digits.respell(text)));
        for text in sample.iter().map(|text| &**text) {
            match text.parse::<f64>() {
                Err(_) => dates += usize::from(date(text, true).is_some()),
                Ok(_) if order == Some(DateOrder::YearFirst) && with_full_year(text).is_some() => {
                    dates += 1
                }
                Ok(_)
                    if date_in_digits(text.strip_suffix(".0").unwrap_or(text), false).is_some() =>
                {
                    dates += 1
                }
                Ok(number) => match unit_of(number) {
                    Some(unit) => units[unit] += 1,
                    None if PLAUSIBLE_DAYS.contains(&number) => days += 1,
                    None => others += usize::from(number != 0.0),
                },
            }
        }
        let unix: usize = units.iter().sum();
        let has_days = is_date || !table.is_own_form && days > 0 && days >= unix + dates + others;
        let (plausible, others) =
            if has_days { (unix + dates + days, others) } else { (unix + dates, others + days) };
        let unit = (0..units.len()).rev().max_by_key(|&unit| units[unit]).unwrap_or(0);
        let numbers =
            if others > plausible { Numbers::Any } else { Numbers::Unix(PER_SECOND[unit]) };
        let order = order.or_else(|| shown_order(sample.iter().map(|text| &**text)));
        let seconds = sample.iter().filter_map(|text| {
            let by_digits = || Some(date_in_digits(text, false)?.as_second());
            second(text, Some(Convention::PointOrDay)).or_else(by_digits)
        });
        let seconds = Vec::from_iter(seconds.filter(|second| *second > 0));
        let span = (seconds.iter().min().zip(seconds.iter().max()))
            .map(|(first, last)| (first - YEAR_SECONDS, last + YEAR_SECONDS))
            .filter(|_| seconds.len() > unix && !table.is_own_form);
        Self { order, digits, numbers, span, has_days, is_own_form: table.is_own_form }
    }

    /// Fails if the column has no times, or leaves the order of its dates open.
    pub fn settle(column: &Column, table: &Table, given: Option<DateOrder>) -> Result<Self> {
        let mut format = Self::guess(column, table, given);
        if given.is_none() && !table.is_own_form {
            refuse_year_first(column, format.order)?;
        }
        if !table.is_own_form && column.share(|text| format.is_unreadable(text)) == 1.0 {
            bail!(
                "{} has no times that can be read, such as {}. Name another column with \
                 --time-field, or import no times with --time-field none",
                quoted(&column.name.text),
                quoted(&column.sample[0])
            );
        }
        let digits = format.digits;
        let is_open =
            |text: &str| date(&digits.respell(text), true).is_some_and(|date| date.is_ambiguous());
        if format.order.is_some() || column.share(is_open) == 0.0 {
            return Ok(format);
        }
        let mut first_open = None;
        for row in table.rows() {
            let row = row?;
            let Some(text) = row.text(column) else { continue };
            format.order = shown_order([&*digits.respell(&text)].into_iter());
            if format.order.is_some() {
                return Ok(format);
            }
            first_open =
                first_open.or_else(|| is_open(&text).then(|| (row.line, text.to_string())));
        }
        let Some((line, cell)) = first_open else { return Ok(format) };
        let or_year = if with_full_year(&cell).is_some() {
            ", or the year with --date-order ymd"
        } else {
            ""
        };
        bail!("line {line}: {}{or_year}", ambiguous_date(&cell))
    }

    /// Whether its numbers are mostly no real times.
    pub fn counts_steps(&self) -> bool {
        self.numbers == Numbers::Any
    }

    pub fn is_unreadable(&self, text: &str) -> bool {
        self.read(text).is_err() && self.possible(text).next().is_none()
    }

    /// `None` if the text stands for no time.
    pub fn read(&self, text: &str) -> Result<Option<FileTime>> {
        let text = &*self.digits.respell(text);
        if is_blank(text) || text.starts_with("0000-00-00") {
            return Ok(None);
        }
        let in_full =
            (self.order == Some(DateOrder::YearFirst)).then(|| with_full_year(text)).flatten();
        let time = match (in_full, plain_number(text)) {
            (Some(in_full), _) => self.read_date(&in_full)?,
            (_, Some(number)) => self.read_number(text, &number)?,
            _ => self.read_date(text)?,
        };
        let is_placeholder = time.at == Timestamp::UNIX_EPOCH && !self.counts_steps()
            || !REAL_SECONDS.contains(&time.at.as_second());
        Ok((self.is_own_form || !is_placeholder).then_some(time))
    }

    /// Each time that the text may stand for, in Unix milliseconds.
    pub fn possible(&self, text: &str) -> impl Iterator<Item = i64> {
        let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
        orders.into_iter().filter_map(move |order| {
            let format = Self { order: self.order.or(Some(order)), ..*self };
            Some(format.read(text).ok()??.at.as_millisecond())
        })
    }

    fn read_date(&self, text: &str) -> Result<FileTime> {
        let unreadable = || {
            format!(
                "the time {} is not RFC 3339 or another usual date; if another column has one, pass --time-field",
                quoted(text)
            )
        };
        let readings = date(text, true).with_context(unreadable)?;
        let convention = self.order.and_then(DateOrder::convention);
        let iso = readings.under(convention).with_context(|| match convention {
            None => ambiguous_date(text),
            Some(_) => format!(
                "{} has its day and month in another order than the other rows or --date-order",
                quoted(text)
            ),
        })?;
        let at = time::date(&iso).with_context(unreadable)?;
        Ok(FileTime {
            at: Timestamp::from_millisecond(at.as_millisecond())?,
            is_local: !time::has_offset(&iso),
        })
    }

    fn read_number(&self, text: &str, number: &serde_json::Value) -> Result<FileTime> {
        let float = number.as_f64().unwrap_or_default();
        let is_day = self.has_days && (PLAUSIBLE_DAYS.contains(&float) || !self.counts_steps());
        if let Some(at) = date_in_digits(text.strip_suffix(".0").unwrap_or(text), is_day) {
            return Ok(FileTime { at, is_local: true });
        }
        let is_near = |&unit: &i64| {
            self.span.is_none_or(|(first, last)| (first..=last).contains(&(float as i64 / unit)))
        };
        let own = unit_of(float).map(|unit| PER_SECOND[unit]).filter(is_near);
        let at = match (self.numbers, own) {
            (Numbers::Unix(unit), Some(own)) if unit == own && unit > 1000 => {
                let count = text.parse::<i64>().unwrap_or(float as i64);
                Timestamp::from_millisecond(count / (unit / 1000))?
            }
            // The API takes seconds and milliseconds alike.
            (Numbers::Unix(..=1000), Some(..=1000)) | (Numbers::Any, _) => time::instant(number)?,
            _ if self.is_own_form || float == 0.0 => time::instant(number)?,
            _ => bail!("the time {} does not fit the other times of its column", quoted(text)),
        };
        Ok(FileTime { at, is_local: false })
    }
}

fn second(text: &str, convention: Option<Convention>) -> Option<i64> {
    let iso = date(text, true)?.preferring(convention)?;
    Some(time::date(&iso)?.as_second())
}

/// An index into [`PER_SECOND`].
fn unit_of(number: f64) -> Option<usize> {
    PER_SECOND.iter().position(|&unit| PLAUSIBLE_SECONDS.contains(&(number / unit as f64)))
}

/// The order that most of the cells which fit only one have. Of two as common, the first.
fn shown_order<'a>(cells: impl Iterator<Item = &'a str>) -> Option<DateOrder> {
    let only = |text: &str| date(text.trim(), true).as_ref().and_then(Readings::only);
    let shown = Vec::from_iter(cells.filter_map(only));
    let count = |one: &&Convention| shown.iter().filter(|other| other == one).count();
    shown.iter().rev().max_by_key(count).map(|&convention| convention.into())
}

/// `26/01/31` is also a day in 2031. The year comes last if only then no date lies ahead, or if
/// the dates lie closer together that way, or as close and later.
fn refuse_year_first(column: &Column, order: Option<DateOrder>) -> Result<()> {
    let span = |seconds: Option<Vec<i64>>| {
        let seconds = seconds?;
        Some((*seconds.iter().min()?, *seconds.iter().max()?))
    };
    let cells = column.sample.iter().map(|text| text.trim());
    let cells = Vec::from_iter(cells.filter(|text| with_full_year(text).is_some()));
    let year_first = span(cells.iter().map(|text| second(&with_full_year(text)?, None)).collect());
    let Some((first, last)) = year_first.filter(|_| cells.len() * 10 >= column.sample.len() * 9)
    else {
        return Ok(());
    };
    let convention = order.and_then(DateOrder::convention).or(Some(Convention::PointOrDay));
    let year_last = span(cells.iter().map(|text| second(text, convention)).collect());
    let tomorrow = Timestamp::now().as_second() + DAY_SECONDS;
    let cell = quoted(cells[0]);
    match year_last {
        None if last > tomorrow => Ok(()),
        None => bail!(
            "{cell} may be a date with its year first; if so pass --date-order ymd, and if it is \
             no time --time-field none"
        ),
        Some((from, to))
            if to <= tomorrow && (last > tomorrow || (to - from, last) < (last - first, to)) =>
        {
            Ok(())
        }
        Some(_) => bail!(
            "{cell} may have the year first or last; say which with --date-order ymd, --date-order \
             dmy or --date-order mdy"
        ),
    }
}
