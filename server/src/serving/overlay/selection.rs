//! Finds the rows whose current attributes pass a filter. Deleted ones may be among them.

use super::Overlay;
use crate::filter::{Filter, cells_of};
use crate::store::RowSet;

impl Overlay {
    pub fn select(&self, filter: &Filter) -> RowSet {
        self.select_from_built(filter, self.generation.columns.select(filter))
    }

    /// From the `rows` that pass in the generation.
    pub fn select_from_built(&self, filter: &Filter, mut rows: RowSet) -> RowSet {
        for (row, cells) in self.changed.all_cells() {
            rows.set(row, filter.holds_for(&cells));
        }
        rows
    }

    /// How many times an item has been written since the generation.
    pub fn item_writes(&self) -> usize {
        self.item_writes
    }

    /// From the `rows` that pass in an earlier or later snapshot, which has so many `item_writes`.
    /// `None` if that is too far from this one.
    pub fn select_again(
        &self,
        filter: &Filter,
        mut rows: RowSet,
        item_writes: usize,
    ) -> Option<RowSet> {
        let between = item_writes.min(self.item_writes)..item_writes.max(self.item_writes);
        if between.len() > self.changed.count() {
            return None;
        }
        for number in between {
            let row = self.write_log.row(number)?;
            let passes = match self.changed.cells(row) {
                Some(cells) => filter.holds_for(&cells),
                None => row < self.rows && filter.holds_for(&cells_of(&self.item(row).ok()?)),
            };
            rows.set(row, passes);
        }
        Some(rows)
    }
}
