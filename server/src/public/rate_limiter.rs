//! A rate for each of any number of keys, in fixed memory.
//!
//! It is the generic cell rate algorithm: a key has the time at which all that it has used is paid
//! off. A new key takes the place of the one in its set that owes least, so the heavy users stay.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZero;
use std::time::Duration;

use parking_lot::Mutex;

const WAYS: usize = 8;

#[derive(Clone, Copy, Default)]
struct Entry {
    hash: u64,
    /// In nanoseconds of the caller's clock.
    paid_at: u64,
}

pub struct RateLimiter {
    sets: Mutex<Vec<[Entry; WAYS]>>,
    /// It is random, so that nobody can choose keys that share a set.
    hasher: RandomState,
    /// In nanoseconds, as is `period`.
    unit_cost: u64,
    period: u64,
}

impl RateLimiter {
    /// Each key may use `units` at once, and gets them back evenly over `period`.
    pub fn new(units: NonZero<u32>, period: Duration, bytes: u64) -> Self {
        let sets = (bytes as usize / size_of::<[Entry; WAYS]>()).max(1);
        let period = period.as_nanos() as u64;
        Self {
            sets: Mutex::new(vec![Default::default(); sets]),
            hasher: RandomState::new(),
            unit_cost: period / u64::from(units.get()),
            period,
        }
    }

    /// A key that has one unit left may take more and owe them, so that no call is too large ever
    /// to pass. The error says how long to wait.
    pub fn take(&self, key: impl Hash, units: usize, now: Duration) -> Result<(), Duration> {
        let (hash, now) = (self.hasher.hash_one(key), now.as_nanos() as u64);
        let sets = &mut *self.sets.lock();
        let at = hash as usize % sets.len();
        let others_last = |entry: &&mut Entry| (entry.hash != hash, entry.paid_at);
        let Some(entry) = sets[at].iter_mut().min_by_key(others_last) else { return Ok(()) };
        let paid_at = if entry.hash == hash { entry.paid_at.max(now) } else { now };
        let wait = (paid_at + self.unit_cost).saturating_sub(now + self.period);
        if wait > 0 {
            return Err(Duration::from_nanos(wait));
        }
        *entry = Entry { hash, paid_at: paid_at + self.unit_cost * units as u64 };
        Ok(())
    }

    /// Adds to what a key has just taken.
    pub fn add(&self, key: impl Hash, units: usize) {
        let (hash, sets) = (self.hasher.hash_one(key), &mut *self.sets.lock());
        let at = hash as usize % sets.len();
        for entry in sets[at].iter_mut().filter(|entry| entry.hash == hash) {
            entry.paid_at += self.unit_cost * units as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn sixty_a_minute(bytes: u64) -> RateLimiter {
        RateLimiter::new(NonZero::new(60).unwrap(), 60 * SECOND, bytes)
    }

    #[test]
    fn a_key_gets_a_burst_and_then_its_rate_and_is_told_how_long_to_wait() {
        let limiter = sixty_a_minute(1024);
        let passed = |now| (0..100).filter(|_| limiter.take("ann", 1, now).is_ok()).count();
        assert_eq!([0, 0, 10, 1000].map(|seconds| passed(seconds * SECOND)), [60, 0, 10, 60]);
        assert_eq!(limiter.take("ann", 1, 1000 * SECOND), Err(SECOND));
        assert_eq!(limiter.take("bob", 1, 1000 * SECOND), Ok(()));
    }

    #[test]
    fn a_call_larger_than_the_burst_passes_and_is_paid_off() {
        let limiter = sixty_a_minute(1024);
        assert_eq!(limiter.take("ann", 100, Duration::ZERO), Ok(()));
        assert_eq!(limiter.take("ann", 1, Duration::ZERO), Err(41 * SECOND));
        assert_eq!(limiter.take("ann", 1, 41 * SECOND), Ok(()));
    }

    #[test]
    fn a_flood_of_new_keys_is_served_and_frees_no_heavy_user() {
        let limiter = sixty_a_minute(256);
        limiter.take(0, 60, SECOND).unwrap();
        assert!((1..10_000).all(|key| limiter.take(key, 1, SECOND).is_ok()));
        assert!(limiter.take(0, 1, SECOND).is_err());
    }
}
