//! The vectors of new and edited items. Every search scans them all, so their number is capped.

use std::collections::BTreeMap;

use anyhow::Result;
use nextup_index::kernel::Kernel;
use nextup_index::{Hit, Index, RowFilter, Top};

use crate::store::{Array, Scratch};

const SCANNED_BYTES: usize = 8 << 20;
const MAX_VECTORS: usize = 8192;

pub struct FreshVectors {
    dim: usize,
    vectors: Array<f32>,
    slots: BTreeMap<u32, Slot>,
    free: Vec<u32>,
}

struct Slot {
    at: u32,
    filled: bool,
}

impl FreshVectors {
    pub fn new(scratch: &Scratch, dim: usize) -> Result<Self> {
        let capacity = (SCANNED_BYTES / (dim * 4)).min(MAX_VECTORS);
        let vectors = scratch.array(capacity * dim)?;
        Ok(Self {
            dim,
            vectors,
            slots: BTreeMap::new(),
            free: (0..capacity as u32).rev().collect(),
        })
    }

    /// Keeps room for the row's vector. False if there is none left.
    pub fn reserve(&mut self, row: u32) -> bool {
        if !self.slots.contains_key(&row) {
            self.slots.extend(self.free.pop().map(|at| (row, Slot { at, filled: false })));
        }
        self.slots.contains_key(&row)
    }

    pub fn release(&mut self, row: u32) {
        self.free.extend(self.slots.remove(&row).map(|slot| slot.at));
    }

    pub fn fill(&mut self, row: u32, vector: &[f32]) {
        if let Some(slot) = self.slots.get_mut(&row) {
            self.vectors[slot.at as usize * self.dim..][..self.dim].copy_from_slice(vector);
            slot.filled = true;
        }
    }

    pub fn vector(&self, row: u32) -> Option<&[f32]> {
        self.slots.get(&row).and_then(|slot| self.vector_at(slot))
    }

    pub fn vectors(&self) -> impl Iterator<Item = (u32, &[f32])> {
        self.slots.iter().filter_map(|(&row, slot)| Some((row, self.vector_at(slot)?)))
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
        for (row, vector) in self.vectors().filter(|&(row, _)| allowed.passes(row)) {
            top.offer(Hit { row, score: kernel.dot(&prepared, vector) });
        }
        Ok(top.into_best_first())
    }

    fn vector_at(&self, slot: &Slot) -> Option<&[f32]> {
        slot.filled.then(|| &self.vectors[slot.at as usize * self.dim..][..self.dim])
    }
}
