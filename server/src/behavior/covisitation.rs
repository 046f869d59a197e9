//! Co-visitation: for each item, the items that users most often like just before or after it.
//!
//! All pairs of items would not fit in memory. So one item at a time, the events around its likes are summed in an array
//! by row, and only the strongest are written.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::{Mapped, MappedMut};
use nextup_index::{Hit, Top};

use super::Popularity;
use super::postings::{Posting, Postings};
use crate::store::ArrayWriter;

const KEPT: usize = 100;
const SEQUENCE_WINDOW: usize = 10;
const STEP_DECAY: f32 = 0.7;
pub(super) const BACKWARD_WEIGHT: f32 = 0.5;
/// Lines of one basket are a co-visit if they are no more steps apart than this.
const BASKET_WINDOW: usize = 100;
/// The least weight of two distant lines of a basket. Adjacent ones weigh 1.
const DISTANT_LINE: f32 = 0.25;
/// Added to both counts, so that one chance co-visit of two rare items is not a certainty.
const SMOOTHING: f32 = 3.0;
/// Brings the strength of a rare co-visit to where the logarithm bends.
const RARE_COVISIT_GAIN: f32 = 20.0;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Covisit {
    pub row: u32,
    /// How strongly `row` comes after the item, or shares its baskets.
    pub forward: f32,
    /// How strongly it comes before.
    pub backward: f32,
}

impl Covisit {
    /// As a sign of what comes next.
    pub fn strength(&self) -> f32 {
        self.forward + BACKWARD_WEIGHT * self.backward
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Sequence,
    Basket,
}

pub struct CovisitTable {
    ends: Mapped<u64>,
    covisits: Mapped<Covisit>,
}

impl CovisitTable {
    pub(super) fn read_page_by_page(&self, is_wanted: bool) {
        self.covisits.read_page_by_page(is_wanted);
        self.ends.read_page_by_page(is_wanted);
    }

    pub(super) fn open(folder: &Path, relation: Relation, rows: usize) -> Result<Self> {
        let ends = Mapped::<u64>::open(&relation.path(folder, "ends"), rows)?;
        let count = ends.last().copied().unwrap_or(0) as usize;
        Ok(Self { covisits: Mapped::open(&relation.path(folder, "pairs"), count)?, ends })
    }

    pub fn is_empty(&self) -> bool {
        self.covisits.is_empty()
    }

    /// The strongest first.
    pub fn of(&self, row: u32) -> &[Covisit] {
        let end_of = |row: u32| self.ends.get(row as usize).map(|&end| end as usize);
        let start = row.checked_sub(1).and_then(end_of).unwrap_or(0);
        end_of(row).and_then(|end| self.covisits.get(start..end)).unwrap_or_default()
    }
}

/// What two likes weigh that are so many steps apart in a history.
pub(super) fn sequence_weight(steps: usize) -> f32 {
    STEP_DECAY.powi(steps as i32 - 1)
}

/// The same in a basket.
pub(super) fn basket_weight(steps: usize) -> f32 {
    DISTANT_LINE + (1.0 - DISTANT_LINE) / steps as f32
}

/// A strength as a feature.
pub fn log_strength(strength: f32) -> f32 {
    log_count(RARE_COVISIT_GAIN * strength)
}

/// A count as a feature. `ln_1p` takes several times as long, for digits that no ranker needs.
#[inline]
pub fn log_count(count: f32) -> f32 {
    (1.0 + count).ln()
}

pub fn most_bytes(items: u64, events: u64) -> u64 {
    (items * KEPT as u64 * 2).min(events * SEQUENCE_WINDOW as u64 * 2) * size_of::<Covisit>() as u64
}

impl Relation {
    fn path(self, folder: &Path, extension: &str) -> PathBuf {
        let stem = if self == Self::Sequence { "sequences" } else { "baskets" };
        folder.join(stem).with_extension(extension)
    }

    /// From the sums after an item and before it, and the counts of that item and of `row`.
    /// `by_chance` is how often the two would share a basket if they had nothing in common.
    pub(super) fn covisit(
        self,
        row: u32,
        sums: [f32; 2],
        counts: [f32; 2],
        by_chance: f32,
    ) -> Covisit {
        let [own, other] = counts.map(|count| count + SMOOTHING);
        let [forward, backward] = match self {
            Self::Sequence => sums.map(|sum| sum / (own.sqrt() * other.sqrt().sqrt())),
            Self::Basket => [basket_affinity(sums[0], by_chance, own, other), 0.0],
        };
        Covisit { row, forward, backward }
    }

    /// Gives each row near the like, with its weight and whether it comes before.
    fn around(
        self,
        Posting { history, at, damping }: Posting,
        mut count_covisit: impl FnMut(u32, f32, bool),
    ) {
        let own = history[at];
        let window = match self {
            Self::Sequence => SEQUENCE_WINDOW,
            Self::Basket if own.basket == 0 => 0,
            Self::Basket => BASKET_WINDOW,
        };
        let first = at.saturating_sub(window);
        for (near, other) in (first..=at + window).zip(&history[first..]) {
            if other.row == own.row || !other.is_liked() {
                continue;
            }
            let weight = || damping * (own.weight * other.weight).sqrt();
            match self {
                Self::Sequence => count_covisit(
                    other.row,
                    weight() * sequence_weight(near.abs_diff(at)),
                    near < at,
                ),
                Self::Basket if other.basket == own.basket => {
                    count_covisit(other.row, weight() * basket_weight(near.abs_diff(at)), false)
                }
                Self::Basket => {}
            }
        }
    }
}

/// About the fraction of an item's baskets that hold the other, discounted as far as chance explains
/// it. It is squared, so that in a cart one close companion outweighs many loose ones.
fn basket_affinity(met: f32, by_chance: f32, own_count: f32, other_count: f32) -> f32 {
    let beyond_chance = met * (met / (met + by_chance));
    (beyond_chance / (own_count.powf(0.85) * other_count.powf(0.125))).powi(2)
}

pub fn write(
    folder: &Path,
    relation: Relation,
    postings: &Postings,
    popularity: &[Popularity],
    progress: &dyn Fn(f64),
) -> Result<()> {
    let rows = postings.rows();
    let mut sums = MappedMut::<[f32; 2]>::scratch(folder, rows as usize)?;
    let mut met = MappedMut::<u32>::scratch(folder, rows as usize)?;
    let mut ends = ArrayWriter::create(&relation.path(folder, "ends"))?;
    let mut covisits = ArrayWriter::create(&relation.path(folder, "pairs"))?;
    let (sums, met) = (&mut *sums, &mut *met);
    let all_likes = popularity.iter().map(|of_row| f64::from(of_row.count)).sum::<f64>() as f32;
    for from in 0..rows {
        let mut count = 0;
        for posting in postings.of_row(from) {
            relation.around(posting, |row, weight, is_before| {
                let sum = &mut sums[row as usize];
                if *sum == [0.0; 2] && weight > 0.0 {
                    met[count] = row;
                    count += 1;
                }
                sum[usize::from(is_before)] += weight;
            });
        }
        let all_met: f32 = met[..count].iter().map(|&row| sums[row as usize][0]).sum();
        let covisit = |row: u32| {
            let counts = [from, row].map(|row| popularity[row as usize].count);
            relation.covisit(row, sums[row as usize], counts, all_met * (counts[1] / all_likes))
        };
        let mut top = Top::new(KEPT);
        met[..count].iter().for_each(|&row| top.offer(Hit { row, score: covisit(row).strength() }));
        top.into_best_first().iter().try_for_each(|hit| covisits.push(covisit(hit.row)))?;
        ends.push(covisits.written() as u64)?;
        met[..count].iter().for_each(|&row| sums[row as usize] = [0.0; 2]);
        if from % 1024 == 0 {
            progress(f64::from(from) / f64::from(rows));
        }
    }
    ends.finish()?;
    covisits.finish().map(drop)
}
