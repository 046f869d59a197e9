//! Hands out pages of one size from nameless files, and counts the links to each.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use anyhow::Result;
use parking_lot::Mutex;

use crate::store::scratch::{Array, Scratch};

pub const PAGE_ALIGNMENT: usize = 64;
/// Each segment has twice the pages of the one before, until it has so many bytes.
const FIRST_PAGES: usize = 8;
const SEGMENT_BYTES: usize = 4 << 20;

pub struct PagePool {
    scratch: Scratch,
    page_bytes: usize,
    /// They stay mapped for as long as the pool lives. Whoever takes a page holds this lock.
    segments: Mutex<Vec<Array<u8>>>,
    /// A stack, on which readers put pages without a lock.
    free: AtomicPtr<Header>,
}

/// It must not outlive its pool.
#[derive(Clone, Copy)]
pub struct Page {
    pub bytes: NonNull<u8>,
    header: NonNull<Header>,
}

/// They lie together at the start of a segment, so that counting links reads no page from the disk.
struct Header {
    links: AtomicUsize,
    bytes: NonNull<u8>,
    next_free: AtomicPtr<Header>,
}

impl PagePool {
    pub fn new(scratch: &Scratch, page_bytes: usize) -> Self {
        Self {
            scratch: scratch.clone(),
            page_bytes: page_bytes.next_multiple_of(PAGE_ALIGNMENT),
            segments: Mutex::default(),
            free: AtomicPtr::default(),
        }
    }

    /// It has one link, and holds whatever it held before.
    pub fn take(&self) -> Result<Page> {
        let mut segments = self.segments.lock();
        // SAFETY: the stack holds only this pool's headers. With one taker at a time, the top one
        // cannot leave and come back between the reading and the swap.
        let below = |top: *mut Header| Some(unsafe { top.as_ref() }?.next_free.load(Relaxed));
        loop {
            let top = self.free.try_update(Acquire, Acquire, below).ok();
            if let Some(header) = top.and_then(NonNull::new) {
                // SAFETY: as above.
                let Header { links, bytes, .. } = unsafe { header.as_ref() };
                links.store(1, Relaxed);
                return Ok(Page { bytes: *bytes, header });
            }
            self.add_segment(&mut segments)?;
        }
    }

    /// # Safety
    /// The page must be this pool's, and have no link left.
    pub unsafe fn give_back(&self, page: Page) {
        self.free.update(Release, Relaxed, |top| {
            page.header().next_free.store(top, Relaxed);
            page.header.as_ptr()
        });
    }

    /// Those in use, and those that are free.
    #[cfg(test)]
    pub fn pages(&self) -> (usize, usize) {
        let all = (0..self.segments.lock().len()).map(|at| self.pages_of_segment(at));
        // SAFETY: the stack holds only this pool's headers.
        let header = |pointer: *mut Header| unsafe { pointer.as_ref() };
        let top = header(self.free.load(Acquire));
        let free =
            std::iter::successors(top, |above| header(above.next_free.load(Relaxed))).count();
        (all.sum::<usize>() - free, free)
    }

    fn add_segment(&self, segments: &mut Vec<Array<u8>>) -> Result<()> {
        let pages = self.pages_of_segment(segments.len());
        let first_page = (pages * size_of::<Header>()).next_multiple_of(PAGE_ALIGNMENT);
        let mut segment = self.scratch.array::<u8>(first_page + pages * self.page_bytes)?;
        let start = NonNull::from(&mut *segment).cast::<u8>();
        segments.push(segment);
        for at in (0..pages).rev() {
            // SAFETY: both lie within the new mapping, which is aligned, and which is from now on
            // reached only through these pointers.
            unsafe {
                let header = start.cast::<Header>().add(at);
                let bytes = start.add(first_page + at * self.page_bytes);
                header.write(Header { links: 0.into(), bytes, next_free: AtomicPtr::default() });
                self.give_back(Page { bytes, header });
            }
        }
        Ok(())
    }

    fn pages_of_segment(&self, number: usize) -> usize {
        (FIRST_PAGES << number.min(16)).min(SEGMENT_BYTES.div_ceil(self.page_bytes))
    }
}

/// The orderings are those of `Arc`.
impl Page {
    pub fn link(self) {
        self.header().links.fetch_add(1, Relaxed);
    }

    /// Whether that was the last link.
    pub fn unlink(self) -> bool {
        self.header().links.fetch_sub(1, AcqRel) == 1
    }

    pub fn is_shared(self) -> bool {
        self.header().links.load(Acquire) > 1
    }

    fn header(&self) -> &Header {
        // SAFETY: only `pages.rs` has pages, and only beside the pool that keeps them mapped.
        unsafe { self.header.as_ref() }
    }
}
