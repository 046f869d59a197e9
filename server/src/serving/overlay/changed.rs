//! The current form of every item that was written since the generation.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::slices::{SliceStore, Span};
use crate::filter::Cell;
use crate::store::{Array, Scratch};

/// The rows of so many of the latest writes are kept, for what is derived from the items.
const RECENT_WRITES: usize = 1 << 16;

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
    /// A ring, by the number of the write.
    recent_rows: Array<u32>,
    writes: usize,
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
            recent_rows: scratch.array(0)?,
            writes: 0,
        })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn writes(&self) -> usize {
        self.writes
    }

    /// After an error the row is as it was.
    pub fn put(&mut self, row: u32, input_key: u128, json: &str, cells: &[Cell]) -> Result<()> {
        let index = self.index(row).unwrap_or(self.count);
        self.scratch.grow(&mut self.index_of, row as usize + 1)?;
        self.scratch.grow(&mut self.items, index + 1)?;
        self.scratch.grow(&mut self.recent_rows, self.writes % RECENT_WRITES + 1)?;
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
        self.recent_rows[self.writes % RECENT_WRITES] = row;
        self.writes += 1;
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

    /// At least those that were written after the first `writes`.
    pub fn cells_after(&self, writes: usize) -> impl Iterator<Item = (u32, &[Cell])> {
        let is_recent = self.writes - writes <= RECENT_WRITES.min(self.count);
        let (recent, all) =
            if is_recent { (writes..self.writes, 0..0) } else { (0..0, 0..self.count) };
        let recent = recent.filter_map(|write| self.index(self.recent_rows[write % RECENT_WRITES]));
        recent.chain(all).map(|at| (self.items[at].row, self.cells.read(self.items[at].cells)))
    }

    fn index(&self, row: u32) -> Option<usize> {
        (*self.index_of.get(row as usize)? as usize).checked_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_later_writes_are_listed_until_the_ring_has_lost_one_of_them() {
        let folder = tempfile::tempdir().unwrap();
        let mut items = ChangedItems::new(&Scratch::new(folder.path(), 0)).unwrap();
        let rows = RECENT_WRITES as u32 + 2;
        (0..rows).for_each(|row| items.put(row, 0, "{}", &[]).unwrap());
        let after = |writes| items.cells_after(writes).map(|(row, _)| row);
        assert!(after(2).eq(2..rows) && after(1).eq(0..rows));
        assert_eq!(after(items.writes()).count(), 0);
    }
}
