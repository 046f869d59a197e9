//! Finds a generation's rows by the keys of what a model was given for them.

use std::path::Path;

use anyhow::Result;
use nextup_index::mapped::{Mapped, MappedMut};
use nextup_index::row_table;

pub struct KeyRows {
    keys: Mapped<u128>,
    slots: MappedMut<u32>,
}

impl KeyRows {
    /// `keys` are by row. The table is a nameless file in `scratch`.
    pub fn new(keys: Mapped<u128>, scratch: &Path) -> Result<Self> {
        let mut slots = MappedMut::scratch(scratch, row_table::slots_for(keys.len()))?;
        for (row, &key) in (0..).zip(keys.iter()) {
            row_table::insert(&mut slots, (key >> 64) as u64, row, |other| {
                keys[other as usize] == key
            });
        }
        Ok(Self { keys, slots })
    }

    pub fn keys(&self) -> &[u128] {
        &self.keys
    }

    pub fn first_row(&self, key: u128) -> Option<u32> {
        row_table::find(&self.slots, (key >> 64) as u64, |row| self.keys[row as usize] == key)
    }
}
