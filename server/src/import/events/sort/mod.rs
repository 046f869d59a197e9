//! Sorts the rows by user, on disk, numbers those that are identical, and writes the spool.
//!
//! The table's key starts with the user. In that order each of its pages is written once, and not
//! once for every event.

mod key;

use std::collections::HashSet;
use std::io::BufWriter;
use std::path::Path;

use anyhow::Result;
use fs_err::File;
use nextup_index::mapped::MappedMut;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::key::{CANCELLED, NEVER_COUNTED, SortKey, write_history};
use super::RatingScale;
use super::options::ImportedRatings;
use super::parsed::{LeftOut, ParsedRow, Weighing};
use crate::catalog::{EARLIEST, Event, FormerIdentity, is_guest_key};
use crate::import::spool::{event_from, weighted};
use crate::import::{OnImportProgress, Phase};
use crate::store::{ArrayWriter, Strings, StringsWriter};

const NAMES_PER_QUERY: usize = 250;
const ROWS_PER_REPORT: u64 = 10_000;

pub struct EventSorter {
    /// Each as JSON, and on a second line its former identity if it has one.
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

    pub fn push(
        &mut self,
        row: &ParsedRow,
        former: Option<FormerIdentity>,
        is_exported: bool,
    ) -> Result<()> {
        let (event, user) = (&row.event, row.event.user.as_bytes());
        let word = |at: usize| {
            u64::from_be_bytes(std::array::from_fn(|n| *user.get(at + n).unwrap_or(&0)))
        };
        let digest = row.digest();
        let void = row
            .left_out
            .map_or(0, |why| if why == LeftOut::Cancelled { CANCELLED } else { NEVER_COUNTED });
        let former = former.filter(|former| {
            (&former.user, former.digest) != (&event.user, digest) || void == NEVER_COUNTED
        });
        if void == NEVER_COUNTED && former.is_none() {
            return Ok(());
        }
        let mut text = serde_json::to_string(event)?;
        if let Some(former) = &former {
            text = format!("{text}\n{}", serde_json::to_string(former)?);
        }
        self.events.push(&text)?;
        let (former_user, former_digest) = former
            .as_ref()
            .map_or((user, digest), |former| (former.user.as_bytes(), former.digest));
        self.keys.push(SortKey {
            user: [word(0), word(8), xxh3_64(user)],
            item: xxh3_64(event.item.as_bytes()),
            digest,
            moment: event.time.map_or(EARLIEST, |time| time.as_millisecond()),
            rating: match row.weighing {
                Weighing::Nothing => f64::NAN,
                Weighing::Rating(number) | Weighing::Implied(number) => number,
            },
            former: xxh3_64_with_seed(former_user, former_digest.cast_unsigned()),
            former_occurrence: 0,
            file: self.scales.len() as u32,
            row: self.keys.written() as u32,
            basket: event.basket.as_ref().map_or(0, |name| xxh3_64(name.as_bytes()) as u32 | 1),
            void,
            has_former: former.is_some().into(),
            is_implied: matches!(row.weighing, Weighing::Implied(_)).into(),
            is_guest: is_guest_key(&event.user).into(),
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
    /// With the rows that are left out, but may have been stored.
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// It must come before the rows are sorted.
    pub fn first_events(&self, count: usize) -> Result<Vec<Event>> {
        let event = |key: &SortKey| {
            let mut event = event_from(key.texts(&self.events).0)?;
            event.weight = weighted(key.weight(&self.scales), event.weight);
            Ok(event)
        };
        self.keys.iter().filter(|key| key.is_event()).take(count).map(event).collect()
    }

    /// `known_among` is asked about each item once.
    pub fn unknown_items(
        &mut self,
        known_among: impl Fn(&[String]) -> Result<HashSet<String>>,
    ) -> Result<UnknownItems> {
        self.keys.sort_unstable_by_key(|key| (key.void, key.item));
        let keys = &self.keys[..self.keys.partition_point(SortKey::is_event)];
        let (mut unknown, mut runs) =
            (UnknownItems::default(), keys.chunk_by(|a, b| a.item == b.item));
        loop {
            let some = Vec::from_iter(runs.by_ref().take(NAMES_PER_QUERY));
            if some.is_empty() {
                return Ok(unknown);
            }
            let name = |run: &&[SortKey]| Ok(event_from(run[0].texts(&self.events).0)?.item);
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
            let Some(scale) = key.scale(&self.scales) else { continue };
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
        self.number_formers();
        self.keys.sort_unstable_by_key(|key| (key.user, key.row));
        for history in self.keys.chunk_by_mut(|a, b| a.user == b.user) {
            // A row with no time stays behind the one before it.
            for at in 1..history.len() {
                if history[at].moment == EARLIEST {
                    history[at].moment = history[at - 1].moment;
                }
            }
            history
                .sort_unstable_by_key(|key| (key.basket, key.digest, key.file, key.void, key.row));
            write_history(&mut spool, history, &self.events, &self.scales, first_arrival)?;
            users += u64::from(history.iter().any(|key| key.is_event() && key.is_guest == 0));
            let before = done;
            done += history.len() as u64;
            if before / ROWS_PER_REPORT < done / ROWS_PER_REPORT {
                progress(Phase::Merging, done, Some(total));
            }
        }
        spool.into_inner()?.sync_all()?;
        Ok(users)
    }

    /// Numbers the rows that were identical to format 1. Those that are read as before come first,
    /// as they do among the rows that are identical now.
    fn number_formers(&mut self) {
        if self.keys.iter().any(|key| key.has_former != 0) {
            self.keys.sort_unstable_by_key(|key| (key.former, key.file, key.has_former, key.row));
            for identical in self.keys.chunk_by_mut(|a, b| (a.former, a.file) == (b.former, b.file))
            {
                (0..)
                    .zip(identical)
                    .for_each(|(occurrence, key)| key.former_occurrence = occurrence);
            }
        }
    }
}
