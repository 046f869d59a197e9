//! The current form of every item that was written since the generation.

use std::borrow::Cow;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::slices::{SliceStore, Span};
use crate::filter::Cell;
use crate::store::{RowMap, Scratch};

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct ChangedItem {
    input_key: u128,
    json: Span,
    cells: Span,
}

#[derive(Clone)]
pub struct ChangedItems {
    items: RowMap<ChangedItem>,
    json: SliceStore<u8>,
    cells: SliceStore<Cell>,
}

impl ChangedItems {
    pub fn new(scratch: &Scratch) -> Self {
        Self {
            items: RowMap::new(scratch),
            json: SliceStore::new(scratch),
            cells: SliceStore::new(scratch),
        }
    }

    pub fn count(&self) -> usize {
        self.items.len()
    }

    pub fn put(&mut self, row: u32, input_key: u128, json: &str, cells: &[Cell]) -> Result<()> {
        let earlier = self.items.get(row).copied().unwrap_or_default();
        let json = self.json.replace(earlier.json, json.as_bytes())?;
        let cells = self.cells.replace(earlier.cells, cells)?;
        self.items.insert(row, ChangedItem { input_key, json, cells })
    }

    pub fn contains(&self, row: u32) -> bool {
        self.items.contains(row)
    }

    /// The hash of what the model reads of the item.
    pub fn input_key(&self, row: u32) -> Option<u128> {
        Some(self.items.get(row)?.input_key)
    }

    pub fn json(&self, row: u32) -> Option<Result<Cow<'_, str>>> {
        Some(self.json.text(self.items.get(row)?.json))
    }

    /// Its attribute values, as filters read them.
    pub fn cells(&self, row: u32) -> Option<Cow<'_, [Cell]>> {
        Some(self.cells.read(self.items.get(row)?.cells))
    }

    pub fn all_cells(&self) -> impl Iterator<Item = (u32, Cow<'_, [Cell]>)> {
        self.items.iter().map(|(row, item)| (row, self.cells.read(item.cells)))
    }
}
