//! Takes scored rows one by one, from the best down, as far as the rules allow.

use std::collections::BinaryHeap;

use anyhow::Result;
use nextup_index::Hit;

use super::affected::AffectedRows;
use super::boosts::Boosts;
use super::groups::Groups;
use super::slots::Slots;
use crate::budget::Reservation;
use crate::filter::Cell;
use crate::recommend::query::{Request, Strategy};
use crate::recommend::vectors::Direction;
use crate::serving::Overlay;
use crate::store::RowSet;

/// With diversity, each pick is made among this many of the best rows that are left.
const SHORTLIST: usize = 200;
/// A row that enters the shortlist is compared with this many of the latest picks.
const LOOK_BACK: usize = 50;
/// A candidate in the pool, and in the lists on its way there.
const CANDIDATE_BYTES: u64 = 32;

pub struct Rules<'a> {
    overlay: &'a Overlay,
    /// The rows that may be returned, and have not been offered yet.
    pub eligible: RowSet,
    /// Those that become eligible once there are no others.
    buried: RowSet,
    pub boosts: Boosts,
    groups: Option<Groups>,
    diversity: f32,
    /// What diversity compares rows by.
    direction_of: fn(&'a Overlay, u32) -> Direction<'a>,
    /// The picks of all lists so far.
    picked: Vec<Direction<'a>>,
    list: CandidatePool<'a>,
}

/// The rows of one ranker, whose scores compare.
#[derive(Default)]
struct CandidatePool<'a> {
    pool: BinaryHeap<Hit>,
    /// How many more may leave the pool before it needs the next window of candidates.
    due: usize,
    is_exhausted: bool,
    shortlist: Vec<Candidate<'a>>,
    hits: Vec<Hit>,
}

struct Candidate<'a> {
    hit: Hit,
    groups: Vec<Cell>,
    direction: Direction<'a>,
    /// The greatest cosine with an item that has been picked, or 0 if that is more.
    similarity: f32,
}

impl<'a> Rules<'a> {
    /// With no rule but which rows are eligible.
    pub fn among(overlay: &'a Overlay, eligible: RowSet) -> Self {
        let (buried, boosts, picked, list) = Default::default();
        Self {
            overlay,
            eligible,
            buried,
            boosts,
            groups: None,
            diversity: 0.0,
            direction_of: Direction::of,
            picked,
            list,
        }
    }

    pub fn of(
        request: &Request,
        overlay: &'a Overlay,
        mut eligible: RowSet,
        affected: &AffectedRows,
    ) -> Self {
        let (group_size, mut buried) = (request.group_size.unwrap_or(1), RowSet::default());
        if let Some(all) = &affected.buried {
            (buried, eligible) = (eligible.clone().and(all), eligible.without(all));
        }
        let by_pictures =
            request.strategy == Some(Strategy::Visual) || !overlay.generation().space.has_vectors();
        Self {
            direction_of: if by_pictures { Direction::of_picture } else { Direction::of },
            buried,
            boosts: affected.boosts.clone(),
            groups: request.group_by.as_ref().map(|name| Groups::new(name, group_size)),
            diversity: request.diversity.unwrap_or(0.0),
            ..Self::among(overlay, eligible)
        }
    }

    /// Pins are shown whatever their groups, and count in them.
    pub fn share_groups_with(&mut self, slots: &mut Slots) -> Result<()> {
        let Some(groups) = &mut self.groups else { return Ok(()) };
        for row in slots.pinned_rows() {
            groups.add(&groups.of(self.overlay, row)?);
        }
        slots.keep_to(groups, self.overlay)
    }

    /// From now on only the buried rows are eligible. False if there are none.
    pub fn turn_to_buried(&mut self) -> bool {
        self.eligible = std::mem::take(&mut self.buried);
        !self.eligible.is_empty()
    }

    /// Whether the order of the picks is more than that of their scores.
    pub fn diversifies(&self) -> bool {
        self.diversity > 0.0
    }

    /// Takes in a window of scored candidates. The best `window` of the pool can then be picked.
    pub fn offer(&mut self, hits: Vec<Hit>, window: usize, memory: &mut Reservation) -> Result<()> {
        memory.grow(hits.len() as u64 * CANDIDATE_BYTES)?;
        hits.iter().for_each(|hit| self.eligible.remove(hit.row));
        self.list.pool.extend(hits);
        (self.list.due, self.list.is_exhausted) = (window, self.list.pool.is_empty());
        Ok(())
    }

    /// Picks until the list has `count` rows, or there are no more, and returns it. `None` if it
    /// needs more candidates first.
    pub fn pick(&mut self, count: usize, memory: &mut Reservation) -> Result<Option<Vec<Hit>>> {
        let shortlist = if self.diversifies() { SHORTLIST } else { 1 };
        while self.list.hits.len() < count {
            while !self.list.is_exhausted && self.list.shortlist.len() < shortlist {
                let Some(hit) = (self.list.due > 0).then(|| self.list.pool.pop()).flatten() else {
                    self.close_full_groups();
                    return Ok(None);
                };
                self.list.due -= 1;
                self.shortlist(hit, memory)?;
            }
            let Some(best) = self.best_of_shortlist() else { break };
            self.take(best);
        }
        Ok(Some(std::mem::take(&mut self.list).hits))
    }

    fn shortlist(&mut self, hit: Hit, memory: &mut Reservation) -> Result<()> {
        let mut groups = Vec::new();
        if let Some(counted) = &self.groups {
            groups = counted.of(self.overlay, hit.row)?;
            if !counted.have_room(&groups) {
                return Ok(());
            }
            memory.grow(groups.len() as u64 * Groups::VALUE_BYTES)?;
        }
        let direction = if self.diversifies() {
            (self.direction_of)(self.overlay, hit.row)
        } else {
            Direction::default()
        };
        let latest = self.picked.iter().rev().take(LOOK_BACK);
        let similarity = latest.map(|&picked| direction.cosine(picked)).fold(0.0, f32::max);
        self.list.shortlist.push(Candidate { hit, groups, direction, similarity });
        Ok(())
    }

    /// Maximal marginal relevance. Relevance is by rank, so it means the same in every strategy.
    fn best_of_shortlist(&self) -> Option<usize> {
        let (shortlist, diversity) = (&self.list.shortlist, self.diversity);
        let cost = |at: usize| {
            (1.0 - diversity) * at as f32 / shortlist.len() as f32
                + diversity * shortlist[at].similarity
        };
        (0..shortlist.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b)))
    }

    fn take(&mut self, at: usize) {
        let Candidate { hit, groups, direction, .. } = self.list.shortlist.remove(at);
        if let Some(counted) = &mut self.groups {
            counted.add(&groups);
            self.list.shortlist.retain(|other| counted.have_room(&other.groups));
        }
        for other in &mut self.list.shortlist {
            other.similarity = other.similarity.max(other.direction.cosine(direction));
        }
        self.picked.push(direction);
        self.list.hits.push(hit);
    }

    /// Takes the rows of the groups that have filled up out of all further searches.
    fn close_full_groups(&mut self) {
        if let Some(full) = self.groups.as_mut().and_then(Groups::newly_full) {
            let closed = self.overlay.select(&full);
            for rows in [&mut self.eligible, &mut self.buried] {
                *rows = std::mem::take(rows).without(&closed);
            }
        }
    }
}
