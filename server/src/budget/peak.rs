//! Follows the memory that this process holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::process::held_bytes;

const INTERVAL: Duration = Duration::from_millis(10);

/// The kernel's own high-water mark includes mapped files, so this one is sampled.
#[derive(Clone)]
pub struct PeakMemory(Arc<AtomicU64>);

impl PeakMemory {
    /// Samples until the last clone is dropped.
    pub fn start() -> Self {
        let peak = Arc::new(AtomicU64::new(0));
        let watched = Arc::downgrade(&peak);
        std::thread::spawn(move || {
            while let Some(peak) = watched.upgrade() {
                Self(peak).bytes();
                std::thread::sleep(INTERVAL);
            }
        });
        Self(peak)
    }

    pub fn current_bytes(&self) -> u64 {
        held_bytes(std::process::id()).unwrap_or(0)
    }

    pub fn bytes(&self) -> u64 {
        let now = self.current_bytes();
        self.0.fetch_max(now, Ordering::Relaxed).max(now)
    }
}
