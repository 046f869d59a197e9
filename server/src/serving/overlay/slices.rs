//! Slices of any length, in segments that are never copied.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use crate::store::{Array, Scratch};

/// Twice the largest item.
const SEGMENT_BYTES: usize = 2 << 20;

/// Where a slice lies. The default is an empty one.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    segment: u32,
    start: u32,
    len: u32,
    capacity: u32,
}

pub struct SliceStore<T> {
    scratch: Scratch,
    segments: Vec<Array<T>>,
    /// In the last segment.
    used: usize,
}

impl<T: Pod> SliceStore<T> {
    pub fn new(scratch: &Scratch) -> Self {
        Self { scratch: scratch.clone(), segments: Vec::new(), used: 0 }
    }

    /// Room for `len` elements. It reuses `earlier` if that is large enough, so that repricing day
    /// after day takes no more disk.
    pub fn allocate(&mut self, len: usize, earlier: Span) -> Result<Span> {
        if len <= earlier.capacity as usize {
            return Ok(Span { len: len as u32, ..earlier });
        }
        let capacity = len + len / 8;
        if self.segments.last().is_none_or(|last| self.used + capacity > last.len()) {
            self.segments.push(self.scratch.array(capacity.max(SEGMENT_BYTES / size_of::<T>()))?);
            self.used = 0;
        }
        let (segment, start) = (self.segments.len() as u32 - 1, self.used as u32);
        self.used += capacity;
        Ok(Span { segment, start, len: len as u32, capacity: capacity as u32 })
    }

    /// `span` must have been allocated for as many elements.
    pub fn write(&mut self, span: Span, elements: &[T]) {
        if let Some(segment) = self.segments.get_mut(span.segment as usize) {
            segment[span.start as usize..][..elements.len()].copy_from_slice(elements);
        }
    }

    pub fn read(&self, span: Span) -> &[T] {
        let segment = self.segments.get(span.segment as usize);
        segment.map_or(&[], |segment| &segment[span.start as usize..][..span.len as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_is_rewritten_in_place_until_it_outgrows_its_span() {
        let folder = tempfile::tempdir().unwrap();
        let mut arena = SliceStore::<u8>::new(&Scratch::new(folder.path(), 0));
        let mut write = |bytes: &[u8], earlier| {
            let span = arena.allocate(bytes.len(), earlier).unwrap();
            arena.write(span, bytes);
            span
        };
        let (first, other) = (write(b"price: 9", Span::default()), write(b"x", Span::default()));
        let second = write(b"price: 10", first);
        let huge = write(&vec![1; SEGMENT_BYTES + 1], other);
        assert_eq!((second.segment, second.start, huge.segment), (first.segment, first.start, 1));
        assert_eq!((arena.read(second), arena.read(other)), (&b"price: 10"[..], &b"x"[..]));
        assert_eq!(arena.read(huge).len(), SEGMENT_BYTES + 1);
    }
}
