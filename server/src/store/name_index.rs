//! Finds rows by their ids and aliases, while more are being added.
//!
//! It is a linear hash table: each new name splits one bucket, so no write rehashes the whole table.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_64;

use super::paged::PagedArray;
use super::scratch::Scratch;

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
#[derive(Clone)]
pub struct NameIndex {
    names: PagedArray<HashedName>,
    /// The first name of each. There are as many buckets as names.
    buckets: PagedArray<u32>,
    count: usize,
}

impl NameIndex {
    pub fn new(scratch: &Scratch) -> Self {
        Self { names: PagedArray::new(scratch), buckets: PagedArray::new(scratch), count: 0 }
    }

    /// The lowest row that `has_name`.
    pub fn find(&self, name: &str, has_name: impl Fn(u32) -> bool) -> Option<u32> {
        self.rows_with(xxh3_64(name.as_bytes())).fold(None, |lowest, row| {
            let is_lower = lowest.is_none_or(|lowest| row < lowest);
            if is_lower && has_name(row) { Some(row) } else { lowest }
        })
    }

    /// After an error, an index that has no clone is as it was.
    pub fn add(&mut self, name: &str, row: u32) -> Result<()> {
        let (hash, at) = (xxh3_64(name.as_bytes()), self.count);
        if (1..).zip(self.rows_with(hash)).any(|(n, other)| other == row || n == MAX_ROWS_PER_NAME)
        {
            return Ok(());
        }
        // Only these two can be on new pages.
        *self.names.get_mut(at)? = HashedName { hash, row, next: 0 };
        self.buckets.get_mut(at)?;
        self.count += 1;
        if let Some(top_bit) = at.checked_ilog2() {
            let mut moved = std::mem::take(self.buckets.get_mut(at - (1 << top_bit))?);
            while moved > 0 {
                moved = self.link(moved)?;
            }
        }
        self.link(self.count as u32).map(drop)
    }

    fn rows_with(&self, hash: u64) -> impl Iterator<Item = u32> {
        let name = |number: u32| self.names.get_ref(number.checked_sub(1)? as usize);
        let first = name(self.buckets.get(self.bucket_of(hash)));
        let bucket = std::iter::successors(first, move |earlier| name(earlier.next));
        bucket.filter(move |name| name.hash == hash).map(|name| name.row)
    }

    /// Puts a name first in its bucket, and returns the name that followed it until now.
    fn link(&mut self, number: u32) -> Result<u32> {
        let at = number as usize - 1;
        let bucket = self.bucket_of(self.names.get(at).hash);
        let first = std::mem::replace(self.buckets.get_mut(bucket)?, number);
        Ok(std::mem::replace(&mut self.names.get_mut(at)?.next, first))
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
        let mut index = NameIndex::new(&Scratch::new(folder.path(), 0));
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
