//! Takes rows from a ranking one by one, within the limits on groups and with an eye to variety.

use anyhow::Result;
use nextup_index::Hit;
use nextup_index::kernel::Kernel;

use super::rules::{Groups, Rules};
use crate::budget::Reservation;
use crate::filter::Cell;
use crate::serving::Overlay;

/// With diversity, each pick is made among this many of the best rows that are left.
const CHOICE: usize = 200;
/// A row that enters the choice is compared with this many of the latest picks.
const LOOK_BACK: usize = 50;

type Next<'a> = dyn FnMut(&mut Rules, &mut Reservation) -> Result<Option<Hit>> + 'a;

pub struct Picker<'a> {
    overlay: &'a Overlay,
    picked: Vec<Direction<'a>>,
}

struct Contender<'a> {
    hit: Hit,
    groups: Vec<Cell>,
    direction: Direction<'a>,
    /// The greatest cosine with an item that has been picked, or 0 if that is more.
    likeness: f32,
}

/// A vector and one over its length.
#[derive(Clone, Copy, Default)]
struct Direction<'a>(&'a [f32], f32);

impl<'a> Picker<'a> {
    pub fn new(overlay: &'a Overlay) -> Self {
        Self { overlay, picked: Vec::new() }
    }

    /// Maximal marginal relevance. Relevance is by rank, so it means the same in every strategy.
    pub fn pick(
        &mut self,
        count: usize,
        rules: &mut Rules,
        memory: &mut Reservation,
        next: &mut Next,
    ) -> Result<Vec<Hit>> {
        let diversity = rules.diversity;
        let (mut hits, mut choice, mut is_dry) = (Vec::new(), Vec::<Contender>::new(), false);
        while hits.len() < count {
            while !is_dry && choice.len() < if diversity > 0.0 { CHOICE } else { 1 } {
                match next(rules, memory)? {
                    Some(hit) => choice.extend(self.admit(hit, rules, memory)?),
                    None => is_dry = true,
                }
            }
            let cost = |at: usize| {
                (1.0 - diversity) * at as f32 / choice.len() as f32
                    + diversity * choice[at].likeness
            };
            let Some(best) = (0..choice.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b))) else {
                break;
            };
            let Contender { hit, groups, direction, .. } = choice.remove(best);
            if let Some(counted) = &mut rules.groups {
                counted.add(&groups);
                choice.retain(|other| counted.have_room(&other.groups));
            }
            for other in &mut choice {
                other.likeness = other.likeness.max(other.direction.cosine(direction));
            }
            self.picked.push(direction);
            hits.push(hit);
        }
        Ok(hits)
    }

    fn admit(
        &self,
        hit: Hit,
        rules: &Rules,
        memory: &mut Reservation,
    ) -> Result<Option<Contender<'a>>> {
        let groups = match &rules.groups {
            Some(counted) => {
                Some(counted.of(self.overlay, hit.row)?).filter(|own| counted.have_room(own))
            }
            None => Some(Vec::new()),
        };
        let Some(groups) = groups else { return Ok(None) };
        if !groups.is_empty() {
            memory.grow(groups.len() as u64 * Groups::VALUE_BYTES)?;
        }
        let vector = self.overlay.direction(hit.row).filter(|_| rules.diversity > 0.0);
        let direction = vector.map(Direction::of).unwrap_or_default();
        let latest = self.picked.iter().rev().take(LOOK_BACK);
        let likeness = latest.map(|&picked| direction.cosine(picked)).fold(0.0, f32::max);
        Ok(Some(Contender { hit, groups, direction, likeness }))
    }
}

impl<'a> Direction<'a> {
    fn of(vector: &'a [f32]) -> Self {
        Self(vector, Kernel::best().dot(vector, vector).sqrt().max(f32::MIN_POSITIVE).recip())
    }

    fn cosine(self, other: Self) -> f32 {
        if self.0.is_empty() || other.0.is_empty() {
            return 0.0;
        }
        Kernel::best().dot(self.0, other.0) * self.1 * other.1
    }
}

/// The cosine of two rows, or 0 if either has no vector.
pub fn cosine(overlay: &Overlay, a: u32, b: u32) -> f32 {
    let direction = |row| overlay.direction(row).map(Direction::of).unwrap_or_default();
    direction(a).cosine(direction(b))
}
