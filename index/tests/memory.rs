//! Counts the heap of a build. It is alone in its binary because the allocator is the process's.

#![cfg(test)]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nextup_index::{BuildOptions, IndexWriter, Metric};
use rand::prelude::*;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

/// What glibc takes for a block: a header, and rounding to 16 bytes.
fn footprint(layout: Layout) -> usize {
    (layout.size() + 8).next_multiple_of(16).max(32)
}

// SAFETY: both calls go to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(footprint(layout), Relaxed) + footprint(layout), Relaxed);
        // SAFETY: the caller's contract is `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.fetch_sub(footprint(layout), Relaxed);
        // SAFETY: the block came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_build_stays_within_the_bytes_allowed_whatever_the_number_of_rows() {
    const ALLOWED: u64 = 16 << 20;
    let mut rng = StdRng::seed_from_u64(1);
    // Random directions fill every edge slot, which is the most that a point can take. The first
    // size is one partition filled to the brim.
    for (rows, several_partitions) in [(6000, false), (18_000, true)] {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = IndexWriter::create(folder.path(), rows, 64, Metric::Cosine).unwrap();
        for row in 0..rows {
            writer.set(row, &[(); 64].map(|()| rng.random_range(-1.0..1.0))).unwrap();
        }
        PEAK.store(0, Relaxed);
        let report = writer.finish(&BuildOptions { memory_bytes: ALLOWED, progress: &|_| true });

        assert_eq!(report.unwrap().partitions > 1, several_partitions);
        let peak = PEAK.load(Relaxed) as u64;
        assert!((ALLOWED / 3..=ALLOWED).contains(&peak), "{rows} rows took {peak} bytes");
    }
}
