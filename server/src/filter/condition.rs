//! A parsed filter, and whether an item passes it.

use std::hash::Hash;
use std::ops::RangeInclusive;

use xxhash_rust::xxh3::Xxh3Default;

use super::cell::Cell;

#[derive(Clone, Debug, Hash)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    /// The item has a cell in one of these ranges, which are in order and do not overlap.
    Within(Vec<RangeInclusive<Cell>>),
}

impl Filter {
    pub fn one_of(mut cells: Vec<Cell>) -> Self {
        cells.sort_unstable();
        cells.dedup();
        Self::Within(cells.into_iter().map(|cell| cell..=cell).collect())
    }

    pub fn fingerprint(&self) -> u128 {
        let mut hasher = Xxh3Default::new();
        self.hash(&mut hasher);
        hasher.digest128()
    }

    /// The most sets of rows that selecting by it holds at once.
    pub fn row_sets(&self) -> usize {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                1 + parts.iter().map(Self::row_sets).max().unwrap_or(0)
            }
            Self::Not(part) => part.row_sets().max(2),
            // A changed item may make it grow.
            Self::Within(_) => 2,
        }
    }

    pub fn holds_for(&self, cells: &[Cell]) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds_for(cells)),
            Self::Any(parts) => parts.iter().any(|part| part.holds_for(cells)),
            Self::Not(part) => !part.holds_for(cells),
            Self::Within(ranges) => cells.iter().any(|cell| {
                let next = ranges.get(ranges.partition_point(|range| range.end() < cell));
                next.is_some_and(|range| range.start() <= cell)
            }),
        }
    }
}
