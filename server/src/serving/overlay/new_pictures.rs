//! What has become of each picture that is newer than the generation.

use std::collections::BTreeMap;

use crate::store::RowSet;

/// The overlay has room for no more fresh vectors than this.
const MOST_NEW_PICTURES: usize = 8192;

#[derive(Default)]
pub struct NewPictures {
    /// By row, the picture's key and its state.
    known: BTreeMap<u32, (u128, State)>,
    pub pending_count: i64,
    /// The rows whose pictures only a job will encode.
    waiting: RowSet,
    pub waiting_count: i64,
}

#[derive(Clone, Copy)]
enum State {
    /// Since this revision.
    Pending(i64),
    /// It has its vector, or has failed.
    Settled,
}

impl NewPictures {
    pub fn has(&self, row: u32, key: u128) -> bool {
        self.known.get(&row).is_some_and(|&(known, _)| known == key)
    }

    pub fn is_pending(&self, row: u32, key: u128) -> bool {
        matches!(self.known.get(&row), Some(&(known, State::Pending(_))) if known == key)
    }

    /// Rows and their keys, the latest first: a single write should not wait behind an import.
    pub fn pending(&self) -> Vec<(u32, u128)> {
        let pending = self.known.iter().filter_map(|(&row, &(key, state))| match state {
            State::Pending(revision) => Some((revision, row, key)),
            State::Settled => None,
        });
        let mut pending = Vec::from_iter(pending);
        pending.sort_unstable();
        pending.into_iter().rev().map(|(_, row, key)| (row, key)).collect()
    }

    pub fn add(&mut self, row: u32, key: u128, revision: i64) {
        self.forget(row);
        if self.known.len() >= MOST_NEW_PICTURES {
            return self.leave_to_job(row);
        }
        self.known.insert(row, (key, State::Pending(revision)));
        self.pending_count += 1;
    }

    pub fn settle(&mut self, row: u32, key: u128) {
        self.forget(row);
        self.known.insert(row, (key, State::Settled));
    }

    pub fn leave_to_job(&mut self, row: u32) {
        self.forget(row);
        self.waiting.insert(row);
        self.waiting_count += 1;
    }

    pub fn forget(&mut self, row: u32) {
        if let Some((_, State::Pending(_))) = self.known.remove(&row) {
            self.pending_count -= 1;
        }
        if self.waiting.contains(row) {
            self.waiting.remove(row);
            self.waiting_count -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_counts_once_and_those_past_the_cap_wait_for_a_job() {
        let (mut pictures, most) = (NewPictures::default(), MOST_NEW_PICTURES as i64);
        (0..most + 2).for_each(|row| pictures.add(row as u32, 7, row));
        let counts = |pictures: &NewPictures| (pictures.pending_count, pictures.waiting_count);
        assert_eq!(counts(&pictures), (most, 2));

        pictures.add(0, 8, most + 2);
        assert_eq!((pictures.pending()[0], pictures.is_pending(0, 7)), ((0, 8), false));
        pictures.settle(0, 8);
        pictures.leave_to_job(1);
        pictures.forget(most as u32);
        assert_eq!((counts(&pictures), pictures.has(0, 8)), ((most - 2, 2), true));
    }
}
