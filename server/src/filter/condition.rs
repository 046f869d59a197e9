//! A parsed filter, and whether an item passes it.

use std::ops::RangeInclusive;

use super::cell::Cell;

#[derive(Clone, Debug)]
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
