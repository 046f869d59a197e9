//! A read-write lock whose writer does not make readers queue behind a slow reader.
//!
//! In a fair lock, every new reader waits for a waiting writer, and so for the slowest reader. This
//! writer shuts readers out only for a moment. If that is not enough, it lets them in again, waits
//! for the readers that it found to end, and tries once more. Readers that expect to be slow wait
//! for it, so the second try meets only quick ones.

use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// It doubles with each try, so that readers who are slow unexpectedly cannot starve the writer.
const FIRST_TRY: Duration = Duration::from_millis(2);

pub struct PatientLock<T> {
    value: RwLock<T>,
    /// A reader also holds the one that was current when it came.
    epochs: [RwLock<()>; 2],
    epoch: AtomicUsize,
    writing: Mutex<()>,
}

pub struct ReadGuard<'a, T> {
    value: RwLockReadGuard<'a, T>,
    _epoch: RwLockReadGuard<'a, ()>,
}

impl<T> PatientLock<T> {
    pub fn new(value: T) -> Self {
        let (epochs, epoch, writing) = Default::default();
        Self { value: RwLock::new(value), epochs, epoch, writing }
    }

    pub fn read(&self) -> ReadGuard<'_, T> {
        // A recursive read passes a writer that waits.
        let _epoch = self.epochs[self.epoch.load(SeqCst)].read_recursive();
        ReadGuard { value: self.value.read(), _epoch }
    }

    pub fn read_slowly(&self) -> ReadGuard<'_, T> {
        let _no_writer = self.writing.lock();
        self.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        let (_only_writer, mut patience) = (self.writing.lock(), FIRST_TRY);
        loop {
            if let Some(guard) = self.value.try_write_for(patience) {
                return guard;
            }
            drop(self.epochs[self.epoch.fetch_xor(1, SeqCst)].write());
            patience = patience.saturating_mul(2);
        }
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn readers_pass_a_writer_that_waits_for_a_slow_one() {
        let lock = PatientLock::new(0);
        thread::scope(|scope| {
            let slow = lock.read();
            let writer = scope.spawn(|| *lock.write() = 1);
            while lock.epoch.load(SeqCst) == 0 {
                thread::yield_now();
            }
            assert_eq!(scope.spawn(|| *lock.read()).join().unwrap(), 0);
            drop(slow);
            writer.join().unwrap();
        });
        assert_eq!(*lock.read(), 1);
    }

    #[test]
    fn a_slow_reader_does_not_pass_a_writer() {
        let lock = PatientLock::new(0);
        thread::scope(|scope| {
            let first = lock.read_slowly();
            scope.spawn(|| *lock.write() = 1);
            while lock.epoch.load(SeqCst) == 0 {
                thread::yield_now();
            }
            let second = scope.spawn(|| *lock.read_slowly());
            thread::sleep(FIRST_TRY);
            drop(first);
            assert_eq!(second.join().unwrap(), 1);
        });
    }

    #[test]
    fn readers_that_always_overlap_let_a_writer_in() {
        let lock = PatientLock::new(false);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while let guard = lock.read()
                        && !*guard
                    {
                        thread::sleep(5 * FIRST_TRY);
                    }
                });
            }
            thread::sleep(FIRST_TRY);
            *lock.write() = true;
        });
        assert!(*lock.read());
    }
}
