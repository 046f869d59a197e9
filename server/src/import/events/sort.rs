//! Sorts the rows by user, on disk, numbers those that are identical, and writes the spool.
//!
//! The table's key starts with the user. In that order each of its pages is written once, and not
//! once for every event.

use std::collections::{HashMap, HashSet};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use fs_err::File;
use nextup_index::mapped::MappedMut;
use xxhash_rust::xxh3::xxh3_64;

use super::RatingScale;
use super::mapping::ParsedRow;
use super::options::ImportedRatings;
use crate::catalog::{EARLIEST, Event, EventPosition};
use crate::import::spool::{EventDetails, EventLine, Rating};
use crate::import::{OnImportProgress, Phase};
use crate::store::{ArrayWriter, Strings, StringsWriter};

const NAMES_PER_QUERY: usize = 250;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SortKey {
    /// The start of the user's id, which sorts as the id does, and a hash of all of it.
    user: [u64; 3],
    item: u64,
    digest: i64,
    moment: i64,
    /// NaN if there is none.
    rating: f64,
    file: u32,
    row: u32,
    /// A hash, or 0 if there is none.
    basket: u32,
    has_local_time: u16,
    is_exported: u16,
}

pub struct EventSorter {
    events: StringsWriter,
    keys: ArrayWriter<SortKey>,
    /// For each file so far.
    scales: Vec<Option<RatingScale>>,
}

pub struct SortedEvents {
    events: Strings,
    keys: MappedMut<SortKey>,
    scales: Vec<Option<RatingScale>>,
}

#[derive(Default)]
pub struct UnknownItems {
    pub events: u64,
    pub items: u64,
    pub example: Option<String>,
}

impl EventSorter {
    pub fn create(folder: &Path) -> Result<Self> {
        let events = StringsWriter::create(&folder.join("events"))?;
        Ok(Self { events, keys: ArrayWriter::create(&folder.join("keys"))?, scales: Vec::new() })
    }

    pub fn push(&mut self, row: &ParsedRow, is_exported: bool) -> Result<()> {
        let (event, user) = (&row.event, row.event.user.as_bytes());
        let word = |at: usize| {
            u64::from_be_bytes(std::array::from_fn(|n| *user.get(at + n).unwrap_or(&0)))
        };
        self.events.push(&serde_json::to_string(event)?)?;
        self.keys.push(SortKey {
            user: [word(0), word(8), xxh3_64(user)],
            item: xxh3_64(event.item.as_bytes()),
            digest: event.digest_with(event.weight.filter(|_| row.rating.is_none())),
            moment: event.time.map_or(EARLIEST, |time| time.as_millisecond()),
            rating: row.rating.unwrap_or(f64::NAN),
            file: self.scales.len() as u32,
            row: self.keys.written() as u32,
            basket: event.basket.as_ref().map_or(0, |name| xxh3_64(name.as_bytes()) as u32 | 1),
            has_local_time: row.has_local_time.into(),
            is_exported: is_exported.into(),
        })
    }

    /// With no `scale`, the file's ratings give no weights.
    pub fn end_file(&mut self, scale: Option<RatingScale>) {
        self.scales.push(scale);
    }

    pub fn finish(self) -> Result<SortedEvents> {
        let (events, keys) = (self.events.finish()?, self.keys.finish()?);
        Ok(SortedEvents { events, keys, scales: self.scales })
    }
}

impl SortedEvents {
    /// `known_among` is asked about each item once.
    pub fn unknown_items(
        &mut self,
        known_among: impl Fn(&[String]) -> Result<HashSet<String>>,
    ) -> Result<UnknownItems> {
        self.keys.sort_unstable_by_key(|key| key.item);
        let (mut unknown, mut runs) =
            (UnknownItems::default(), self.keys.chunk_by(|a, b| a.item == b.item));
        loop {
            let some = Vec::from_iter(runs.by_ref().take(NAMES_PER_QUERY));
            if some.is_empty() {
                return Ok(unknown);
            }
            let name = |run: &&[SortKey]| {
                Ok(serde_json::from_str::<Event>(self.events.get(run[0].row))?.item)
            };
            let names: Vec<String> = some.iter().map(name).collect::<Result<_>>()?;
            let known = known_among(&names)?;
            for (name, run) in names.into_iter().zip(some).filter(|(name, _)| !known.contains(name))
            {
                unknown.events += run.len() as u64;
                unknown.items += 1;
                unknown.example.get_or_insert(name);
            }
        }
    }

    pub fn count_ratings(&self) -> Vec<ImportedRatings> {
        let mut counts = Vec::<(RatingScale, [u64; 2])>::new();
        for key in self.keys.iter() {
            let Some(scale) = self.scales[key.file as usize] else { continue };
            let Some(weight) = scale.weight(key.rating) else { continue };
            let at = counts.iter().position(|(known, _)| *known == scale).unwrap_or_else(|| {
                counts.push((scale, [0, 0]));
                counts.len() - 1
            });
            counts[at].1[usize::from(weight < 0.0)] += 1;
        }
        let summary = |(scale, [likes, dislikes]): (RatingScale, [u64; 2])| ImportedRatings {
            scale: scale.to_string(),
            likes,
            dislikes,
        };
        counts.into_iter().map(summary).collect()
    }

    /// Writes one event a line, syncs the file, and returns the number of users.
    pub fn spool(
        mut self,
        path: &Path,
        first_arrival: i64,
        progress: &OnImportProgress,
    ) -> Result<u64> {
        let (total, mut done, mut users) = (self.keys.len() as u64, 0, 0);
        let mut spool = BufWriter::new(File::create_new(path)?);
        self.keys.sort_unstable_by_key(|key| (key.user, key.row));
        for history in self.keys.chunk_by_mut(|a, b| a.user == b.user) {
            // A row with no time stays behind the one before it.
            for at in 1..history.len() {
                if history[at].moment == EARLIEST {
                    history[at].moment = history[at - 1].moment;
                }
            }
            history.sort_unstable_by_key(|key| (key.basket, key.digest, key.row));
            write_history(&mut spool, history, &self.events, &self.scales, first_arrival)?;
            (done, users) = (done + history.len() as u64, users + 1);
            if users % 1024 == 0 {
                progress(Phase::Merging, done, Some(total));
            }
        }
        spool.into_inner()?.sync_all()?;
        Ok(users)
    }
}

fn write_history(
    spool: &mut impl Write,
    history: &[SortKey],
    events: &Strings,
    scales: &[Option<RatingScale>],
    first_arrival: i64,
) -> Result<()> {
    let mut last_basket = 0;
    for identical in history.chunk_by(|a, b| (a.digest, a.file) == (b.digest, b.file)) {
        let mut by_rating = HashMap::<u64, i64>::new();
        for (occurrence, key) in (0..).zip(identical) {
            let rating = (!key.rating.is_nan()).then(|| {
                let earlier = by_rating.entry(key.rating.to_bits()).or_default();
                let weight = scales[key.file as usize].and_then(|scale| scale.weight(key.rating));
                Rating {
                    value: key.rating,
                    weight,
                    occurrence: std::mem::replace(earlier, *earlier + 1),
                }
            });
            let (has_local_time, may_be_live) = (key.has_local_time != 0, key.is_exported != 0);
            let line = EventLine {
                place: EventPosition {
                    moment: key.moment,
                    arrival: first_arrival + i64::from(key.row),
                },
                occurrence,
                event: events.get(key.row),
                details: EventDetails { has_local_time, may_be_live, rating },
                continues_basket: key.basket != 0 && key.basket == last_basket,
            };
            line.write(spool)?;
            last_basket = key.basket;
        }
    }
    Ok(())
}
