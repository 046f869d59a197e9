//! The vectors of new and edited items. Every search scans them all, so their number is capped.

use std::ops::Range;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::kernel::Kernel;
use nextup_index::{Hit, Index, RowFilter, Top};

use crate::store::{PagedArray, Pages, RowMap, Scratch};

const SCANNED_BYTES: usize = 8 << 20;
const MAX_VECTORS: usize = 8192;
const VECTORS_PER_PAGE: usize = 16;

#[derive(Clone)]
pub struct FreshVectors {
    dim: usize,
    vectors: Pages<f32>,
    slots: RowMap<Slot>,
    /// A stack of the places that have been released.
    free: PagedArray<u32>,
    free_count: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    place: u32,
    /// 1 once it has its vector.
    filled: u32,
}

impl FreshVectors {
    pub fn new(scratch: &Scratch, dim: usize) -> Self {
        Self {
            dim,
            vectors: Pages::new(scratch, VECTORS_PER_PAGE * dim),
            slots: RowMap::new(scratch),
            free: PagedArray::new(scratch),
            free_count: 0,
        }
    }

    /// Keeps a place for the row's vector. False if there is none left.
    pub fn reserve(&mut self, row: u32) -> Result<bool> {
        let capacity = (SCANNED_BYTES / (self.dim * size_of::<f32>())).min(MAX_VECTORS);
        if !self.slots.contains(row) && self.slots.len() < capacity {
            let released = self.free_count.checked_sub(1).map(|top| self.free.get(top));
            self.free_count = self.free_count.saturating_sub(1);
            let place = released.unwrap_or(self.slots.len() as u32);
            self.slots.insert(row, Slot { place, filled: 0 })?;
        }
        Ok(self.slots.contains(row))
    }

    pub fn release(&mut self, row: u32) -> Result<()> {
        if let Some(slot) = self.slots.remove(row)? {
            self.free.set(self.free_count, slot.place)?;
            self.free_count += 1;
        }
        Ok(())
    }

    /// It does nothing for a row that has no place.
    pub fn fill(&mut self, row: u32, vector: &[f32]) -> Result<()> {
        let Some(&slot) = self.slots.get(row) else { return Ok(()) };
        let (page, within) = self.location(slot);
        self.vectors.get_mut(page)?[within].copy_from_slice(vector);
        self.slots.insert(row, Slot { filled: 1, ..slot })
    }

    pub fn vector(&self, row: u32) -> Option<&[f32]> {
        self.vector_in(*self.slots.get(row)?)
    }

    /// The best `count` of the hits that were `found` in `index`, and of the fresh rows that `allowed` takes.
    pub fn merge(
        &self,
        found: Vec<Hit>,
        index: &Index,
        query: &[f32],
        count: usize,
        allowed: impl RowFilter,
    ) -> Result<Vec<Hit>, nextup_index::Error> {
        if self.slots.is_empty() {
            return Ok(found);
        }
        let mut top = Top::new(count);
        found.into_iter().for_each(|hit| top.offer(hit));
        let (kernel, mut prepared) = (Kernel::best(), vec![0.0; index.dim()]);
        index.metric().prepare(query, &mut prepared)?;
        for (row, &slot) in self.slots.iter().filter(|&(row, _)| allowed.passes(row)) {
            if let Some(vector) = self.vector_in(slot) {
                top.offer(Hit { row, score: kernel.dot(&prepared, vector) });
            }
        }
        Ok(top.into_best_first())
    }

    fn vector_in(&self, slot: Slot) -> Option<&[f32]> {
        let (page, within) = self.location(slot);
        self.vectors.get(page).filter(|_| slot.filled == 1)?.get(within)
    }

    fn location(&self, slot: Slot) -> (usize, Range<usize>) {
        let start = slot.place as usize % VECTORS_PER_PAGE * self.dim;
        (slot.place as usize / VECTORS_PER_PAGE, start..start + self.dim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_place_goes_to_the_next_row_and_a_clone_keeps_the_earlier_vector() {
        let (folder, dim) = (tempfile::tempdir().unwrap(), SCANNED_BYTES / 4 / 20);
        let mut fresh = FreshVectors::new(&Scratch::new(folder.path(), 0), dim);
        let put = |fresh: &mut FreshVectors, row: u32| {
            let fits = fresh.reserve(row).unwrap();
            assert!(fresh.vector(row).is_none());
            fresh.fill(row, &vec![row as f32; dim]).unwrap();
            fits
        };
        assert!((0..20).all(|row| put(&mut fresh, row)) && !put(&mut fresh, 20));
        let earlier = fresh.clone();
        [0, 17].iter().for_each(|&row| fresh.release(row).unwrap());
        assert_eq!([20, 21, 22].map(|row| put(&mut fresh, row)), [true, true, false]);

        let rows = |fresh: &FreshVectors| {
            Vec::from_iter((0..23).filter_map(|row| Some(fresh.vector(row)?[dim - 1] as u32)))
        };
        assert_eq!(rows(&earlier), Vec::from_iter(0..20));
        assert_eq!(rows(&fresh), Vec::from_iter((1..22).filter(|&row| row != 17)));
    }
}
