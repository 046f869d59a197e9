//! The vectors of new and edited items. Every search scans them all, so their number is capped.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use nextup_index::mapped::MappedMut;

const SCANNED_BYTES: usize = 8 << 20;
const MOST_VECTORS: usize = 8192;

pub struct FreshVectors {
    dim: usize,
    vectors: MappedMut<f32>,
    seats: BTreeMap<u32, Slot>,
    free: Vec<u32>,
}

struct Slot {
    at: u32,
    filled: bool,
}

impl FreshVectors {
    pub fn new(folder: &Path, dim: usize) -> Result<Self> {
        let capacity = (SCANNED_BYTES / (dim * 4)).min(MOST_VECTORS);
        let vectors = MappedMut::scratch(folder, capacity * dim)?;
        Ok(Self {
            dim,
            vectors,
            seats: BTreeMap::new(),
            free: (0..capacity as u32).rev().collect(),
        })
    }

    /// Keeps room for the row's vector. False if there is none left.
    pub fn admit(&mut self, row: u32) -> bool {
        if !self.seats.contains_key(&row) {
            self.seats.extend(self.free.pop().map(|at| (row, Slot { at, filled: false })));
        }
        self.seats.contains_key(&row)
    }

    pub fn dismiss(&mut self, row: u32) {
        self.free.extend(self.seats.remove(&row).map(|seat| seat.at));
    }

    pub fn fill(&mut self, row: u32, vector: &[f32]) {
        if let Some(seat) = self.seats.get_mut(&row) {
            self.vectors[seat.at as usize * self.dim..][..self.dim].copy_from_slice(vector);
            seat.filled = true;
        }
    }

    pub fn vector(&self, row: u32) -> Option<&[f32]> {
        self.seats.get(&row).and_then(|seat| self.vector_at(seat))
    }

    pub fn vectors(&self) -> impl Iterator<Item = (u32, &[f32])> {
        self.seats.iter().filter_map(|(&row, seat)| Some((row, self.vector_at(seat)?)))
    }

    fn vector_at(&self, seat: &Slot) -> Option<&[f32]> {
        seat.filled.then(|| &self.vectors[seat.at as usize * self.dim..][..self.dim])
    }
}
