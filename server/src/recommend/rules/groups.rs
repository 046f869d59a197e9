//! `group_by`: a limit on the items that share a value of one attribute.

use std::collections::HashMap;

use anyhow::Result;

use crate::catalog::item::elements;
use crate::filter::{Cell, Column, Filter};
use crate::serving::Overlay;

/// Counts the returned items by their values of one attribute.
#[derive(Clone)]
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

    /// Passes the items of the groups that have filled up since the last call, if any has.
    pub fn newly_full(&mut self) -> Option<Filter> {
        (!self.newly_full.is_empty()).then(|| Filter::one_of(std::mem::take(&mut self.newly_full)))
    }

    pub fn have_room(&self, groups: &[Cell]) -> bool {
        groups.iter().all(|group| self.counts.get(group).is_none_or(|&count| count < self.size))
    }

    /// Counts the row if its groups have room, and says whether they had.
    pub fn admit(&mut self, overlay: &Overlay, row: u32) -> Result<bool> {
        let groups = self.of(overlay, row)?;
        let has_room = self.have_room(&groups);
        self.add(if has_room { &groups } else { &[] });
        Ok(has_room)
    }

    pub fn add(&mut self, groups: &[Cell]) {
        for &group in groups {
            let count = self.counts.entry(group).or_default();
            *count += 1;
            self.newly_full.extend((*count == self.size).then_some(group));
        }
    }
}
