//! The columns that have times, and which of them is the event's.

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::format::TimeFormat;
use super::respell::Digits;
use crate::error::quoted;
use crate::import::events::layout::{flag, items};
use crate::import::events::table::{Column, Name, Table};
use crate::import::spelling::{DateOrder, date};

pub const USUAL_NAMES: &str = "time timestamp eventtime datetime createdat unixreviewtime invoicedate \
    orderdate purchasedate eventdate transactiondate date ts";
pub const TIME_WORDS: &str =
    "time timestamp date datetime ts dt at on when epoch day datum zeit fecha";
/// These may end a name that has no breaks between its words.
const ENDINGS: [&str; 5] = ["timestamp", "datetime", "update", "time", "date"];
const EVENT_WORDS: &str = "event order ordered purchase purchased bought placed occurred viewed clicked \
    rated watched played";
/// The record may be the event's, the user's or the item's.
const RECORD_WORDS: &str = "created create add added";
/// Such a time is near the event's, or belongs to something else, and serves only if there is no other.
const SECOND_BEST: &str = "updated update modified upd paid shipped ship shipping delivered delivery \
    fulfilled completed closed processed received sent original loaded ingested end last customer user \
    account product";
pub const NO_EVENTS: &str = "birth birthday dob release released published first previous signup login \
    registered registration joined since expires expiry due cancelled canceled refunded deleted exported";
/// Their numbers may look like Unix times by chance.
const NO_TIMES: &str = "number no nr code key ref reference hash phone tel mobile amount price total \
    value revenue count size bytes views";
const UTC_WORDS: &str = "utc gmt";
const SECONDS_AT_2000: f64 = 946_684_800.0;
const COMPARED_ROWS: u32 = 50;
const MINUTE: i64 = 60_000;
pub const DAY: i64 = 24 * 60 * MINUTE;
const MOST_OFFSET: i64 = 14 * 60 * MINUTE;
pub const SAME_DAY: i64 = DAY + MOST_OFFSET;
/// An order and its invoice may lie this far apart.
const SAME_ORDER: i64 = 60 * DAY;

/// How much a name suggests the time of an event, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Usual(usize),
    OfEvent,
    OfTime,
    Unnamed,
    SecondBest,
    OfNoEvent,
}

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub column: &'a Column,
    format: TimeFormat,
    pub rank: Rank,
    /// In milliseconds: a day, a minute, a second or 1.
    pub step: i64,
}

impl<'a> Candidate<'a> {
    /// `None` unless at least half of the cells are real times.
    pub fn new(column: &'a Column, table: &Table, order: Option<DateOrder>) -> Option<Self> {
        let name = &in_words(&column.name);
        let is_of_event = name.has_word(EVENT_WORDS) || name.has_word(RECORD_WORDS);
        let has_dates = || {
            column.share(|text| date(&Digits::Plain.respell(text), is_of_event).is_some()) >= 0.9
        };
        // Firestore and Protocol Buffers keep the fraction of a second apart.
        let is_fraction =
            name.ends_in("nanos nanoseconds") && column.share(|text| text.len() > 9) == 0.0;
        let rank = match name.rank(USUAL_NAMES) {
            Some(rank) => Rank::Usual(rank),
            None if column.has_lists || is_fraction => return None,
            None if !name.has_word(TIME_WORDS) && !has_dates() && !has_unix_times(column) => {
                return None;
            }
            None if name.has_word(NO_EVENTS) => Rank::OfNoEvent,
            None if name.has_word(SECOND_BEST) => Rank::SecondBest,
            None if is_of_event => Rank::OfEvent,
            None if name.has_word(TIME_WORDS) => Rank::OfTime,
            None => Rank::Unnamed,
        };
        let format = TimeFormat::guess(column, table, order);
        let times =
            Vec::from_iter(column.sample.iter().filter_map(|text| format.possible(text).next()));
        let is_step = |step: &i64| times.iter().all(|time| time % step == 0);
        let step = [DAY, MINUTE, 1000].into_iter().find(is_step).unwrap_or(1);
        let unread = column.share(|text| format.is_unreadable(text));
        (!times.is_empty() && unread <= 0.5 && !format.counts_steps()).then_some(Self {
            column,
            format,
            rank,
            step,
        })
    }

    /// How far apart the two times are at most, in nine rows out of ten. `None` if no row has both.
    pub fn gap_to(&self, other: &Self, table: &Table) -> Result<Option<i64>> {
        let mut gaps = Vec::new();
        for row in table.some_rows(COMPARED_ROWS) {
            let row = row?;
            let (Some(ones), Some(others)) = (row.text(self.column), row.text(other.column)) else {
                continue;
            };
            let gaps_to =
                |time: i64| other.format.possible(&others).map(move |own| (own - time).abs());
            gaps.extend(self.format.possible(&ones).flat_map(gaps_to).min());
        }
        gaps.sort_unstable();
        Ok(gaps.get(gaps.len() * 9 / 10).copied())
    }

    fn is_local(&self) -> bool {
        let has_offset =
            |text: &str| matches!(self.format.read(text), Ok(Some(time)) if !time.is_local);
        self.column.share(has_offset) < 0.5
    }

    fn is_named(&self, words: &str) -> bool {
        in_words(&self.column.name).has_word(words)
    }
}

/// The best by its name, unless another has the same times more precisely, or in UTC. `all` are sorted.
pub fn most_precise<'a>(all: &[Candidate<'a>], table: &Table) -> Result<Option<Candidate<'a>>> {
    let Some((first, others)) = all.split_first().filter(|(first, _)| first.rank < Rank::OfNoEvent)
    else {
        return Ok(None);
    };
    let (mut best, is_usual) = (first, matches!(first.rank, Rank::Usual(_)));
    for other in others.iter().filter(|other| other.rank <= first.rank.max(Rank::Unnamed)) {
        let is_full = other.column.filled * 10 >= best.column.filled * 9;
        let is_finer = is_full && other.step < best.step;
        let is_in_utc = is_full
            && other.step <= best.step
            && other.is_named(UTC_WORDS)
            && !best.is_named(UTC_WORDS);
        let is_rival = match is_usual {
            true => {
                is_full
                    && other.rank <= Rank::OfEvent
                    && (first.is_named(RECORD_WORDS) || !other.is_named(RECORD_WORDS))
            }
            false => other.rank == first.rank,
        };
        if !is_finer && !is_in_utc && !is_rival {
            continue;
        }
        let gap = best.gap_to(other, table)?;
        let is_within = |most: i64| gap.is_some_and(|gap| gap <= most);
        if is_rival && if is_usual { gap > Some(SAME_ORDER) } else { !is_within(SAME_DAY) } {
            bail!(
                "{} and {} may each be the time of an event; choose with {} or {}",
                quoted(&best.column.name.text),
                quoted(&other.column.name.text),
                flag("time", best.column),
                flag("time", other.column)
            );
        }
        if is_finer && is_within(if best.step == DAY { SAME_DAY } else { best.step })
            || is_in_utc && best.step < DAY && is_within(MOST_OFFSET) && best.is_local()
        {
            best = other;
        }
    }
    Ok(Some(*best))
}

/// `orderdate` as `order date`.
pub fn in_words(name: &Name) -> Name {
    let lower = name.text.to_ascii_lowercase();
    let ending = ENDINGS.iter().find(|ending| lower.ends_with(**ending));
    let (start, ending) = name.text.split_at(lower.len() - ending.map_or(0, |ending| ending.len()));
    Name::new(&if ending.is_empty() { name.text.clone() } else { format!("{start} {ending}") })
}

/// With no name to go by, each must lie between the year 2000 and now.
fn has_unix_times(column: &Column) -> bool {
    let recent = SECONDS_AT_2000..(Timestamp::now().as_millisecond() + DAY) as f64 / 1e3;
    let is_recent = |text: &str| {
        let number = text.parse::<f64>().unwrap_or_default();
        [1.0, 1e3, 1e6, 1e9].iter().any(|unit| recent.contains(&(number / unit)))
    };
    let name = &column.name;
    let is_id = name.has_word("id") || name.text.to_ascii_lowercase().ends_with("id");
    !(is_id || name.has_word(NO_TIMES) || items::is_named(name))
        && column.share(is_recent) > 0.5
        && column.share(|text| text == "0" || is_recent(text)) == 1.0
}
