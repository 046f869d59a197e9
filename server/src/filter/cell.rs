//! Attribute values as numbers that sort, so that every condition is a set of ranges.
//!
//! A cell has 62 bits of a hash of the attribute's name, 2 for the kind of value, and 64 for the
//! value. Cells are stored, so this layout must never change.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::Item;
use crate::catalog::item::{ID, elements};
use crate::catalog::time::date;

pub type Cell = u128;

/// A float holds every integer up to this one.
const LARGEST_EXACT: u64 = 1 << 53;
const EMPTY_LIST: u64 = 2;

#[derive(Clone, Copy)]
enum ValueKind {
    Text,
    Number,
    Instant,
    /// False, true, or an empty list.
    Other,
}

#[derive(Clone, Copy)]
pub struct Column {
    first: Cell,
    is_id: bool,
}

impl Column {
    pub fn named(name: &str) -> Self {
        Self { first: Cell::from(xxh3_64(name.as_bytes()) & !3) << 64, is_id: name == ID }
    }

    pub fn all(self) -> RangeInclusive<Cell> {
        self.first..=self.cell(ValueKind::Other, u64::MAX)
    }

    /// The cell that equal values share. `None` for what an attribute cannot hold.
    pub fn identity(self, value: &Value) -> Option<Cell> {
        let text = |text: &str| self.cell(ValueKind::Text, xxh3_64(text.as_bytes()));
        Some(match value {
            Value::String(string) => match date(string).filter(|_| !self.is_id) {
                Some(time) => self.instant(time),
                None => text(string),
            },
            Value::Number(number) => {
                let is_large =
                    number.as_i128().is_some_and(|n| n.unsigned_abs() > LARGEST_EXACT.into());
                if is_large || self.is_id {
                    text(&number.to_string())
                } else {
                    self.number(number.as_f64()?)
                }
            }
            Value::Bool(truth) => self.cell(ValueKind::Other, (*truth).into()),
            _ => return None,
        })
    }

    pub fn number(self, number: f64) -> Cell {
        // Adding zero turns -0 into 0.
        let bits = (number + 0.0).to_bits();
        self.cell(ValueKind::Number, if bits >> 63 == 1 { !bits } else { bits | 1 << 63 })
    }

    pub fn instant(self, time: Timestamp) -> Cell {
        self.cell(ValueKind::Instant, time.as_microsecond().cast_unsigned() ^ 1 << 63)
    }

    fn cell(self, kind: ValueKind, value: u64) -> Cell {
        self.first | (kind as Cell) << 64 | Cell::from(value)
    }
}

/// The cells of the item's id, under which its aliases count too, and of all its values, in order and each once.
pub fn cells_of(item: &Item) -> Vec<Cell> {
    let names = item.aliases().chain([item.id.as_str()]);
    let mut cells =
        Vec::from_iter(names.filter_map(|name| Column::named(ID).identity(&name.into())));
    for (name, value) in &item.attributes {
        let (column, values) = (Column::named(name), elements(value));
        cells.extend(values.is_empty().then(|| column.cell(ValueKind::Other, EMPTY_LIST)));
        for value in values {
            cells.extend(column.identity(value));
            cells.extend(value.as_f64().map(|number| column.number(number)));
        }
    }
    cells.sort_unstable();
    cells.dedup();
    cells
}
