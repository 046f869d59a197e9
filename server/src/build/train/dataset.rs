//! The events as the trainer reads them: each user's likes, without those that rankers learn from.

use anyhow::Result;
use nextup_index::Index;
use nextup_index::mapped::MappedMut;
use nextup_model::sequence::Dataset;

use crate::behavior::{Histories, HistoryEvent, NO_TIME};
use crate::evaluate::{TuningCases, interactions};
use crate::generation::Items;

/// The model reads less of a history, but its items are left out of the ranking.
const LONGEST_HELD_OUT: usize = 256;
const MOST_HELD_OUT: usize = 4096;

pub struct Likes<'a> {
    items: &'a Items,
    index: &'a Index,
    rows: MappedMut<u32>,
    /// Where each user's rows end.
    ends: MappedMut<u32>,
    /// Each is a history, and last the row that came next.
    held_out: Vec<Vec<u32>>,
    pub latest_time: Option<i64>,
}

impl<'a> Likes<'a> {
    /// `readable` may be learnt from. `cases` are among `known`, and tell when to stop.
    pub fn write(
        items: &'a Items,
        index: &'a Index,
        readable: &Histories,
        (known, cases): (&Histories, &TuningCases),
    ) -> Result<Self> {
        let mut rows = MappedMut::scratch(readable.folder(), readable.count())?;
        let mut ends = MappedMut::scratch(readable.folder(), readable.users().len())?;
        let (mut end, mut latest) = (0, NO_TIME);
        for (user, slot) in readable.users().zip(ends.iter_mut()) {
            let (events, start) = (readable.events(user), end);
            for row in liked_rows(events) {
                rows[end] = row;
                end += 1;
            }
            rows[start..end].reverse();
            latest = events.iter().map(|event| event.time).fold(latest, i64::max);
            *slot = end as u32;
        }
        let stride = cases.all().len().div_ceil(MOST_HELD_OUT).max(1);
        let held_out = cases.all().iter().step_by(stride).map(|&(user, at)| {
            let likes = liked_rows(&known.events(user)[..=at]);
            let mut likes = Vec::from_iter(likes.take(LONGEST_HELD_OUT));
            likes.reverse();
            likes
        });
        let held_out = held_out.filter(|likes| likes.len() > 1).collect();
        let latest_time = Some(latest).filter(|&time| time != NO_TIME);
        Ok(Self { items, index, rows, ends, held_out, latest_time })
    }

    pub fn count(&self) -> u64 {
        self.ends.last().map_or(0, |&end| end.into())
    }
}

/// The latest first, as a request's history would have them.
fn liked_rows(events: &[HistoryEvent]) -> impl Iterator<Item = u32> {
    interactions(events).filter(|one| one.weight > 0.0).map(|one| one.row)
}

impl Dataset for Likes<'_> {
    fn items(&self) -> u32 {
        self.items.rows()
    }

    fn id(&self, row: u32) -> nextup_model::Result<String> {
        Ok(self.items.id(row).to_owned())
    }

    fn content_width(&self) -> usize {
        if self.index.rows_with_vector() == 0 { 0 } else { self.index.dim() }
    }

    fn content(&self, row: u32) -> Option<&[f32]> {
        self.index.vector(row)
    }

    fn users(&self) -> usize {
        self.ends.len()
    }

    fn likes(&self, user: usize) -> &[u32] {
        let start = user.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.rows[start as usize..self.ends[user] as usize]
    }

    fn held_out_count(&self) -> usize {
        self.held_out.len()
    }

    fn held_out(&self, example: usize) -> (&[u32], u32) {
        self.held_out[example].split_last().map_or((&[], 0), |(&next, history)| (history, next))
    }
}
