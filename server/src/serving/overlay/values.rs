//! The commonest values of an attribute.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::Overlay;
use crate::catalog::item::elements;
use crate::filter::{Cell, Column};
use crate::store::RowSet;

/// The count holds a search thread, so it looks at no more distinct values than these.
const MOST_STORED: usize = 100_000;
const MOST_CHANGED: usize = 2000;
const LONGEST_TEXT: usize = 200;

#[derive(Serialize, ToSchema)]
pub struct ValueCount {
    pub value: Value,
    pub items: u32,
}

/// How many rows have a value, and one of them.
type Holders = (u32, u32);

impl Overlay {
    /// What [`Self::common_values`] takes for so many, with their JSON.
    pub fn value_bytes(most: usize) -> u64 {
        (MOST_CHANGED * 64 + most * 4 * LONGEST_TEXT) as u64
    }

    /// The commonest first, and whether these are all that the rows have. Long texts are left out.
    pub fn common_values(
        &self,
        attribute: &str,
        among: &RowSet,
        most: usize,
    ) -> Result<(Vec<ValueCount>, bool)> {
        let column = Column::named(attribute);
        let (mut changed, mut is_complete) = self.changed_values(column, among);
        let (mut commonest, mut distinct) = (BinaryHeap::new(), 0);
        let mut offer = |cell: Cell, (count, row): Holders| {
            if count > 0 {
                distinct += 1;
                commonest.push((Reverse(count), cell, row));
                if commonest.len() > most {
                    commonest.pop();
                }
            }
        };
        let mut groups = self.generation.columns.groups(column);
        for (cell, rows) in groups.by_ref().take(MOST_STORED) {
            let is_counted = |row: &&u32| among.contains(**row) && !self.changed.contains(**row);
            let holders = changed.remove(&cell).unwrap_or_default();
            offer(cell, rows.iter().filter(is_counted).fold(holders, |(n, _), &row| (n + 1, row)));
        }
        changed.into_iter().for_each(|(cell, holders)| offer(cell, holders));
        is_complete &= groups.next().is_none() && distinct <= most;

        let mut values = Vec::new();
        for (Reverse(items), cell, row) in commonest.into_sorted_vec() {
            let item = self.item(row)?.into_object();
            let mut own = item.get(attribute).into_iter().flat_map(elements);
            match own.find(|value| column.identity(value) == Some(cell)) {
                Some(Value::String(text)) if text.len() > LONGEST_TEXT => is_complete = false,
                Some(value) => values.push(ValueCount { value: value.clone(), items }),
                None => {}
            }
        }
        Ok((values, is_complete))
    }

    /// Those of the items that were written since the generation, and whether these are all.
    fn changed_values(&self, column: Column, among: &RowSet) -> (BTreeMap<Cell, Holders>, bool) {
        let (mut values, mut is_complete) = (BTreeMap::<Cell, Holders>::new(), true);
        for (row, cells) in self.changed.all_cells().filter(|&(row, _)| among.contains(row)) {
            for cell in cells.iter().filter(|cell| column.all().contains(cell)) {
                if values.len() < MOST_CHANGED || values.contains_key(cell) {
                    let holders = values.entry(*cell).or_default();
                    *holders = (holders.0 + 1, row);
                } else {
                    is_complete = false;
                }
            }
        }
        (values, is_complete)
    }
}
