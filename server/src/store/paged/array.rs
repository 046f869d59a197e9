//! An array without an end. It holds zeros at first, and only the pages that were written take room.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;
use bytemuck::{Pod, bytes_of};

use super::pages::Pages;
use crate::store::scratch::Scratch;

const PAGE_BYTES: usize = 4096;

#[derive(Clone)]
pub struct PagedArray<T>(Pages<T>);

impl<T: Pod> PagedArray<T> {
    const PAGE_LEN: usize =
        if size_of::<T>() < PAGE_BYTES { PAGE_BYTES / size_of::<T>() } else { 1 };

    pub fn new(scratch: &Scratch) -> Self {
        Self(Pages::new(scratch, Self::PAGE_LEN))
    }

    #[inline]
    pub fn get(&self, at: usize) -> T {
        self.get_ref(at).copied().unwrap_or_else(T::zeroed)
    }

    /// `None` if nothing on its page has been written.
    #[inline]
    pub fn get_ref(&self, at: usize) -> Option<&T> {
        self.0.get(at / Self::PAGE_LEN)?.get(at % Self::PAGE_LEN)
    }

    pub fn get_mut(&mut self, at: usize) -> Result<&mut T> {
        Ok(&mut self.0.get_mut(at / Self::PAGE_LEN)?[at % Self::PAGE_LEN])
    }

    /// It copies no page for a value that is there already.
    pub fn set(&mut self, at: usize, value: T) -> Result<()> {
        if bytes_of(&self.get(at)) != bytes_of(&value) {
            *self.get_mut(at)? = value;
        }
        Ok(())
    }

    /// It is copied only if it lies on several pages.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Cow<'_, [T]> {
        let start = range.start % Self::PAGE_LEN;
        let page = self.0.get(range.start / Self::PAGE_LEN);
        match page.and_then(|page| page.get(start..start + range.len())) {
            Some(slice) => Cow::Borrowed(slice),
            None => {
                let mut copy = vec![T::zeroed(); range.len()];
                for (at, part) in self.parts(range.clone()) {
                    copy[at - range.start..][..part.len()].copy_from_slice(part);
                }
                Cow::Owned(copy)
            }
        }
    }

    pub fn write(&mut self, start: usize, elements: &[T]) -> Result<()> {
        for (number, within) in Self::pages_of(start..start + elements.len()) {
            let part = &elements[number * Self::PAGE_LEN + within.start - start..][..within.len()];
            self.0.get_mut(number)?[within].copy_from_slice(part);
        }
        Ok(())
    }

    /// What the written pages have of the range, each part with the index at which it starts.
    pub fn parts(&self, range: Range<usize>) -> impl Iterator<Item = (usize, &[T])> {
        Self::pages_of(range).filter_map(|(number, within)| {
            Some((number * Self::PAGE_LEN + within.start, &self.0.get(number)?[within]))
        })
    }

    fn pages_of(Range { start, end }: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        (start / Self::PAGE_LEN..end.div_ceil(Self::PAGE_LEN)).map(move |number| {
            let first = number * Self::PAGE_LEN;
            (number, start.saturating_sub(first)..Self::PAGE_LEN.min(end - first))
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn slices_read_and_write_as_a_vector_does_wherever_pages_end() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
        let mut array = PagedArray::<[u8; 1024]>::new(&Scratch::new(folder.path(), 0));
        let mut expected = vec![[0; 1024]; 110];
        for step in 1..=200 {
            let [written, read] = [(); 2].map(|()| {
                let start = rng.random_range(0..100);
                start..start + rng.random_range(0..10)
            });
            expected[written.clone()].fill([step; 1024]);
            array.write(written.start, &expected[written]).unwrap();
            assert!(array.get(read.start) == expected[read.start]);
            assert!(*array.slice(read.clone()) == expected[read]);
        }
    }
}
