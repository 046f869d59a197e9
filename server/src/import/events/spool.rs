//! Sorts the rows by user, on disk, and numbers those that are identical.
//!
//! The table's key starts with the user. In that order each of its pages is written once, and not
//! once for every event.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::MappedMut;
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::{EARLIEST, Event, EventPosition, NumberedEvent, StoredEvent};
use crate::import::{OnImportProgress, Phase};
use crate::store::files::AtPath;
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
    file: u32,
    row: u32,
}

pub struct EventSorter {
    events: StringsWriter,
    keys: ArrayWriter<SortKey>,
}

pub struct SortedEvents {
    events: Strings,
    keys: MappedMut<SortKey>,
}

#[derive(Default)]
pub struct Unknown {
    pub events: u64,
    pub items: u64,
    pub example: Option<String>,
}

impl EventSorter {
    pub fn create(folder: &Path) -> Result<Self> {
        let events = StringsWriter::create(&folder.join("events"))?;
        Ok(Self { events, keys: ArrayWriter::create(&folder.join("keys"))? })
    }

    pub fn push(&mut self, event: &Event, file: u32) -> Result<()> {
        let user = event.user.as_bytes();
        let word = |at: usize| {
            u64::from_be_bytes(std::array::from_fn(|n| *user.get(at + n).unwrap_or(&0)))
        };
        self.events.push(&serde_json::to_string(event)?)?;
        self.keys.push(SortKey {
            user: [word(0), word(8), xxh3_64(user)],
            item: xxh3_64(event.item.as_bytes()),
            digest: event.digest(),
            moment: event.time.map_or(EARLIEST, |time| time.as_millisecond()),
            file,
            row: self.keys.written() as u32,
        })
    }

    pub fn finish(self) -> Result<SortedEvents> {
        Ok(SortedEvents { events: self.events.finish()?, keys: self.keys.finish()? })
    }
}

impl SortedEvents {
    /// `known_among` is asked about each item once.
    pub fn unknown_items(
        &mut self,
        known_among: impl Fn(&[String]) -> Result<HashSet<String>>,
    ) -> Result<Unknown> {
        self.keys.sort_unstable_by_key(|key| key.item);
        let (mut unknown, mut runs) =
            (Unknown::default(), self.keys.chunk_by(|a, b| a.item == b.item));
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

    /// Writes one event a line, syncs the file, and returns the number of users.
    pub fn spool(
        mut self,
        path: &Path,
        first_arrival: i64,
        progress: &OnImportProgress,
    ) -> Result<u64> {
        let (total, mut done, mut users) = (self.keys.len() as u64, 0, 0);
        let mut spool = BufWriter::new(File::create_new(path).at(path)?);
        self.keys.sort_unstable_by_key(|key| (key.user, key.row));
        for history in self.keys.chunk_by_mut(|a, b| a.user == b.user) {
            // A row with no time stays behind the one before it.
            for at in 1..history.len() {
                if history[at].moment == EARLIEST {
                    history[at].moment = history[at - 1].moment;
                }
            }
            history.sort_unstable_by_key(|key| (key.digest, key.row));
            for identical in history.chunk_by(|a, b| (a.digest, a.file) == (b.digest, b.file)) {
                for (occurrence, &SortKey { moment, row, .. }) in identical.iter().enumerate() {
                    let (arrival, event) = (first_arrival + i64::from(row), self.events.get(row));
                    writeln!(spool, "[{moment},{arrival},{occurrence},{event}]").at(path)?;
                }
            }
            (done, users) = (done + history.len() as u64, users + 1);
            if users % 1024 == 0 {
                progress(Phase::Merging, done, Some(total));
            }
        }
        spool.into_inner().at(path)?.sync_all().at(path)?;
        Ok(users)
    }
}

pub fn parse_line(line: &str) -> Result<NumberedEvent> {
    let (moment, arrival, occurrence, event) = serde_json::from_str(line)?;
    Ok(NumberedEvent {
        stored: StoredEvent { event, place: EventPosition { moment, arrival } },
        occurrence,
    })
}
