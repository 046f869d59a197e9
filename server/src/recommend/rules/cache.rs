//! What a placement's rules come to in rows is the same for all its requests, so it is kept for a
//! moment. An entry holds its bytes of the memory for requests.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use crate::budget::Reservation;

/// This is also how old `now` may be in a rule's filter.
const LIFETIME: Duration = Duration::from_secs(1);

/// It must name all that the value depends on, the overlay's version too.
pub type Key = [u64; 3];

pub struct RuleCache {
    most_bytes: u64,
    entries: Mutex<Vec<Entry>>,
}

pub struct Cached<T> {
    pub value: T,
    _memory: Reservation,
}

struct Entry {
    key: Key,
    made_at: Instant,
    bytes: u64,
    cached: Arc<dyn Any + Send + Sync>,
}

impl RuleCache {
    pub fn new(most_bytes: u64) -> Self {
        Self { most_bytes, entries: Mutex::default() }
    }

    /// `make` reserves the memory for the value. With no key, nothing is kept.
    pub fn get_or<T: Send + Sync + 'static>(
        &self,
        key: Option<Key>,
        make: impl FnOnce() -> Result<(T, Reservation)>,
    ) -> Result<Arc<Cached<T>>> {
        let found = |entries: &[Entry]| {
            let fresh = entries
                .iter()
                .filter(|entry| Some(entry.key) == key && entry.made_at.elapsed() < LIFETIME);
            fresh.map(|entry| entry.cached.clone()).find_map(|cached| cached.downcast().ok())
        };
        if let Some(cached) = found(&self.entries.lock()) {
            return Ok(cached);
        }
        let (made_at, (value, memory)) = (Instant::now(), make()?);
        let (bytes, cached) = (memory.bytes(), Arc::new(Cached { value, _memory: memory }));
        if let Some(key) = key.filter(|_| bytes <= self.most_bytes) {
            let mut entries = self.entries.lock();
            entries.push(Entry { key, made_at, bytes, cached: cached.clone() });
            while entries.iter().map(|entry| entry.bytes).sum::<u64>() > self.most_bytes {
                entries.remove(0);
            }
        }
        self.expire();
        Ok(cached)
    }

    /// Gives back the memory of the entries that are too old to be used.
    pub fn expire(&self) {
        self.entries.lock().retain(|entry| entry.made_at.elapsed() < LIFETIME);
    }
}
