//! A value for some rows. The values lie together, in no particular order.

use anyhow::Result;
use bytemuck::Pod;

use super::array::PagedArray;
use crate::store::scratch::Scratch;

#[derive(Clone)]
pub struct RowMap<V> {
    /// By row: its place in the next two plus one, or zero.
    places: PagedArray<u32>,
    rows: PagedArray<u32>,
    values: PagedArray<V>,
    len: usize,
}

impl<V: Pod> RowMap<V> {
    pub fn new(scratch: &Scratch) -> Self {
        let [places, rows] = [(); 2].map(|()| PagedArray::new(scratch));
        Self { places, rows, values: PagedArray::new(scratch), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn contains(&self, row: u32) -> bool {
        self.place(row).is_some()
    }

    #[inline]
    pub fn get(&self, row: u32) -> Option<&V> {
        self.values.get_ref(self.place(row)?)
    }

    pub fn insert(&mut self, row: u32, value: V) -> Result<()> {
        if let Some(place) = self.place(row) {
            return self.values.set(place, value);
        }
        self.put(self.len, row, value)?;
        self.len += 1;
        Ok(())
    }

    pub fn remove(&mut self, row: u32) -> Result<Option<V>> {
        let Some(place) = self.place(row) else { return Ok(None) };
        let (removed, last) = (self.values.get(place), self.len - 1);
        if place < last {
            self.put(place, self.rows.get(last), self.values.get(last))?;
        }
        self.places.set(row as usize, 0)?;
        self.len = last;
        Ok(Some(removed))
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &V)> {
        let rows = self.rows.parts(0..self.len).flat_map(|(_, rows)| rows).copied();
        rows.zip(self.values.parts(0..self.len).flat_map(|(_, values)| values))
    }

    #[inline]
    fn place(&self, row: u32) -> Option<usize> {
        (self.places.get(row as usize) as usize).checked_sub(1)
    }

    /// Unlike `set`, `get_mut` makes a page for zeros too, which `get` and `iter` rely on.
    fn put(&mut self, place: usize, row: u32, value: V) -> Result<()> {
        *self.rows.get_mut(place)? = row;
        *self.values.get_mut(place)? = value;
        self.places.set(row as usize, place as u32 + 1)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_holds_what_a_map_in_memory_does() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
        let mut map = RowMap::<[u64; 128]>::new(&Scratch::new(folder.path(), 0));
        let mut expected = BTreeMap::from([(0, 0)]);
        map.insert(0, [0; 128]).unwrap();
        for step in 0..300 {
            assert_eq!(BTreeMap::from_iter(map.iter().map(|(row, v)| (row, v[0]))), expected);
            let row = rng.random_range(0..20) * 1000;
            assert_eq!(map.get(row).map(|value| &value[0]), expected.get(&row));
            if rng.random() {
                map.insert(row, [step; 128]).unwrap();
                expected.insert(row, step);
            } else {
                assert_eq!(map.remove(row).unwrap().map(|value| value[0]), expected.remove(&row));
            }
            assert_eq!(map.len(), expected.len());
        }
    }
}
