//! What a long history comes to for each item that it names. It is kept in mapped files, and takes
//! events in any order.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::history::History;
use super::stored_events::EventDetails;
use crate::budget::Reservation;
use crate::serving::{Names, Overlay};
use crate::store::{Array, NameIndex, RowSet, Scratch};

const NO_ROW: u32 = u32::MAX;
/// Before every event.
const NEVER: Place = [i64::MIN; 2];

/// An event's moment and arrival.
pub type Place = [i64; 2];

/// The places of the latest events on one name.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Opinion {
    like: Place,
    like_in_history: Place,
    dislike: Place,
    name_end: u64,
}

pub struct Opinions {
    scratch: Scratch,
    by_name: NameIndex,
    /// These three are in the same order.
    names: Array<u8>,
    opinions: Array<Opinion>,
    rows: Array<u32>,
    count: usize,
    /// How many of the names have a dislike.
    disliked: usize,
    /// The overlay's version of its names, and how many of `rows` were looked up under it.
    resolved: (u64, usize),
}

impl Opinions {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        Ok(Self {
            scratch: scratch.clone(),
            by_name: NameIndex::new(scratch),
            names: scratch.array(0)?,
            opinions: scratch.array(0)?,
            rows: scratch.array(0)?,
            count: 0,
            disliked: 0,
            resolved: (0, 0),
        })
    }

    /// Adding an event a second time changes nothing.
    pub fn add(&mut self, name: &str, place: Place, event: EventDetails) -> Result<()> {
        let at = self.find(name).map_or_else(|| self.add_name(name), Ok)?;
        let opinion = &mut self.opinions[at];
        if event.weight < 0.0 {
            self.disliked += usize::from(opinion.dislike == NEVER);
            opinion.dislike = opinion.dislike.max(place);
        } else {
            opinion.like = opinion.like.max(place);
            if event.is_in_history {
                opinion.like_in_history = opinion.like_in_history.max(place);
            }
        }
        Ok(())
    }

    pub fn is_liked_after(&self, name: &str, place: Place) -> bool {
        self.find(name).is_some_and(|at| self.opinions[at].like > place)
    }

    /// Adds the items that are seen or disliked. A like in `liked_since` undoes any dislike here.
    pub fn mark(
        &mut self,
        history: &mut History,
        liked_since: &RowSet,
        overlay: &Overlay,
        memory: &Reservation,
    ) -> Result<()> {
        self.resolve(overlay)?;
        let all = || {
            let all = self.rows[..self.count].iter().zip(&*self.opinions);
            all.filter(|(row, _)| **row != NO_ROW)
        };
        // An item's id and its aliases each have an opinion, and the latest of them holds.
        let _table = memory.beside(3 * (self.disliked * size_of::<(u32, Place, bool)>()) as u64)?;
        let mut dislikes = FxHashMap::<u32, (Place, bool)>::default();
        let with_dislike = all().filter(|(_, opinion)| opinion.dislike != NEVER);
        for (&row, opinion) in with_dislike.take(self.disliked) {
            let (latest, _) = dislikes.entry(row).or_insert((NEVER, false));
            *latest = opinion.dislike.max(*latest);
        }
        history.seen.grow(overlay.rows());
        for (&row, opinion) in all() {
            let mut counts_after = NEVER;
            if let Some((dislike, is_undone)) = dislikes.get_mut(&row) {
                counts_after = *dislike;
                *is_undone |= opinion.like > *dislike;
            }
            if opinion.like_in_history > counts_after {
                history.seen.insert(row);
            }
        }
        for (row, (_, is_undone)) in dislikes {
            if !is_undone && !liked_since.contains(row) {
                history.seen.insert(row);
                history.disliked.insert(row);
            }
        }
        Ok(())
    }

    fn find(&self, name: &str) -> Option<usize> {
        let at = self.by_name.find(name, |at| self.name(at as usize) == name.as_bytes())?;
        Some(at as usize)
    }

    fn add_name(&mut self, name: &str) -> Result<usize> {
        let (at, start) = (self.count, self.start_of(self.count));
        let end = start + name.len();
        self.scratch.grow(&mut self.names, end)?;
        self.scratch.grow(&mut self.opinions, at + 1)?;
        self.scratch.grow(&mut self.rows, at + 1)?;
        self.by_name.add(name, at as u32)?;
        self.names[start..end].copy_from_slice(name.as_bytes());
        self.opinions[at] =
            Opinion { like: NEVER, like_in_history: NEVER, dislike: NEVER, name_end: end as u64 };
        self.count += 1;
        Ok(at)
    }

    fn resolve(&mut self, overlay: &Overlay) -> Result<()> {
        let ((version, count), names) = (self.resolved, Names::new(overlay));
        let first = if version == overlay.names_version() { count } else { 0 };
        for at in first..self.count {
            self.rows[at] = names.row(str::from_utf8(self.name(at))?).unwrap_or(NO_ROW);
        }
        self.resolved = (overlay.names_version(), self.count);
        Ok(())
    }

    fn name(&self, at: usize) -> &[u8] {
        &self.names[self.start_of(at)..self.start_of(at + 1)]
    }

    fn start_of(&self, at: usize) -> usize {
        at.checked_sub(1).map_or(0, |before| self.opinions[before].name_end as usize)
    }
}
