//! An inverted index of the histories: for each row, the events in which a user liked it.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::MappedMut;

use super::{Histories, HistoryEvent};

/// A longer history counts for no more than one of this length, so a crawler is one user.
const FULL_HISTORY: f32 = 2000.0;
/// Nor does a user count for more by coming back to one item more often than this.
pub const FULL_REPEATS: f32 = 10.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct EventRef {
    user: u32,
    at: u32,
}

pub struct Postings<'a> {
    pub histories: &'a Histories<'a>,
    /// By row, or empty if there are no likes.
    ends: MappedMut<u32>,
    likes: MappedMut<EventRef>,
}

pub struct Posting<'a> {
    pub history: &'a [HistoryEvent],
    pub at: usize,
    /// From 0 to 1: how much the like counts, beside its weight.
    pub damping: f32,
}

impl<'a> Postings<'a> {
    pub fn of(histories: &'a Histories<'a>) -> Result<Self> {
        let liked = || {
            histories.users().flat_map(|user| {
                let events =
                    (0..).zip(histories.events(user)).filter(|(_, event)| event.is_liked());
                events.map(move |(at, event)| (event.row as usize, EventRef { user, at }))
            })
        };
        let count = liked().count();
        let rows = if count == 0 { 0 } else { histories.rows() as usize };
        let mut ends = MappedMut::<u32>::scratch(histories.folder(), rows)?;
        liked().for_each(|(row, _)| ends[row] += 1);
        // Each starts where its row does, and filling moves it on to the row's end.
        ends.iter_mut().fold(0, |start, slot| start + std::mem::replace(slot, start));
        let mut likes = MappedMut::scratch(histories.folder(), count)?;
        for (row, like) in liked() {
            likes[ends[row] as usize] = like;
            ends[row] += 1;
        }
        Ok(Self { histories, ends, likes })
    }

    pub fn rows(&self) -> u32 {
        self.ends.len() as u32
    }

    pub fn of_row(&self, row: u32) -> impl Iterator<Item = Posting<'a>> {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        let likes = &self.likes[start as usize..self.ends[row as usize] as usize];
        likes.chunk_by(|a, b| a.user == b.user).flat_map(|of_user| {
            let history = self.histories.events(of_user[0].user);
            let damping = damping_of(history) * (FULL_REPEATS / of_user.len() as f32).min(1.0);
            of_user.iter().map(move |like| Posting { history, at: like.at as usize, damping })
        })
    }
}

/// How much each event of this history counts.
pub fn damping_of(history: &[HistoryEvent]) -> f32 {
    (FULL_HISTORY / history.len() as f32).min(1.0)
}
