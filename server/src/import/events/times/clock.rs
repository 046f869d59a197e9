//! A column with the time of day, which stands beside a column of days.

use anyhow::{Context, Result};

use super::format::FileTime;
use super::respell::is_digits;
use crate::catalog::time;
use crate::error::quoted;
use crate::import::events::table::{Column, Table, TableRow};
use crate::import::spelling::clock_time;

const HOUR_WORDS: &str = "hour hr stunde";
/// What Access, spreadsheets and data frames write before a time that has no day.
const NO_DAYS: [&str; 7] =
    ["0 days", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01", "12/30/1899", "30.12.1899"];

#[derive(Clone, Copy)]
pub struct Clock<'a> {
    pub column: &'a Column,
    /// Beside a column of hours.
    pub minutes: Option<&'a Column>,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `9:30 PM`, or a spreadsheet's fraction of a day.
    Usual,
    /// `21`
    Hours,
    /// `2130` or `21.30`
    Minutes,
    /// `213000`
    Seconds,
    /// In seconds, as Parquet has it.
    SinceMidnight,
}

impl<'a> Clock<'a> {
    /// A number may as well be a duration, so the whole column must look like times of day.
    pub fn of(column: &'a Column, table: &'a Table) -> Option<Self> {
        let fit = |form: Form| column.share(|text| form.read(text).is_some());
        let from = |bytes: usize| column.share(|text| text.len() >= bytes);
        let is_daytime = |text: &str| text.parse().is_ok_and(|second: f64| second >= 4.0 * 3600.0);
        let form = if column.share(|text| text != "0" && Form::Usual.read(text).is_some()) >= 0.5 {
            Form::Usual
        } else if column.name.has_word(HOUR_WORDS) && fit(Form::Hours) >= 0.9 {
            Form::Hours
        } else if fit(Form::Minutes) >= 0.95 && from(3) >= 0.9 && from(4) >= 0.5 {
            Form::Minutes
        } else if fit(Form::Seconds) >= 0.95 && from(6) > 0.0 {
            Form::Seconds
        } else if fit(Form::SinceMidnight) == 1.0
            && fit(Form::Seconds) < 1.0
            && column.share(is_daytime) >= 0.5
        {
            Form::SinceMidnight
        } else {
            return None;
        };
        let minutes =
            table.columns.iter().find(|other| form == Form::Hours && other.name.is("minute"));
        Some(Self { column, minutes, form })
    }

    pub fn add_to(&self, day: FileTime, row: &TableRow) -> Result<FileTime> {
        let Some(text) = row.text(self.column) else { return Ok(day) };
        let clock = match self.minutes.and_then(|minutes| row.text(minutes)) {
            Some(minutes) => Form::Minutes.read(&format!("{text}{minutes:0>2}")),
            None => self.form.read(&text),
        };
        let joined = clock.and_then(|clock| {
            let iso = format!("{}{clock}", day.at.strftime("%F"));
            Some(FileTime { at: time::date(&iso)?, is_local: !time::has_offset(&iso) })
        });
        joined.with_context(|| format!("{} is no time of day", quoted(&text)))
    }
}

impl Form {
    /// Such as `T21:30:00`.
    fn read(self, text: &str) -> Option<String> {
        let text = text.trim();
        let digits = |text: &str| text.parse::<u32>().ok().filter(|_| is_digits(text));
        let whole = || digits(text.strip_suffix(".0").unwrap_or(text));
        let part_of = |all: f64| {
            let number = text.parse().ok().filter(|number| (0.0..all).contains(number))?;
            let second = ((number / all * 86_400.0).round() as u32).min(86_399);
            Some([second / 3600, second / 60 % 60, second % 60])
        };
        let [hour, minute, second] = match self {
            Self::Usual if text.contains(':') => {
                let bare = NO_DAYS.iter().find_map(|day| text.strip_prefix(day)).unwrap_or(text);
                return clock_time(bare.trim_start_matches([' ', 'T']))
                    .filter(|clock| time::date(&format!("2000-01-01{clock}")).is_some());
            }
            Self::Usual => part_of(1.0)?,
            Self::Hours => [whole()?, 0, 0],
            Self::Minutes => match text.split_once('.').filter(|(_, minute)| minute.len() == 2) {
                Some((hour, minute)) => [digits(hour)?, digits(minute)?, 0],
                None => whole().map(|number| [number / 100, number % 100, 0])?,
            },
            Self::Seconds => whole().map(|all| [all / 10_000, all / 100 % 100, all % 100])?,
            Self::SinceMidnight => part_of(86_400.0)?,
        };
        (hour < 24 && minute < 60 && second < 60)
            .then(|| format!("T{hour:02}:{minute:02}:{second:02}"))
    }
}
