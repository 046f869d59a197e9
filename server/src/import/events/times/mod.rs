//! Finds the most precise time that a file has, and reads it.

mod format;

use anyhow::{Context, Result, bail};
pub use format::{FileTime, TimeFormat};

use super::OptionalField;
use super::layout::{Chooser, flag};
use super::table::{Column, Name, Table, TableRow};
use crate::catalog::time;
use crate::error::quoted;
use crate::import::spelling::{DateOrder, clock_time, date};

pub const USUAL_NAMES: &str = "time timestamp eventtime datetime createdat unixreviewtime invoicedate \
    orderdate purchasedate eventdate transactiondate date ts";
const TIME_WORDS: &str = "time timestamp date datetime ts dt at on when epoch day datum zeit fecha";
const EVENT_WORDS: &str =
    "created event order ordered purchase purchased placed add added occurred";
/// Such a time is near the event's, or belongs to something else, and serves only if there is no other.
const SECOND_BEST: &str = "updated modified upd paid shipped ship shipping delivered delivery fulfilled \
    completed closed processed received sent original loaded ingested end customer user product";
const NO_EVENTS: &str = "birth birthday dob release released published first last previous signup \
    registered registration joined since expires expiry due cancelled canceled refunded deleted exported";
const CLOCK_WORDS: &str = "time hour clock uhrzeit zeit heure hora ora tijd";
const NO_CLOCKS: &str = "watch watched dwell play spent duration session delivery pickup";
const COMPARED_ROWS: u32 = 50;
const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
/// A day, and the most that a time zone is off.
const SAME_DAY: i64 = DAY + 14 * 60 * MINUTE;

pub struct TimeColumns<'a> {
    pub column: &'a Column,
    /// The time of day, if `column` has only days.
    pub clock: Option<&'a Column>,
    pub format: TimeFormat,
}

/// How much a name suggests the time of an event, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Usual(usize),
    OfEvent,
    OfTime,
    Unnamed,
    SecondBest,
}

struct Candidate<'a> {
    column: &'a Column,
    format: TimeFormat,
    rank: Rank,
    /// In milliseconds: a day, a minute, a second or 1.
    step: i64,
}

impl<'a> TimeColumns<'a> {
    pub fn choose(chooser: &mut Chooser<'a>, order: Option<DateOrder>) -> Result<Option<Self>> {
        let (table, field) = (chooser.table, &chooser.fields.time);
        let named = chooser.named(field);
        let named_clock = named.filter(|column| has_clocks(column));
        let (column, clock) = match (field, named) {
            (OptionalField::Ignored, _) => return Ok(None),
            (_, Some(column)) if named_clock.is_none() => (column, None),
            _ => {
                let usual = chooser.best(|column| column.name.rank(USUAL_NAMES));
                let beats_usual =
                    |best: &Candidate| best.rank <= Rank::OfTime || usual.is_none_or(has_clocks);
                match (most_precise(chooser, order)?.filter(beats_usual), named.or(usual)) {
                    (Some(best), _) if best.step == DAY => {
                        let is_clock =
                            |column: &&Column| names_clock(&column.name) && has_clocks(column);
                        (best.column, named_clock.or_else(|| chooser.free().find(is_clock)))
                    }
                    (Some(best), _) => (best.column, None),
                    // Its cells will say what is wrong with them.
                    (None, Some(column)) => (column, None),
                    (None, None) => return Ok(None),
                }
            }
        };
        let format = TimeFormat::settle(column, table, order)?;
        let name = quoted(&column.name.text);
        if format.counts_steps() && named.is_none() && column.name.has_word("date") {
            bail!(
                "{name} has numbers that are no dates, such as {}. To read them as Unix seconds pass \
                 {}, or to import no times --time-field none",
                quoted(&column.sample[0]),
                flag("time", column)
            );
        }
        if format.counts_steps() && !table.is_own_form {
            chooser.warnings.push(format!(
                "{name} has numbers that are no recent times. They keep the events in order, and are \
                 read as Unix seconds; to import no times, pass --time-field none"
            ));
        }
        chooser.take([column].into_iter().chain(clock));
        Ok(Some(Self { column, clock, format }))
    }

    pub fn columns(&self) -> impl Iterator<Item = &'a Column> + use<'a> {
        [self.column].into_iter().chain(self.clock)
    }

    pub fn read(&self, row: &TableRow) -> Result<Option<FileTime>> {
        let day = match (row.cell(self.column), row.text(self.column)) {
            (Some(list @ serde_json::Value::Array(_)), _) => self.format.read(&list.to_string())?,
            (_, Some(text)) => self.format.read(&text)?,
            _ => None,
        };
        let (Some(day), Some(text)) = (day, self.clock.and_then(|clock| row.text(clock))) else {
            return Ok(day);
        };
        let joined = clock_in(&text).and_then(|clock| {
            let iso = format!("{}{clock}", day.at.strftime("%F"));
            Some(FileTime { at: time::date(&iso)?, is_local: !time::has_offset(&iso) })
        });
        joined.map(Some).with_context(|| format!("{} is no time of day", quoted(&text)))
    }
}

pub fn is_named(name: &Name) -> bool {
    name.is(USUAL_NAMES)
}

/// The best by its name, unless another has the same times more precisely.
fn most_precise<'a>(
    chooser: &Chooser<'a>,
    order: Option<DateOrder>,
) -> Result<Option<Candidate<'a>>> {
    let table = chooser.table;
    let mut all =
        Vec::from_iter(chooser.free().filter_map(|column| Candidate::new(column, table, order)));
    all.sort_by_key(|candidate| candidate.rank);
    let mut all = all.into_iter();
    let Some(mut best) = all.next() else { return Ok(None) };
    let first_rank = best.rank;
    for other in all.filter(|other| other.rank < Rank::SecondBest || first_rank == Rank::SecondBest)
    {
        let is_finer = other.step < best.step && other.column.filled * 10 >= best.column.filled * 9;
        let is_rival = other.rank == first_rank && !matches!(first_rank, Rank::Usual(_));
        if !is_finer && !is_rival {
            continue;
        }
        let gap = typical_gap(table, &best, &other)?;
        if is_rival && gap > SAME_DAY {
            bail!(
                "{} and {} may each be the time of an event; choose with {} or {}",
                quoted(&best.column.name.text),
                quoted(&other.column.name.text),
                flag("time", best.column),
                flag("time", other.column)
            );
        }
        if is_finer && gap <= if best.step == DAY { SAME_DAY } else { best.step } {
            best = other;
        }
    }
    Ok(Some(best))
}

/// How far apart the two times are at most, in nine rows out of ten.
fn typical_gap(table: &Table, one: &Candidate, other: &Candidate) -> Result<i64> {
    let mut gaps = Vec::new();
    for row in table.some_rows(COMPARED_ROWS) {
        let row = row?;
        let (Some(ones), Some(others)) = (row.text(one.column), row.text(other.column)) else {
            continue;
        };
        let gaps_to = |time: i64| other.format.possible(&others).map(move |own| (own - time).abs());
        gaps.extend(one.format.possible(&ones).flat_map(gaps_to).min());
    }
    gaps.sort_unstable();
    Ok(gaps.get(gaps.len() * 9 / 10).copied().unwrap_or(i64::MAX))
}

impl<'a> Candidate<'a> {
    /// `None` unless at least half of the cells are real times.
    fn new(column: &'a Column, table: &Table, order: Option<DateOrder>) -> Option<Self> {
        let name = &column.name;
        let has_dates = || column.share(|text| date(text, false).is_some()) >= 0.9;
        let rank = match name.rank(USUAL_NAMES) {
            Some(rank) => Rank::Usual(rank),
            None if name.has_word(NO_EVENTS) || column.has_lists => return None,
            None if !name.has_word(TIME_WORDS) && !has_dates() => return None,
            None if name.has_word(SECOND_BEST) => Rank::SecondBest,
            None if name.has_word(EVENT_WORDS) => Rank::OfEvent,
            None if name.has_word(TIME_WORDS) => Rank::OfTime,
            None => Rank::Unnamed,
        };
        let format = TimeFormat::guess(column, table, order);
        let times =
            Vec::from_iter(column.sample.iter().filter_map(|text| format.possible(text).next()));
        let is_step = |step: &i64| times.iter().all(|time| time % step == 0);
        let step = [DAY, MINUTE, 1000].into_iter().find(is_step).unwrap_or(1);
        let unread = column
            .share(|text| format.read(text).is_err() && format.possible(text).next().is_none());
        (!times.is_empty() && unread <= 0.5 && !format.counts_steps()).then_some(Self {
            column,
            format,
            rank,
            step,
        })
    }
}

fn names_clock(name: &Name) -> bool {
    (name.has_word(CLOCK_WORDS) || name.is(USUAL_NAMES))
        && ![NO_CLOCKS, NO_EVENTS].iter().any(|words| name.has_word(words))
}

fn has_clocks(column: &Column) -> bool {
    column.share(|text| text != "0" && clock_in(text).is_some()) >= 0.5
}

/// Such as `9:30 PM`, `213000` or a spreadsheet's fraction of a day, as `T21:30:00`.
fn clock_in(text: &str) -> Option<String> {
    if text.len() == 6 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return clock_in(&format!("{}:{}:{}", &text[..2], &text[2..4], &text[4..]));
    }
    let Ok(fraction) = text.parse::<f64>() else {
        return clock_time(text.trim())
            .filter(|clock| time::date(&format!("2000-01-01{clock}")).is_some());
    };
    let second = ((fraction * 86_400.0).round() as u32).min(86_399);
    (0.0..1.0)
        .contains(&fraction)
        .then(|| format!("T{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60))
}
