//! Every attribute as a sorted column: its cells in order, and beside each the row that has it.

use std::hash::Hash;
use std::mem::discriminant;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::Mapped;
use rayon::slice::ParallelSliceMut;
use xxhash_rust::xxh3::Xxh3Default;

use crate::catalog::Item;
use crate::filter::{Cell, Column, Filter, cells_of};
use crate::store::{ArrayWriter, RowSet};

pub const BYTES_PER_VALUE: u64 = size_of::<CellRow>() as u64;
const CELLS: &str = "cells.u128";
const ROWS: &str = "cell_rows.u32";
const UNSORTED: &str = "unsorted";

pub struct Columns {
    cells: Mapped<Cell>,
    rows: Mapped<u32>,
    row_count: u32,
}

impl Columns {
    pub fn open(folder: &Path, row_count: u32) -> Result<Self> {
        let cells = Mapped::<Cell>::open_any_length(&folder.join(CELLS))?;
        Ok(Self { rows: Mapped::open(&folder.join(ROWS), cells.len())?, cells, row_count })
    }

    pub fn has(&self, attribute: &str) -> bool {
        !self.rows_within(&Column::named(attribute).all()).is_empty()
    }

    /// It takes two binary searches a range, and a step for each row that is in one.
    pub fn select(&self, filter: &Filter) -> RowSet {
        let every_row = || RowSet::first(self.row_count);
        match filter {
            Filter::All(parts) => parts.iter().fold(every_row(), |set, p| set.and(&self.select(p))),
            Filter::Any(parts) => {
                parts.iter().fold(RowSet::default(), |set, part| set.or(&self.select(part)))
            }
            Filter::Not(part) => {
                let excluded = self.select(part);
                every_row().without(&excluded)
            }
            Filter::Within(ranges) => {
                RowSet::among(self.row_count, ranges.iter().map(|range| self.rows_within(range)))
            }
        }
    }

    /// A hash that is the same for filters that select the same rows in the same way, and how many
    /// steps that takes.
    pub fn fingerprint(&self, filter: &Filter) -> (u128, usize) {
        let mut hasher = Xxh3Default::new();
        let steps = self.describe(filter, &mut hasher);
        (hasher.digest128(), steps)
    }

    fn describe(&self, filter: &Filter, hasher: &mut Xxh3Default) -> usize {
        discriminant(filter).hash(hasher);
        match filter {
            Filter::All(parts) | Filter::Any(parts) => {
                parts.len().hash(hasher);
                parts.iter().map(|part| self.describe(part, hasher)).sum()
            }
            Filter::Not(part) => self.describe(part, hasher),
            Filter::Within(ranges) => {
                ranges.len().hash(hasher);
                let places = ranges.iter().map(|range| self.places_of(range));
                places.inspect(|places| places.hash(hasher)).map(|places| places.len()).sum()
            }
        }
    }

    /// Each distinct cell of the column, in order, with the rows that have it.
    pub fn groups(&self, column: Column) -> impl Iterator<Item = (Cell, &[u32])> {
        let mut start = self.cells.partition_point(|cell| cell < column.all().start());
        std::iter::from_fn(move || {
            let rest = self.cells.get(start..)?;
            let cell = *rest.first().filter(|cell| column.all().contains(cell))?;
            let rows =
                self.rows.get(start..start + rest.partition_point(|&next| next <= cell).max(1))?;
            start += rows.len();
            Some((cell, rows))
        })
    }

    fn rows_within(&self, range: &RangeInclusive<Cell>) -> &[u32] {
        self.rows.get(self.places_of(range)).unwrap_or_default()
    }

    fn places_of(&self, range: &RangeInclusive<Cell>) -> Range<usize> {
        let start = self.cells.partition_point(|cell| cell < range.start());
        start..self.cells.partition_point(|cell| cell <= range.end())
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct CellRow {
    cell: Cell,
    row: u32,
}

pub struct ColumnsWriter {
    entries: ArrayWriter<CellRow>,
    rows: u32,
}

impl ColumnsWriter {
    pub fn create(folder: &Path) -> Result<Self> {
        Ok(Self { entries: ArrayWriter::create(&folder.join(UNSORTED))?, rows: 0 })
    }

    pub fn push(&mut self, item: &Item) -> Result<()> {
        let row = self.rows;
        self.rows += 1;
        cells_of(item).into_iter().try_for_each(|cell| self.entries.push(CellRow { cell, row }))
    }

    pub fn finish(self, folder: &Path) -> Result<()> {
        let mut entries = self.entries.finish()?;
        fs_err::remove_file(folder.join(UNSORTED))?;
        entries.par_sort_unstable_by_key(|entry| (entry.cell, entry.row));
        let mut cells = ArrayWriter::create(&folder.join(CELLS))?;
        let mut rows = ArrayWriter::create(&folder.join(ROWS))?;
        for &CellRow { cell, row } in entries.iter() {
            cells.push(cell)?;
            rows.push(row)?;
        }
        cells.finish()?;
        rows.finish().map(drop)
    }
}
