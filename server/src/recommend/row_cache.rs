//! What a filter or a placement's rules come to in rows is the same for many requests, so it is
//! kept for a while. An entry holds its bytes of the memory for requests.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use crate::budget::Reservation;

/// This is also how old `now` may be in a rule's filter.
const LIFETIME: Duration = Duration::from_secs(1);
/// A value that does not depend on the time stays for so long after its last use.
const MOST_IDLE: Duration = Duration::from_secs(10);
/// They are searched one by one.
const MOST_ENTRIES: usize = 256;

/// It must name all that the value depends on, the overlay too.
pub type Key = [u64; 3];

pub struct RowCache {
    most_bytes: u64,
    /// The one that was used last is last.
    entries: Mutex<Vec<Entry>>,
    /// The latest keys that were asked for once, and not kept.
    missed: Mutex<VecDeque<Key>>,
}

pub struct Cached<T> {
    pub value: T,
    _memory: Reservation,
}

struct Entry {
    key: Key,
    expires_at: Instant,
    is_timeless: bool,
    bytes: u64,
    cached: Arc<dyn Any + Send + Sync>,
}

impl RowCache {
    pub fn new(most_bytes: u64) -> Self {
        Self { most_bytes, entries: Mutex::default(), missed: Mutex::default() }
    }

    /// `make` reserves the memory for the value. With no key, nothing is kept.
    pub fn get_or<T: Send + Sync + 'static>(
        &self,
        key: Option<Key>,
        make: impl FnOnce() -> Result<(T, Reservation)>,
    ) -> Result<Arc<Cached<T>>> {
        if let Some(cached) = key.and_then(|key| self.find(key)) {
            return Ok(cached);
        }
        let (expires_at, (value, memory)) = (Instant::now() + LIFETIME, make()?);
        let (bytes, cached) = (memory.bytes(), Arc::new(Cached { value, _memory: memory }));
        if let Some(key) = key {
            self.keep(Entry { key, expires_at, is_timeless: false, bytes, cached: cached.clone() });
        }
        Ok(cached)
    }

    /// Of a value that was offered.
    pub fn copy<T: Clone + Send + Sync + 'static>(&self, key: Key) -> Option<T> {
        self.find::<T>(key).map(|cached| cached.value.clone())
    }

    /// For a value that does not depend on the time. It is kept from the second time that its key
    /// is offered, so that values which never recur push out none that do.
    pub fn offer<T: Clone + Send + Sync + 'static>(
        &self,
        key: Key,
        value: &T,
        reserve: impl FnOnce() -> Option<Reservation>,
    ) {
        let recurs = self.find::<T>(key).is_some() || self.was_missed(key);
        if let Some(memory) = recurs.then(reserve).flatten() {
            let (bytes, expires_at) = (memory.bytes(), Instant::now() + MOST_IDLE);
            let cached = Arc::new(Cached { value: value.clone(), _memory: memory });
            self.keep(Entry { key, expires_at, is_timeless: true, bytes, cached });
        }
    }

    /// Gives back the memory of the entries that are too old to be used.
    pub fn expire(&self) {
        let now = Instant::now();
        self.entries.lock().retain(|entry| now < entry.expires_at);
    }

    fn find<T: Send + Sync + 'static>(&self, key: Key) -> Option<Arc<Cached<T>>> {
        let (now, mut entries) = (Instant::now(), self.entries.lock());
        let at = entries.iter().rposition(|entry| entry.key == key && now < entry.expires_at)?;
        entries[at..].rotate_left(1);
        let entry = entries.last_mut()?;
        if entry.is_timeless {
            entry.expires_at = now + MOST_IDLE;
        }
        entry.cached.clone().downcast().ok()
    }

    fn was_missed(&self, key: Key) -> bool {
        let mut missed = self.missed.lock();
        let recurs = missed.contains(&key);
        if !recurs {
            missed.truncate(MOST_ENTRIES - 1);
            missed.push_front(key);
        }
        recurs
    }

    fn keep(&self, entry: Entry) {
        self.expire();
        let mut entries = self.entries.lock();
        entries.retain(|earlier| earlier.key != entry.key);
        entries.extend((entry.bytes <= self.most_bytes).then_some(entry));
        while entries.len() > MOST_ENTRIES
            || entries.iter().map(|entry| entry.bytes).sum::<u64>() > self.most_bytes
        {
            entries.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Ledger;

    #[test]
    fn only_what_recurs_is_kept_and_the_least_recently_used_goes_first() {
        let (cache, ledger) = (RowCache::new(20), Ledger::new(100));
        let is_made = |key: u64| {
            let is_made = cache.copy::<()>([key; 3]).is_none();
            cache.offer([key; 3], &(), || ledger.reserve("request", 10).ok());
            is_made
        };
        assert_eq!(
            [1, 1, 1, 2, 2, 3, 4, 5].map(is_made),
            [true, true, false, true, true, true, true, true]
        );
        assert_eq!([2, 1, 3, 1, 3, 2].map(is_made), [false, false, true, false, false, true]);
        assert_eq!(ledger.held()["request"], 20);
    }
}
