//! A value whose readers take snapshots, and whose writers take turns. Neither waits for the other.

use std::sync::Arc;

use anyhow::Result;
use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub struct Versioned<T> {
    current: ArcSwap<T>,
    writing: Mutex<()>,
}

impl<T: Clone> Versioned<T> {
    pub fn new(value: T) -> Self {
        Self { current: ArcSwap::from_pointee(value), writing: Mutex::default() }
    }

    pub fn snapshot(&self) -> Arc<T> {
        self.current.load_full()
    }

    /// Changes a clone, which becomes the current version unless that fails.
    pub fn change(&self, change: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        let _only_writer = self.writing.lock();
        let mut draft = T::clone(&self.current.load());
        change(&mut draft)?;
        self.current.store(Arc::new(draft));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[test]
    fn readers_and_a_writer_pass_each_other_and_a_failed_change_never_shows() {
        let versioned = Versioned::new(0);
        let held = versioned.snapshot();
        for is_done in [false, true] {
            let outcome = versioned.change(|draft| {
                *draft += 1;
                assert_eq!(*versioned.snapshot(), 0);
                ensure!(is_done);
                Ok(())
            });
            assert_eq!(outcome.is_ok(), is_done);
        }
        assert_eq!((*held, *versioned.snapshot()), (0, 1));
    }

    #[test]
    fn no_writer_loses_the_change_of_another() {
        let versioned = Versioned::new(0);
        let add_one = |draft: &mut u32| {
            std::thread::yield_now();
            *draft += 1;
            Ok(())
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..25).for_each(|_| versioned.change(add_one).unwrap()));
            }
        });
        assert_eq!(*versioned.snapshot(), 100);
    }
}
