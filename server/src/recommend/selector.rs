//! Finds the rows that pass a filter. Those of a filter that recurs are kept, and a request tests
//! only the items that were written between their snapshot and its own.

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
        let kept: Option<(RowSet, usize)> = key.and_then(|key| self.cache.copy(key));
        let kept_writes = kept.as_ref().map_or(0, |&(_, writes)| writes);
        let rows = (kept.and_then(|(rows, _)| overlay.select_again(filter, rows, kept_writes)))
            .unwrap_or_else(|| {
                overlay.select_from_built(filter, self.of_generation(filter, memory))
            });
        let selected = (rows, writes);
        if let Some(key) = key.filter(|_| writes >= kept_writes + FEW_WRITES) {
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
