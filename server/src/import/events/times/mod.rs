//! Finds the most precise time that a file has, and reads it.

mod candidate;
mod clock;
mod format;
mod respell;

use anyhow::{Result, bail};
pub use candidate::USUAL_NAMES;
pub use format::{FileTime, TimeFormat};

use self::candidate::{
    Candidate, DAY, NO_EVENTS, Rank, SAME_DAY, TIME_WORDS, in_words, most_precise,
};
use self::clock::Clock;
use super::OptionalField;
use super::layout::{Chooser, flag};
use super::table::{Column, Name, TableRow};
use crate::error::quoted;
use crate::import::spelling::DateOrder;

const CLOCK_WORDS: &str = "time hour hr clock uhrzeit stunde zeit heure hora ora tijd";
const NO_CLOCKS: &str = "watch watched dwell play spent duration session delivery pickup zone";

pub struct TimeColumns<'a> {
    pub column: &'a Column,
    /// If `column` has only years.
    month_and_day: Option<[&'a Column; 2]>,
    /// If the others give only days.
    clock: Option<Clock<'a>>,
    pub format: TimeFormat,
}

impl<'a> TimeColumns<'a> {
    pub fn choose(chooser: &mut Chooser<'a>, order: Option<DateOrder>) -> Result<Option<Self>> {
        let (table, field) = (chooser.table, &chooser.fields.time);
        if *field == OptionalField::Ignored {
            return Ok(None);
        }
        let named = chooser.named(field);
        let all = candidates(chooser, named, order)?;
        let is_candidate = |column: &Column| all.iter().any(|one| one.column.at == column.at);
        let clock_in = |column| Clock::of(column, table).filter(|_| !is_candidate(column));
        let named_clock = named.and_then(clock_in);
        let usual = chooser.best(|column| column.name.rank(USUAL_NAMES));
        let best = match named.is_some() && named_clock.is_none() {
            true => None,
            false => most_precise(&all, table)?.filter(|best| {
                best.rank <= Rank::OfTime || usual.is_none_or(|usual| clock_in(usual).is_some())
            }),
        };
        let parts = date_parts(chooser).filter(|_| named.is_none() || named_clock.is_some());
        let (column, month_and_day, has_days) = match (best, parts, named.or(usual)) {
            (Some(best), ..) if best.rank <= Rank::OfTime || parts.is_none() => {
                match named.filter(|_| best.step < DAY) {
                    Some(named) => (named, None, false),
                    None => (best.column, None, best.step == DAY),
                }
            }
            (_, Some([year, month, day]), _) => (year, Some([month, day]), true),
            // Its cells will say what is wrong with them.
            (_, _, Some(column)) => (column, None, false),
            _ => {
                chooser.warnings.extend(unused_time(chooser, &all));
                return Ok(None);
            }
        };
        let is_clock =
            |other: &&Column| has_days && names_clock(&other.name) && !is_candidate(other);
        let clocks = Vec::from_iter(chooser.free().filter(is_clock));
        let clock = (named_clock.filter(|_| has_days))
            .or_else(|| clocks.iter().find_map(|column| clock_in(column)));
        if let (None, Some(unread)) = (clock, clocks.iter().find(|column| column.filled > 0)) {
            chooser.warnings.push(format!(
                "the events have only their day, since such as {} in {} is not clearly a time of day",
                quoted(&unread.sample[0]),
                quoted(&unread.name.text)
            ));
        }
        let format = match month_and_day {
            Some(_) => TimeFormat::guess(column, table, None),
            None => settle(chooser, column, order)?,
        };
        let found = Self { column, month_and_day, clock, format };
        chooser.take(found.columns());
        Ok(Some(found))
    }

    pub fn columns(&self) -> impl Iterator<Item = &'a Column> + use<'a> {
        let clock = self.clock.into_iter().flat_map(|clock| [Some(clock.column), clock.minutes]);
        [self.column]
            .into_iter()
            .chain(self.month_and_day.into_iter().flatten())
            .chain(clock.flatten())
    }

    pub fn read(&self, row: &TableRow) -> Result<Option<FileTime>> {
        let day = match (row.cell(self.column), row.text(self.column), self.month_and_day) {
            (Some(list @ serde_json::Value::Array(_)), ..) => {
                self.format.read(&list.to_string())?
            }
            (_, Some(year), Some(rest)) => {
                let [month, day] = rest.map(|column| row.text(column).unwrap_or_default());
                let parts =
                    [&*year, &*month, &*day].map(|part| part.strip_suffix(".0").unwrap_or(part));
                self.format.read(&parts.join("-"))?
            }
            (_, Some(text), _) => self.format.read(&text)?,
            _ => None,
        };
        match (day, self.clock) {
            (Some(day), Some(clock)) => clock.add_to(day, row).map(Some),
            _ => Ok(day),
        }
    }
}

pub fn is_named(name: &Name) -> bool {
    name.is(USUAL_NAMES)
}

/// The best first.
fn candidates<'a>(
    chooser: &Chooser<'a>,
    named: Option<&'a Column>,
    order: Option<DateOrder>,
) -> Result<Vec<Candidate<'a>>> {
    let (table, mut kept) = (chooser.table, Vec::new());
    let columns = chooser.free().chain(named);
    let mut all = Vec::from_iter(columns.filter_map(|column| Candidate::new(column, table, order)));
    all.sort_by_key(|candidate| candidate.rank);
    // 36000 is a day of 1998 to a spreadsheet, but beside another day it is ten o'clock.
    let may_be_clock = |one: &Candidate| {
        in_words(&one.column.name).has_word(CLOCK_WORDS) && Clock::of(one.column, table).is_some()
    };
    let days =
        all.iter().find(|one| one.step == DAY && one.rank < Rank::SecondBest && !may_be_clock(one));
    for one in &all {
        match days.filter(|_| may_be_clock(one)) {
            Some(days) if one.gap_to(days, table)? > Some(SAME_DAY) => {}
            _ => kept.push(*one),
        }
    }
    Ok(kept)
}

/// The year, the month and the day, as partitions have them.
fn date_parts<'a>(chooser: &Chooser<'a>) -> Option<[&'a Column; 3]> {
    let part = |names: &str, least: f64, most: f64| {
        let fits = |text: &str| text.parse().is_ok_and(|number| (least..=most).contains(&number));
        chooser.free().find(|column| column.name.is(names) && column.share(fits) >= 0.9)
    };
    Some([
        part("year jahr", 1970.0, 2100.0)?,
        part("month monat", 1.0, 12.0)?,
        part("day tag", 1.0, 31.0)?,
    ])
}

fn settle(chooser: &mut Chooser, column: &Column, order: Option<DateOrder>) -> Result<TimeFormat> {
    let format = TimeFormat::settle(column, chooser.table, order)?;
    let name = quoted(&column.name.text);
    if format.counts_steps() && chooser.fields.time.name().is_none() && column.name.has_word("date")
    {
        bail!(
            "{name} has numbers that are no dates, such as {}. To read them as Unix seconds pass \
             {}, or to import no times --time-field none",
            quoted(&column.sample[0]),
            flag("time", column)
        );
    }
    if format.counts_steps() && !chooser.table.is_own_form {
        chooser.warnings.push(format!(
            "{name} has numbers that are no recent times. They keep the events in order, and are \
             read as Unix seconds; to import no times, pass --time-field none"
        ));
    }
    Ok(format)
}

/// A warning for a file whose events get no time, if a column seems to have one.
fn unused_time(chooser: &Chooser, all: &[Candidate]) -> Option<String> {
    if let Some(Candidate { column, .. }) = all.first() {
        let (name, flag) = (quoted(&column.name.text), flag("time", column));
        return Some(format!("the events have no time; if {name} is theirs, pass {flag}"));
    }
    let column = chooser.free().find(|column| {
        let name = in_words(&column.name);
        let has_digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).count() >= 5;
        (name.has_word(TIME_WORDS) || name.has_word("created placed"))
            && !name.has_word(NO_CLOCKS)
            && column.share(has_digits) > 0.5
    })?;
    Some(format!(
        "the events have no time, since such as {} in {} cannot be read as one",
        quoted(&column.sample[0]),
        quoted(&column.name.text)
    ))
}

fn names_clock(name: &Name) -> bool {
    let name = in_words(name);
    (name.has_word(CLOCK_WORDS) || name.is(USUAL_NAMES))
        && ![NO_CLOCKS, NO_EVENTS].iter().any(|words| name.has_word(words))
}
