//! The most active items' records. There are never more than a fixed number.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::item::{Key, LiveItem};
use crate::store::{Array, Scratch};

/// Their records take 35 MB of a file, and their index 0.3 MB of memory.
const MOST_ITEMS: usize = 16_384;
/// One in so many is forgotten at a time.
const EVICTED_EVERY: usize = 8;

pub struct ItemTable {
    scratch: Scratch,
    /// The first so many are in use as `slots` has entries.
    items: Array<LiveItem>,
    slots: FxHashMap<Key, u32>,
}

impl ItemTable {
    pub fn new(scratch: &Scratch, stored: &[LiveItem]) -> Result<Self> {
        let mut table = Self {
            scratch: scratch.clone(),
            items: scratch.array(stored.len())?,
            slots: FxHashMap::default(),
        };
        stored.iter().for_each(|&item| table.push(item));
        Ok(table)
    }

    pub fn items(&self) -> &[LiveItem] {
        &self.items[..self.slots.len()]
    }

    pub fn items_mut(&mut self) -> &mut [LiveItem] {
        &mut self.items[..self.slots.len()]
    }

    pub fn get(&self, key: Key) -> Option<&LiveItem> {
        self.items.get(*self.slots.get(&key)? as usize)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut LiveItem> {
        self.items.get_mut(*self.slots.get(&key)? as usize)
    }

    /// The item's record as it stands `now`, which may be a new one. `None` on a full disk.
    pub fn entry(&mut self, key: Key, now: i64) -> Option<&mut LiveItem> {
        if !self.slots.contains_key(&key) {
            let count = self.slots.len();
            if count >= MOST_ITEMS || self.scratch.grow(&mut self.items, count + 1).is_err() {
                self.evict(now);
            }
            self.push(LiveItem::new(key));
        }
        let item = self.get_mut(key)?;
        item.decay_to(now);
        Some(item)
    }

    pub fn remove(&mut self, key: Key) -> Option<LiveItem> {
        let slot = self.slots.remove(&key)?;
        let (removed, last) = (self.items[slot as usize], self.items[self.slots.len()]);
        if last.key != key {
            self.items[slot as usize] = last;
            self.slots.insert(last.key, slot);
        }
        Some(removed)
    }

    fn push(&mut self, item: LiveItem) {
        let slot = self.slots.len();
        if let Some(free) = self.items.get_mut(slot).filter(|_| !self.slots.contains_key(&item.key))
        {
            *free = item;
            self.slots.insert(item.key, slot as u32);
        }
    }

    fn evict(&mut self, now: i64) {
        let mut items =
            Vec::from_iter(self.items().iter().map(|item| (item.strength(now), item.key)));
        items.sort_by(|a, b| a.0.total_cmp(&b.0));
        for &(_, key) in &items[..items.len().div_ceil(EVICTED_EVERY)] {
            self.remove(key);
        }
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
        assert!(table.items().len() <= MOST_ITEMS);
        assert_eq!(table.get(Key::of(Ok(0))).unwrap().counts(0), [16.0; 4]);
        assert!(table.items().iter().all(|item| table.get(item.key).unwrap().key == item.key));
    }
}
