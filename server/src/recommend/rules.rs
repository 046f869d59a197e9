//! Which rows may be returned, and which are favoured.

use std::collections::HashMap;

use anyhow::Result;

use crate::catalog::item::elements;
use crate::filter::{Cell, Column, Filter};
use crate::serving::Overlay;
use crate::store::RowSet;

/// What a score of 0 counts as, so that a boost moves it too.
const NEXT_TO_NOTHING: f32 = 1e-20;

#[derive(Default)]
pub struct Rules {
    /// The rows that may be returned, and have not been drawn yet.
    pub open: RowSet,
    pub boosts: Vec<Boost>,
    pub groups: Option<Groups>,
    pub diversity: f32,
}

pub struct Boost {
    pub rows: RowSet,
    pub factor: f32,
}

impl Rules {
    pub fn factor(&self, row: u32) -> f32 {
        let applying = self.boosts.iter().filter(|boost| boost.rows.contains(row));
        applying.fold(1.0, |product, boost| (product * boost.factor).clamp(1e-18, 1e18))
    }

    /// A factor over 1 lifts any score, so a negative one is divided by it.
    pub fn boosted(&self, row: u32, score: f32) -> f32 {
        let factor = self.factor(row);
        let boosted = match score {
            0.0 => (factor - 1.0) * NEXT_TO_NOTHING,
            ..0.0 => score / factor,
            _ => score * factor,
        };
        boosted.clamp(f32::MIN, f32::MAX)
    }

    /// For each boost, the open rows on the side that it favours.
    pub fn favoured(&self) -> impl Iterator<Item = RowSet> {
        self.boosts.iter().map(|Boost { rows, factor }| {
            if *factor > 1.0 {
                self.open.clone().and(rows)
            } else {
                self.open.clone().without(rows)
            }
        })
    }

    /// Takes the rows of the groups that have filled up out of all further searches.
    pub fn close_full_groups(&mut self, overlay: &Overlay) {
        if let Some(groups) = self.groups.as_mut().filter(|groups| !groups.newly_full.is_empty()) {
            let full = overlay.select(&Filter::one_of(std::mem::take(&mut groups.newly_full)));
            self.open = std::mem::take(&mut self.open).without(&full);
        }
    }
}

/// Counts the returned items by their values of one attribute.
pub struct Groups {
    attribute: String,
    size: usize,
    counts: HashMap<Cell, usize>,
    newly_full: Vec<Cell>,
}

impl Groups {
    /// What one value takes, here and in the filter that closes its group.
    pub const VALUE_BYTES: u64 = 128;

    pub fn new(attribute: &str, size: usize) -> Self {
        Self {
            attribute: attribute.to_owned(),
            size,
            counts: HashMap::new(),
            newly_full: Vec::new(),
        }
    }

    /// An item with a list is in several groups, and one without the attribute is in none.
    pub fn of(&self, overlay: &Overlay, row: u32) -> Result<Vec<Cell>> {
        let fields = overlay.item(row)?.into_object();
        let values = fields.get(&self.attribute).into_iter().flat_map(elements);
        let column = Column::named(&self.attribute);
        let mut cells = Vec::from_iter(values.filter_map(|value| column.identity(value)));
        cells.sort_unstable();
        cells.dedup();
        Ok(cells)
    }

    pub fn have_room(&self, groups: &[Cell]) -> bool {
        groups.iter().all(|group| self.counts.get(group).is_none_or(|&count| count < self.size))
    }

    pub fn add(&mut self, groups: &[Cell]) {
        for &group in groups {
            let count = self.counts.entry(group).or_default();
            *count += 1;
            self.newly_full.extend((*count == self.size).then_some(group));
        }
    }
}
