//! Finds rows by their ids and aliases, while more are being added.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::row_table;
use xxhash_rust::xxh3::xxh3_64;

use super::scratch::{Array, Scratch};

/// Keeps a placeholder alias on thousands of items from slowing every write.
const MAX_ROWS_PER_NAME: usize = 64;

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct HashedName {
    hash: [u8; 8],
    row: u32,
}

/// The rows that have had a name. Names are never removed, so the caller checks each row.
pub struct NameIndex {
    scratch: Scratch,
    names: Array<HashedName>,
    count: u32,
    slots: Array<u32>,
}

impl NameIndex {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let (names, slots) = (scratch.array(0)?, scratch.array(0)?);
        Ok(Self { scratch: scratch.clone(), names, count: 0, slots })
    }

    /// The lowest row that `has_name`.
    pub fn find(&self, name: &str, has_name: impl Fn(u32) -> bool) -> Option<u32> {
        let (hash, mut lowest) = (xxh3_64(name.as_bytes()), None);
        row_table::find(&self.slots, hash, |at| {
            let HashedName { hash: found, row } = self.names[at as usize];
            if found == hash.to_le_bytes()
                && lowest.is_none_or(|lowest| row < lowest)
                && has_name(row)
            {
                lowest = Some(row);
            }
            false
        });
        lowest
    }

    pub fn add(&mut self, name: &str, row: u32) -> Result<()> {
        self.scratch.grow(&mut self.names, self.count as usize + 1)?;
        if self.slots.len() < row_table::slots_for(self.names.len()) {
            self.slots = self.scratch.array(row_table::slots_for(self.names.len()))?;
            (0..self.count).for_each(|at| _ = self.link(at));
        }
        self.names[self.count as usize] =
            HashedName { hash: xxh3_64(name.as_bytes()).to_le_bytes(), row };
        self.count += u32::from(self.link(self.count));
        Ok(())
    }

    /// False if an equal name is linked already, or if the name has as many rows as it may.
    fn link(&mut self, at: u32) -> bool {
        let (name, mut rows) = (self.names[at as usize], 0);
        let is_enough = |other: u32| {
            let other = self.names[other as usize];
            rows += usize::from(other.hash == name.hash);
            other == name || rows == MAX_ROWS_PER_NAME
        };
        row_table::insert(&mut self.slots, u64::from_le_bytes(name.hash), at, is_enough).is_none()
    }
}
