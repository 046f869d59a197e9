//! The most active items' records. There are never more than a fixed number.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::item::{Key, LiveItem};
use crate::store::{PagedArray, Scratch};

/// Their records take 35 MB of a file, and their index 0.3 MB of memory.
const MOST_ITEMS: usize = 16_384;
/// One in so many is forgotten at a time.
const EVICTED_EVERY: usize = 8;

#[derive(Clone)]
pub struct ItemTable {
    /// The first so many are in use as `slots` has entries.
    items: PagedArray<LiveItem>,
    slots: Arc<FxHashMap<Key, u32>>,
}

impl ItemTable {
    pub fn new(scratch: &Scratch, stored: &[LiveItem]) -> Result<Self> {
        let mut table = Self { items: PagedArray::new(scratch), slots: Arc::default() };
        stored.iter().try_for_each(|&item| table.slot_or(item.key, || item).map(drop))?;
        Ok(table)
    }

    pub fn items(&self) -> impl Iterator<Item = &LiveItem> {
        self.items.parts(0..self.slots.len()).flat_map(|(_, items)| items)
    }

    pub fn change_all(&mut self, change: impl Fn(&mut LiveItem)) -> Result<()> {
        (0..self.slots.len()).try_for_each(|slot| self.items.get_mut(slot).map(&change))
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&LiveItem> {
        self.items.get_ref(*self.slots.get(&key)? as usize)
    }

    pub fn get_mut(&mut self, key: Key) -> Result<Option<&mut LiveItem>> {
        self.slots.get(&key).map(|&slot| self.items.get_mut(slot as usize)).transpose()
    }

    /// The item's record as it stands `now`, which may be a new one.
    pub fn entry(&mut self, key: Key, now: i64) -> Result<&mut LiveItem> {
        if self.slots.len() >= MOST_ITEMS && !self.slots.contains_key(&key) {
            self.evict(now)?;
        }
        let slot = self.slot_or(key, || LiveItem::new(key))?;
        let item = self.items.get_mut(slot)?;
        item.decay_to(now);
        Ok(item)
    }

    pub fn remove(&mut self, key: Key) -> Result<Option<LiveItem>> {
        let Some(&slot) = self.slots.get(&key) else { return Ok(None) };
        let slots = Arc::make_mut(&mut self.slots);
        let (removed, last) = (self.items.get(slot as usize), self.items.get(slots.len() - 1));
        self.items.set(slot as usize, last)?;
        slots.insert(last.key, slot);
        slots.remove(&key);
        Ok(Some(removed))
    }

    fn slot_or(&mut self, key: Key, new: impl FnOnce() -> LiveItem) -> Result<usize> {
        if let Some(&slot) = self.slots.get(&key) {
            return Ok(slot as usize);
        }
        let slot = self.slots.len();
        *self.items.get_mut(slot)? = new();
        Arc::make_mut(&mut self.slots).insert(key, slot as u32);
        Ok(slot)
    }

    fn evict(&mut self, now: i64) -> Result<()> {
        let mut items = Vec::from_iter(self.items().map(|item| (item.strength(now), item.key)));
        items.sort_by(|a, b| a.0.total_cmp(&b.0));
        let weakest = &items[..items.len().div_ceil(EVICTED_EVERY)];
        weakest.iter().try_for_each(|&(_, key)| self.remove(key).map(drop))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_rare_items_is_bounded_and_leaves_the_active_one() {
        let folder = tempfile::tempdir().unwrap();
        let mut table = ItemTable::new(&Scratch::new(folder.path(), 0), &[]).unwrap();
        for row in 1..=2 * MOST_ITEMS as u32 {
            table
                .entry(Key::of(Ok(if row % 4096 < 2 { 0 } else { row })), 0)
                .unwrap()
                .count(0, false);
        }
        assert!(table.items().count() <= MOST_ITEMS);
        assert_eq!(table.get(Key::of(Ok(0))).unwrap().counts(0), [16.0; 4]);
        assert!(table.items().all(|item| table.get(item.key).unwrap().key == item.key));
    }
}
