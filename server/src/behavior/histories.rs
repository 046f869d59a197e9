//! Every user's history as rows of one generation, in files that last as long as a job.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::{Mapped, MappedMut};

use crate::store::{ArrayWriter, files};

pub const NO_TIME: i64 = i64::MIN;
const EVENTS: &str = "steps";
const USERS: &str = "users";
const TIME_SAMPLE: usize = 50_000;
/// The hash of a guest's order starts with so many zeros. That of one user in 16 million does too.
const GUEST_BITS: u32 = 24;

/// What marks a history as a guest's order, in place of the hash of its key.
pub fn guest_hash(hash: u64) -> u64 {
    hash >> GUEST_BITS
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct HistoryEvent {
    /// Unix milliseconds, or [`NO_TIME`].
    pub time: i64,
    /// A hash of the basket's name, or 0.
    pub basket: u64,
    pub row: u32,
    /// Never 0.
    pub weight: f32,
}

impl HistoryEvent {
    pub fn is_liked(&self) -> bool {
        self.weight > 0.0
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct User {
    /// A hash of the user's id.
    hash: u64,
    start: u32,
    /// How many of the user's events come before the last like that the file lacks.
    last_gap: u32,
}

pub struct HistoryFile {
    folder: PathBuf,
    rows: u32,
    events: Mapped<HistoryEvent>,
    users: Mapped<User>,
}

pub struct HistoryWriter {
    folder: PathBuf,
    events: ArrayWriter<HistoryEvent>,
    users: ArrayWriter<User>,
    /// The one whose events are coming.
    user: Option<User>,
}

impl HistoryWriter {
    pub fn create(folder: &Path) -> Result<Self> {
        files::recreate_folder(folder)?;
        let events = ArrayWriter::create(&folder.join(EVENTS))?;
        let users = ArrayWriter::create(&folder.join(USERS))?;
        Ok(Self { folder: folder.to_owned(), events, users, user: None })
    }

    /// A user's events must come together, oldest first.
    pub fn push(&mut self, user: u64, event: HistoryEvent) -> Result<()> {
        ensure!(self.events.written() < u32::MAX as usize, "there are over four billion events");
        if self.user.is_none_or(|current| current.hash != user) {
            let next = User { hash: user, start: self.events.written() as u32, last_gap: 0 };
            self.user.replace(next).map(|finished| self.users.push(finished)).transpose()?;
        }
        self.events.push(event)
    }

    /// Notes a like that is left out, since its item has no row.
    pub fn skip(&mut self, user: u64) {
        if let Some(current) = self.user.as_mut().filter(|current| current.hash == user) {
            current.last_gap = self.events.written() as u32 - current.start;
        }
    }

    /// `rows` is the generation's number of rows.
    pub fn finish(mut self, rows: u32) -> Result<HistoryFile> {
        self.user.map(|last| self.users.push(last)).transpose()?;
        self.events.finish()?.finish()?;
        self.users.finish()?.finish()?;
        files::sync(&self.folder)?;
        HistoryFile::open(&self.folder, rows)
    }
}

impl HistoryFile {
    pub fn open(folder: &Path, rows: u32) -> Result<Self> {
        let events = Mapped::open_any_length(&folder.join(EVENTS))?;
        let users = Mapped::open_any_length(&folder.join(USERS))?;
        Ok(Self { folder: folder.to_owned(), rows, events, users })
    }

    pub fn whole(&self) -> Result<Histories<'_>> {
        Histories::of(self, |user| self.events_of(user).len())
    }

    /// The same histories in other rows, without the events that `translate` has no row for.
    pub fn translated(
        &self,
        name: &str,
        rows: u32,
        translate: impl Fn(u32) -> Option<u32>,
    ) -> Result<Self> {
        let mut writer = HistoryWriter::create(&self.folder.join(name))?;
        for (user, User { hash, .. }) in (0..).zip(self.users.iter()) {
            for event in self.events_of(user) {
                translate(event.row)
                    .map(|row| writer.push(*hash, HistoryEvent { row, ..*event }))
                    .transpose()?;
            }
        }
        writer.finish(rows)
    }

    fn events_of(&self, user: u32) -> &[HistoryEvent] {
        let start = |user: u32| {
            self.users.get(user as usize).map_or(self.events.len(), |u| u.start as usize)
        };
        self.events.get(start(user)..start(user + 1)).unwrap_or_default()
    }
}

/// The start of each user's history. Whoever is given these has no way to the rest of the file,
/// which is what keeps held-out events out of tables and tuning.
pub struct Histories<'a> {
    file: &'a HistoryFile,
    lengths: MappedMut<u32>,
}

impl<'a> Histories<'a> {
    fn of(file: &'a HistoryFile, length: impl Fn(u32) -> usize) -> Result<Self> {
        let mut lengths = MappedMut::scratch(&file.folder, file.users.len())?;
        (0..).zip(lengths.iter_mut()).for_each(|(user, slot)| *slot = length(user) as u32);
        Ok(Self { file, lengths })
    }

    /// `keep` says how many of a user's events stay.
    pub fn narrowed(&self, keep: impl Fn(u32, &[HistoryEvent]) -> usize) -> Result<Self> {
        Self::of(self.file, |user| keep(user, self.events(user)).min(self.events(user).len()))
    }

    /// Each history up to its first event from this time on.
    pub fn before(&self, time: i64) -> Result<Self> {
        self.narrowed(|_, events| events.iter().take_while(|event| event.time < time).count())
    }

    /// Where scratch files go.
    pub fn folder(&self) -> &Path {
        &self.file.folder
    }

    pub fn rows(&self) -> u32 {
        self.file.rows
    }

    pub fn users(&self) -> std::ops::Range<u32> {
        0..self.lengths.len() as u32
    }

    /// Whether the history is a guest's order, and nobody will ask what follows it.
    pub fn is_guest(&self, user: u32) -> bool {
        self.hash(user).leading_zeros() >= GUEST_BITS
    }

    /// For drawing users at random, in the same way every time.
    pub fn hash(&self, user: u32) -> u64 {
        self.file.users[user as usize].hash
    }

    /// From this place on, the user's history lacks no like.
    pub fn last_gap(&self, user: u32) -> usize {
        self.file.users[user as usize].last_gap as usize
    }

    pub fn events(&self, user: u32) -> &'a [HistoryEvent] {
        &self.file.events_of(user)[..self.lengths[user as usize] as usize]
    }

    pub fn count(&self) -> usize {
        self.lengths.iter().map(|&length| length as usize).sum()
    }

    /// About the time that `fraction` of the timed events come before. `None` if none has a time.
    pub fn time_at(&self, fraction: f64) -> Option<i64> {
        self.time_among(fraction, |_| true)
    }

    /// The same among the events that `counts` takes.
    pub fn time_among(&self, fraction: f64, counts: impl Fn(&HistoryEvent) -> bool) -> Option<i64> {
        let times = || {
            let events = self.users().flat_map(|user| self.events(user));
            events
                .filter(|event| counts(event))
                .map(|event| event.time)
                .filter(|&time| time != NO_TIME)
        };
        let mut sample = Vec::from_iter(times().step_by(times().count() / TIME_SAMPLE + 1));
        sample.sort_unstable();
        sample.get((fraction * sample.len() as f64) as usize).or(sample.last()).copied()
    }
}
