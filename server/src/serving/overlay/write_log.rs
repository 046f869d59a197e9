//! The rows of the latest item writes, for what is derived from the items. All snapshots of an
//! overlay share it, so one can learn which rows a later one has changed.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// They take 0.5 MB of memory, from the first write on.
const KEPT_WRITES: usize = 1 << 16;

/// A ring. Each place has the lap in which it was written, and the row.
#[derive(Default)]
pub struct WriteLog(OnceLock<Box<[AtomicU64]>>);

impl WriteLog {
    /// If the write is then given up, the next one takes its number.
    pub fn record(&self, number: usize, row: u32) {
        let ring = self.0.get_or_init(|| (0..KEPT_WRITES).map(|_| AtomicU64::default()).collect());
        ring[number % KEPT_WRITES].store(lap(number) << u32::BITS | u64::from(row), Relaxed);
    }

    /// Of a write that some snapshot has. `None` if it is no longer kept.
    pub fn row(&self, number: usize) -> Option<u32> {
        let place = self.0.get()?[number % KEPT_WRITES].load(Relaxed);
        (place >> u32::BITS == lap(number)).then_some(place as u32)
    }
}

fn lap(number: usize) -> u64 {
    (number / KEPT_WRITES) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_known_until_the_ring_comes_round_to_it() {
        let log = WriteLog::default();
        (0..KEPT_WRITES + 2).for_each(|number| log.record(number, u32::MAX - number as u32));
        let rows = [1, 2, KEPT_WRITES + 1].map(|number| log.row(number).map(|row| u32::MAX - row));
        assert_eq!(rows, [None, Some(2), Some(KEPT_WRITES as u32 + 1)]);
    }
}
