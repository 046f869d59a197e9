//! The current form of every item that was written since the generation.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::slices::{SliceStore, Span};
use crate::filter::Cell;
use crate::store::{Array, Scratch};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct ChangedItem {
    input_key: u128,
    json: Span,
    cells: Span,
    row: u32,
}

pub struct ChangedItems {
    scratch: Scratch,
    /// By row: its index in `items` plus one, or zero. It stays empty until the first change.
    index_of: Array<u32>,
    items: Array<ChangedItem>,
    count: usize,
    json: SliceStore<u8>,
    cells: SliceStore<Cell>,
}

impl ChangedItems {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        Ok(Self {
            scratch: scratch.clone(),
            index_of: scratch.array(0)?,
            items: scratch.array(0)?,
            count: 0,
            json: SliceStore::new(scratch),
            cells: SliceStore::new(scratch),
        })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// After an error the row is as it was.
    pub fn put(&mut self, row: u32, input_key: u128, json: &str, cells: &[Cell]) -> Result<()> {
        let index = self.index(row).unwrap_or(self.count);
        self.scratch.grow(&mut self.index_of, row as usize + 1)?;
        self.scratch.grow(&mut self.items, index + 1)?;
        let earlier = self.items[index];
        let item = ChangedItem {
            input_key,
            json: self.json.allocate(json.len(), earlier.json)?,
            cells: self.cells.allocate(cells.len(), earlier.cells)?,
            row,
        };
        self.json.write(item.json, json.as_bytes());
        self.cells.write(item.cells, cells);
        self.items[index] = item;
        self.index_of[row as usize] = index as u32 + 1;
        self.count = self.count.max(index + 1);
        Ok(())
    }

    /// The hash of what the model reads of the item.
    pub fn input_key(&self, row: u32) -> Option<u128> {
        Some(self.items[self.index(row)?].input_key)
    }

    pub fn json(&self, row: u32) -> Option<&[u8]> {
        Some(self.json.read(self.items[self.index(row)?].json))
    }

    /// Each row with its attribute values, as filters read them.
    pub fn cells(&self) -> impl Iterator<Item = (u32, &[Cell])> {
        self.items[..self.count].iter().map(|item| (item.row, self.cells.read(item.cells)))
    }

    fn index(&self, row: u32) -> Option<usize> {
        (*self.index_of.get(row as usize)? as usize).checked_sub(1)
    }
}
