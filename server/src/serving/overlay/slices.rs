//! Slices of any length, one after the other.

use std::borrow::Cow;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use crate::store::{PagedArray, Scratch};

/// Where a slice lies. The default is an empty one.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    start: u64,
    len: u32,
    capacity: u32,
}

#[derive(Clone)]
pub struct SliceStore<T> {
    elements: PagedArray<T>,
    used: u64,
}

impl<T: Pod> SliceStore<T> {
    pub fn new(scratch: &Scratch) -> Self {
        Self { elements: PagedArray::new(scratch), used: 0 }
    }

    /// It reuses `earlier` if that is large enough, so that repricing day after day takes no more disk.
    pub fn replace(&mut self, earlier: Span, elements: &[T]) -> Result<Span> {
        let mut span = Span { len: elements.len() as u32, ..earlier };
        if span.len > span.capacity {
            (span.start, span.capacity) = (self.used, span.len + span.len / 8);
            self.used += u64::from(span.capacity);
        }
        self.elements.write(span.start as usize, elements)?;
        Ok(span)
    }

    #[inline]
    pub fn read(&self, Span { start, len, .. }: Span) -> Cow<'_, [T]> {
        self.elements.slice(start as usize..start as usize + len as usize)
    }
}

impl SliceStore<u8> {
    pub fn text(&self, span: Span) -> Result<Cow<'_, str>> {
        Ok(match self.read(span) {
            Cow::Borrowed(bytes) => str::from_utf8(bytes)?.into(),
            Cow::Owned(bytes) => String::from_utf8(bytes)?.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_keeps_its_span_until_it_outgrows_it() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = SliceStore::<u8>::new(&Scratch::new(folder.path(), 0));
        let mut write = |earlier, text: &str| store.replace(earlier, text.as_bytes()).unwrap();
        let (first, other) = (write(Span::default(), "price: 9"), write(Span::default(), "x"));
        let (second, long) = (write(first, "price: 10"), write(other, &"€".repeat(5000)));
        assert!(second.start == first.start && long.start > other.start);
        let texts = [second, other, long].map(|span| store.text(span).unwrap());
        assert_eq!(texts, ["price: 10", "x", &"€".repeat(5000)]);
    }
}
