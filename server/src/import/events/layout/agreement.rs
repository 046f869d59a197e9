//! Whether the rows that agree in one column also agree in another.

use std::collections::HashMap;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::import::events::table::{Column, Table};

/// Neighbours are compared, and not a sample, since the lines of an order stand together.
const COMPARED_ROWS: usize = 10_000;

/// Counts the rows whose key an earlier row has, by whether they have its value too.
#[derive(Clone, Copy, Default)]
pub struct Agreement {
    pub same: u32,
    pub different: u32,
}

impl Agreement {
    pub fn of(table: &Table, key: &Column, value: &Column) -> Result<Self> {
        Self::without(table, key, value, |_| false)
    }

    /// Passes over the rows in which either cell `is_ignored`.
    pub fn without(
        table: &Table,
        key: &Column,
        value: &Column,
        is_ignored: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let (mut agreement, mut firsts) = (Self::default(), HashMap::new());
        for row in table.rows().take(COMPARED_ROWS) {
            let row = row?;
            let hash = |column: &Column| {
                let text = row.text(column).filter(|text| !is_ignored(&column.id(text)))?;
                Some(xxh3_64(text.as_bytes()))
            };
            let (Some(key), Some(value)) = (hash(key), hash(value)) else { continue };
            match firsts.get(&key) {
                Some(&first) if first == value => agreement.same += 1,
                Some(_) => agreement.different += 1,
                None => _ = firsts.insert(key, value),
            }
        }
        Ok(agreement)
    }

    /// Whether a key repeats, and always with the same value.
    pub fn is_full(self) -> bool {
        self.same > 0 && self.different == 0
    }

    /// Whether more than a few stray rows differ.
    pub fn is_poor(self) -> bool {
        self.different * 10 > self.same
    }
}
