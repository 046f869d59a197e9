//! Named reservations against a fixed number of bytes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use parking_lot::Mutex;

use crate::error::{ApiError, api_bail};

#[derive(Clone)]
pub struct Ledger {
    capacity: u64,
    held: Arc<Mutex<BTreeMap<&'static str, u64>>>,
    /// Of those, the bytes that no wait would free.
    standing: Arc<AtomicU64>,
}

/// Gives its bytes back when dropped.
pub struct Reservation {
    ledger: Ledger,
    name: &'static str,
    bytes: u64,
    is_standing: bool,
}

impl Ledger {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, held: Arc::default(), standing: Arc::default() }
    }

    pub fn reserve(&self, name: &'static str, bytes: u64) -> Result<Reservation, ApiError> {
        let mut reservation =
            Reservation { ledger: self.clone(), name, bytes: 0, is_standing: false };
        reservation.grow(bytes)?;
        Ok(reservation)
    }

    /// For what has a limit of its own, and cannot wait. Others are refused until there is room again.
    pub fn reserve_regardless(&self, name: &'static str, bytes: u64) -> Reservation {
        *self.held.lock().entry(name).or_default() += bytes;
        self.standing.fetch_add(bytes, Relaxed);
        Reservation { ledger: self.clone(), name, bytes, is_standing: true }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn held(&self) -> BTreeMap<&'static str, u64> {
        self.held.lock().clone()
    }
}

impl Reservation {
    /// Another under the same name, for memory that is needed for less time.
    pub fn beside(&self, bytes: u64) -> Result<Self, ApiError> {
        self.ledger.reserve(self.name, bytes)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Gives back what it holds beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: u64) {
        let freed = self.bytes.saturating_sub(bytes);
        self.ledger.held.lock().entry(self.name).and_modify(|held| *held -= freed);
        if self.is_standing {
            self.ledger.standing.fetch_sub(freed, Relaxed);
        }
        self.bytes -= freed;
    }

    /// Refuses with `TooLarge` what could never fit, and with `Overloaded` what does not fit now.
    pub fn grow(&mut self, bytes: u64) -> Result<(), ApiError> {
        let (name, capacity) = (self.name, self.ledger.capacity);
        let room = capacity.saturating_sub(self.ledger.standing.load(Relaxed));
        if self.bytes.saturating_add(bytes) > room {
            api_bail!(
                TooLarge,
                "this {name} needs more than the {} that the memory budget leaves for it; make it \
                 smaller, or raise --memory-budget",
                ByteSize(room)
            );
        }
        let mut held = self.ledger.held.lock();
        if held.values().sum::<u64>() + bytes > capacity {
            api_bail!(Overloaded, "the memory for this {name} is in use; try again shortly");
        }
        *held.entry(name).or_default() += bytes;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorCode;

    #[test]
    fn bytes_come_back_when_a_reservation_is_dropped() {
        let ledger = Ledger::new(100);
        let code = |bytes| ledger.reserve("write", bytes).err().map(|api_error| api_error.code);
        let mut first = ledger.reserve("request", 40).unwrap();
        first.grow(30).unwrap();
        assert_eq!((code(30), code(31)), (None, Some(ErrorCode::Overloaded)));
        assert_eq!(first.grow(31).unwrap_err().code, ErrorCode::TooLarge);
        assert_eq!(ledger.held()["request"], 70);
        drop(first);
        assert_eq!((code(100), code(u64::MAX)), (None, Some(ErrorCode::TooLarge)));
        let standing = ledger.reserve_regardless("rate_limits", 10);
        assert_eq!((code(90), code(91)), (None, Some(ErrorCode::TooLarge)));
        drop(standing);
        assert_eq!(code(100), None);
    }
}
