//! Collects the vectors of an index.

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::codes::ABSENT;
use crate::files::{self, Metric};
use crate::mapped::{MappedMut, row_of, row_of_mut};
use crate::{Error, Index, MAX_DIM, Result, Whitening};

/// Takes vectors in any order. A row that gets none is never returned by a search.
pub struct IndexWriter {
    pub(super) folder: PathBuf,
    pub(super) metric: Metric,
    pub(super) dim: usize,
    pub(super) vectors: MappedMut<f32>,
    pub(super) scales: MappedMut<f32>,
}

impl IndexWriter {
    /// Starts an index in `folder`, which must not hold one.
    pub fn create(folder: &Path, rows: u32, dim: usize, metric: Metric) -> Result<Self> {
        if !(1..=MAX_DIM).contains(&dim) {
            return Err(Error::UnsupportedWidth(dim));
        }
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let rows = rows as usize;
        Ok(Self {
            folder: folder.to_owned(),
            metric,
            dim,
            vectors: MappedMut::create(&folder.join(files::VECTORS), rows * dim)?,
            scales: MappedMut::create(&folder.join(files::SCALES), rows)?.filled(ABSENT),
        })
    }

    /// Syncs the vectors, for a later [`IndexWriter::resume`].
    pub fn suspend(self) -> Result<()> {
        self.vectors.finish()?;
        self.scales.finish()
    }

    /// Takes up a suspended index, also if a `finish` has been interrupted since. Its vectors must
    /// not be changed after that.
    pub fn resume(folder: &Path, rows: u32, dim: usize, metric: Metric) -> Result<Self> {
        let vectors = MappedMut::reopen(&folder.join(files::VECTORS), rows as usize * dim)?;
        let scales = MappedMut::reopen(&folder.join(files::SCALES), rows as usize)?;
        Ok(Self { folder: folder.to_owned(), metric, dim, vectors, scales })
    }

    pub fn set(&mut self, row: u32, vector: &[f32]) -> Result<()> {
        let rows = self.rows();
        let scale = self.scales.get_mut(row as usize).ok_or(Error::NoSuchRow { row, rows })?;
        self.metric.prepare(vector, row_of_mut(&mut self.vectors, self.dim, row))?;
        *scale = 0.0;
        Ok(())
    }

    /// Gives the row the very numbers that `from` has in `earlier`, by which
    /// [`IndexWriter::finish_after`] recognises it.
    pub fn copy(&mut self, row: u32, earlier: &Index, from: u32) -> Result<()> {
        let (rows, expected, found) = (self.rows(), self.dim, earlier.dim());
        let vector =
            earlier.vector(from).ok_or(Error::NoSuchRow { row: from, rows: earlier.rows() })?;
        if found != expected {
            return Err(Error::WrongWidth { expected, found });
        }
        *self.scales.get_mut(row as usize).ok_or(Error::NoSuchRow { row, rows })? = 0.0;
        row_of_mut(&mut self.vectors, self.dim, row).copy_from_slice(vector);
        Ok(())
    }

    pub fn has(&self, row: u32) -> bool {
        self.scales.get(row as usize).is_some_and(|&scale| scale != ABSENT)
    }

    pub fn rows_with_vector(&self) -> u32 {
        self.present().count() as u32
    }

    /// Those that are set, in the order of their rows.
    pub fn vectors(&self) -> impl Iterator<Item = &[f32]> {
        self.present().map(|row| self.vector(row))
    }

    /// Transforms every vector in place.
    pub fn whiten(&mut self, whitening: &Whitening) -> Result<()> {
        let rows = self.vectors.par_chunks_mut(self.dim).zip(&*self.scales);
        rows.filter(|&(_, &scale)| scale != ABSENT)
            .try_for_each(|(vector, _)| whitening.apply(vector))
    }

    pub(super) fn rows(&self) -> u32 {
        self.scales.len() as u32
    }

    pub(super) fn present(&self) -> impl Iterator<Item = u32> {
        (0..self.rows()).filter(|&row| self.has(row))
    }

    pub(super) fn vector(&self, row: u32) -> &[f32] {
        row_of(&self.vectors, self.dim, row)
    }

    pub(super) fn file<T: bytemuck::Pod>(&self, name: &str, len: usize) -> Result<MappedMut<T>> {
        let path = self.folder.join(name);
        // An interrupted build may have left one. If it cannot be removed, creating says so.
        _ = fs::remove_file(&path);
        MappedMut::create(&path, len)
    }
}
