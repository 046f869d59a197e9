//! The changes to a generation's further vector spaces.

use anyhow::Result;
use nextup_index::{Effort, Hit, Index, RowFilter};

use super::fresh::FreshVectors;
use crate::generation::Space;
use crate::store::{PagedBits, RowSet, Scratch};

#[derive(Clone)]
pub struct SpaceChanges {
    /// The rows whose vector in the generation is replaced by a fresh one, or by none.
    superseded: PagedBits,
    fresh: FreshVectors,
}

/// One space as it stands now.
#[derive(Clone, Copy)]
pub struct SpaceView<'a> {
    pub(super) built: &'a Space,
    pub(super) changes: &'a SpaceChanges,
}

/// What a row has in a space.
#[derive(Clone, Copy)]
pub enum SpaceVector<'a> {
    /// What the generation has for it, which for a new item is nothing.
    AsBuilt,
    Absent,
    Fresh(&'a [f32]),
}

impl SpaceChanges {
    pub fn new(scratch: &Scratch, index: &Index) -> Self {
        Self { superseded: PagedBits::new(scratch), fresh: FreshVectors::new(scratch, index.dim()) }
    }

    pub fn remove(&mut self, row: u32) -> Result<()> {
        self.superseded.set(row, true)?;
        self.fresh.release(row)
    }

    /// False if a fresh vector is unusable or finds no place. The row then has none.
    pub fn set(&mut self, index: &Index, row: u32, vector: SpaceVector) -> Result<bool> {
        self.superseded.set(row, !matches!(vector, SpaceVector::AsBuilt))?;
        self.fresh.release(row)?;
        let SpaceVector::Fresh(vector) = vector else { return Ok(true) };
        let mut prepared = vec![0.0; index.dim()];
        let fits =
            index.metric().prepare(vector, &mut prepared).is_ok() && self.fresh.reserve(row)?;
        self.fresh.fill(row, &prepared)?;
        Ok(fits)
    }
}

impl<'a> SpaceView<'a> {
    pub fn index(self) -> &'a Index {
        &self.built.index
    }

    /// Under cosine its length is 1.
    pub fn vector(self, row: u32) -> Option<&'a [f32]> {
        if self.is_current(row) { self.index().vector(row) } else { self.changes.fresh.vector(row) }
    }

    /// The `count` rows of `eligible` that are nearest to `query`, the nearest first.
    pub fn nearest(
        self,
        query: &[f32],
        count: usize,
        eligible: &RowSet,
        is_exact: bool,
    ) -> Result<Vec<Hit>, nextup_index::Error> {
        let effort = if is_exact { Effort::Exact } else { Effort::Auto(self.built.beam) };
        self.search(query, count, effort, eligible)
    }

    /// The same among the rows that `allowed` takes, which should be most.
    pub fn neighbors(
        self,
        query: &[f32],
        count: usize,
        allowed: impl Fn(u32) -> bool,
    ) -> Result<Vec<Hit>, nextup_index::Error> {
        self.search(query, count, Effort::Auto(self.built.beam), &allowed)
    }

    fn search(
        self,
        query: &[f32],
        count: usize,
        effort: Effort,
        allowed: impl RowFilter + Copy,
    ) -> Result<Vec<Hit>, nextup_index::Error> {
        let (index, current) = (self.index(), allowed.and_mostly(|row| self.is_current(row)));
        let found = index.search(query, count, effort, current)?;
        self.changes.fresh.merge(found, index, query, count, allowed)
    }

    fn is_current(self, row: u32) -> bool {
        !self.changes.superseded.contains(row)
    }
}
