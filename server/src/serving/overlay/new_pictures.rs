//! What has become of each picture that is newer than the generation.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use crate::store::{PagedBits, RowMap, Scratch};

/// The overlay has room for no more fresh vectors than this.
const MOST_NEW_PICTURES: usize = 8192;

#[derive(Clone)]
pub struct NewPictures {
    pending: RowMap<Pending>,
    /// The keys of those that have their vectors, or have failed.
    settled: RowMap<u128>,
    /// The rows whose pictures only a job will encode.
    waiting: PagedBits,
    pub waiting_count: i64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Pending {
    key: u128,
    since_revision: i64,
}

impl NewPictures {
    pub fn new(scratch: &Scratch) -> Self {
        Self {
            pending: RowMap::new(scratch),
            settled: RowMap::new(scratch),
            waiting: PagedBits::new(scratch),
            waiting_count: 0,
        }
    }

    pub fn pending_count(&self) -> i64 {
        self.pending.len() as i64
    }

    pub fn has(&self, row: u32, key: u128) -> bool {
        self.is_pending(row, key) || self.settled.get(row) == Some(&key)
    }

    pub fn is_pending(&self, row: u32, key: u128) -> bool {
        self.pending.get(row).map(|pending| pending.key) == Some(key)
    }

    /// Rows and their keys, the latest first: a single write should not wait behind an import.
    pub fn pending(&self) -> Vec<(u32, u128)> {
        let pending = self.pending.iter().map(|(row, one)| (one.since_revision, row, one.key));
        let mut pending = Vec::from_iter(pending);
        pending.sort_unstable();
        pending.into_iter().rev().map(|(_, row, key)| (row, key)).collect()
    }

    pub fn add(&mut self, row: u32, key: u128, revision: i64) -> Result<()> {
        self.forget(row)?;
        if self.pending.len() + self.settled.len() >= MOST_NEW_PICTURES {
            return self.leave_to_job(row);
        }
        self.pending.insert(row, Pending { key, since_revision: revision })
    }

    pub fn settle(&mut self, row: u32, key: u128) -> Result<()> {
        self.forget(row)?;
        self.settled.insert(row, key)
    }

    pub fn leave_to_job(&mut self, row: u32) -> Result<()> {
        self.forget(row)?;
        self.waiting_count += 1;
        self.waiting.set(row, true)
    }

    pub fn forget(&mut self, row: u32) -> Result<()> {
        self.pending.remove(row)?;
        self.settled.remove(row)?;
        self.waiting_count -= i64::from(self.waiting.contains(row));
        self.waiting.set(row, false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_counts_once_and_those_past_the_cap_wait_for_a_job() {
        let (folder, most) = (tempfile::tempdir().unwrap(), MOST_NEW_PICTURES as i64);
        let mut pictures = NewPictures::new(&Scratch::new(folder.path(), 0));
        (0..most + 2).for_each(|row| pictures.add(row as u32, 7, row).unwrap());
        let counts = |pictures: &NewPictures| (pictures.pending_count(), pictures.waiting_count);
        assert_eq!(counts(&pictures), (most, 2));

        pictures.add(0, 8, most + 2).unwrap();
        assert_eq!((pictures.pending()[0], pictures.is_pending(0, 7)), ((0, 8), false));
        pictures.settle(0, 8).unwrap();
        pictures.leave_to_job(1).unwrap();
        pictures.forget(most as u32).unwrap();
        assert_eq!((counts(&pictures), pictures.has(0, 8)), ((most - 2, 2), true));
    }
}
