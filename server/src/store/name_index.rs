//! Finds rows by their ids and aliases, while more are being added.
//!
//! Requests wait while a name is added, so this is a linear hash table: each new name splits one
//! bucket, and the table is never rehashed as a whole.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_64;

use super::scratch::{Array, Scratch};

/// Keeps a placeholder alias on thousands of items from slowing every write.
const MAX_ROWS_PER_NAME: usize = 64;

/// Names are linked by their numbers, which count from 1.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct HashedName {
    hash: u64,
    row: u32,
    next: u32,
}

/// The rows that have had a name. Names are never removed, so the caller checks each row.
pub struct NameIndex {
    scratch: Scratch,
    names: Array<HashedName>,
    /// The first name of each. There are as many buckets as names.
    buckets: Array<u32>,
    count: usize,
}

impl NameIndex {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let (names, buckets) = (scratch.array(0)?, scratch.array(0)?);
        Ok(Self { scratch: scratch.clone(), names, buckets, count: 0 })
    }

    /// The lowest row that `has_name`.
    pub fn find(&self, name: &str, has_name: impl Fn(u32) -> bool) -> Option<u32> {
        self.rows_with(xxh3_64(name.as_bytes())).fold(None, |lowest, row| {
            let is_lower = lowest.is_none_or(|lowest| row < lowest);
            if is_lower && has_name(row) { Some(row) } else { lowest }
        })
    }

    pub fn add(&mut self, name: &str, row: u32) -> Result<()> {
        let (hash, at) = (xxh3_64(name.as_bytes()), self.count);
        if (1..).zip(self.rows_with(hash)).any(|(n, other)| other == row || n == MAX_ROWS_PER_NAME)
        {
            return Ok(());
        }
        self.scratch.grow(&mut self.names, at + 1)?;
        self.scratch.grow(&mut self.buckets, at + 1)?;
        self.count += 1;
        if let Some(top_bit) = at.checked_ilog2() {
            let mut moved = std::mem::take(&mut self.buckets[at - (1 << top_bit)]);
            while moved > 0 {
                moved = self.link(moved);
            }
        }
        self.names[at] = HashedName { hash, row, next: 0 };
        self.link(self.count as u32);
        Ok(())
    }

    fn rows_with(&self, hash: u64) -> impl Iterator<Item = u32> {
        let name = |number: u32| self.names.get(number.checked_sub(1)? as usize);
        let first = self.buckets.get(self.bucket_of(hash)).copied().and_then(name);
        let bucket = std::iter::successors(first, move |earlier| name(earlier.next));
        bucket.filter(move |name| name.hash == hash).map(|name| name.row)
    }

    /// Puts a name first in its bucket, and returns the name that followed it until now.
    fn link(&mut self, number: u32) -> u32 {
        let at = number as usize - 1;
        let bucket = self.bucket_of(self.names[at].hash);
        let first = std::mem::replace(&mut self.buckets[bucket], number);
        std::mem::replace(&mut self.names[at].next, first)
    }

    fn bucket_of(&self, hash: u64) -> usize {
        let mask = self.count.next_power_of_two() - 1;
        let bucket = hash as usize & mask;
        if bucket < self.count { bucket } else { bucket & (mask >> 1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_found_at_every_size_and_a_shared_one_keeps_its_first_rows() {
        let folder = tempfile::tempdir().unwrap();
        let mut index = NameIndex::new(&Scratch::new(folder.path(), 0)).unwrap();
        for row in 0..300 {
            assert_eq!(index.find(&row.to_string(), |_| true), None);
            for name in [&row.to_string(), "shared", &row.to_string()] {
                index.add(name, row).unwrap();
            }
            assert!((0..=row).all(|row| index.find(&row.to_string(), |_| true) == Some(row)));
        }
        let lowest_from = |first| index.find("shared", |row| row >= first);
        assert_eq!([0, 63, 64].map(lowest_from), [Some(0), Some(63), None]);
        assert_eq!(index.count, 300 + MAX_ROWS_PER_NAME);
    }
}
