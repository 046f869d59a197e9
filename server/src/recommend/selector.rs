//! Finds the rows that pass a filter. Those of a filter that recurs are kept, and brought up to
//! date with the items that have been written since.

use super::row_cache::{Key, RowCache};
use crate::budget::Reservation;
use crate::filter::Filter;
use crate::serving::Overlay;
use crate::store::RowSet;

/// Selecting so few rows, or testing so few written items, is not worth a place in the cache.
const FEW_STEPS: usize = 1000;
const FEW_WRITES: usize = 32;

#[derive(Clone, Copy)]
pub struct Selector<'a> {
    pub overlay: &'a Overlay,
    pub cache: &'a RowCache,
}

impl Selector<'_> {
    /// As [`Overlay::select`]. What is kept is reserved beside `memory`.
    pub fn select(self, filter: &Filter, memory: &Reservation) -> RowSet {
        let (overlay, writes) = (self.overlay, self.overlay.item_writes());
        let key = (writes >= FEW_WRITES).then(|| self.key(filter.fingerprint()));
        let (rows, earlier_writes) = (key.and_then(|key| self.cache.copy(key)))
            .unwrap_or_else(|| (self.of_generation(filter, memory), 0));
        let selected = (overlay.select_again(filter, rows, earlier_writes), writes);
        if let Some(key) = key.filter(|_| writes - earlier_writes >= FEW_WRITES) {
            self.cache.offer(key, &selected, || self.reserve(memory));
        }
        selected.0
    }

    /// These outlast a `now` that has moved past no item's date.
    fn of_generation(self, filter: &Filter, memory: &Reservation) -> RowSet {
        let columns = &self.overlay.generation().columns;
        let (hash, steps) = columns.fingerprint(filter);
        if steps < FEW_STEPS {
            return columns.select(filter);
        }
        self.cache.copy(self.key(hash)).unwrap_or_else(|| {
            let rows = columns.select(filter);
            self.cache.offer(self.key(hash), &rows, || self.reserve(memory));
            rows
        })
    }

    fn key(self, hash: u128) -> Key {
        [hash as u64, (hash >> 64) as u64, self.overlay.number()]
    }

    fn reserve(self, memory: &Reservation) -> Option<Reservation> {
        memory.beside(RowSet::bytes_for(self.overlay.rows())).ok()
    }
}
