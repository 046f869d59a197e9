//! Chains the rows that have the same vector. Only the first of each chain is a node of the graph:
//! left in it, copies would fill each other's edges and every beam.

use xxhash_rust::xxh3::xxh3_64;

use super::row_list::collect_rows;
use super::writer::IndexWriter;
use crate::mapped::MappedMut;
use crate::{NO_ROW, Result, files, row_table};

pub struct DistinctRows<'a> {
    writer: &'a IndexWriter,
    by_vector: MappedMut<u32>,
    /// The first row of each chain.
    pub rows: MappedMut<u32>,
}

impl<'a> DistinctRows<'a> {
    /// Also writes the chains.
    pub fn find(writer: &'a IndexWriter) -> Result<Self> {
        let (folder, rows) = (&writer.folder, writer.rows() as usize);
        let mut duplicates = writer.file(files::DUPLICATES, rows)?.filled(NO_ROW);
        let mut by_vector = MappedMut::scratch(folder, row_table::slots_for(rows))?;
        let mut last_of = MappedMut::scratch(folder, rows)?.filled(NO_ROW);
        for row in writer.present() {
            let vector = writer.vector(row);
            let is_same = |other| writer.vector(other) == vector;
            let first = row_table::insert(&mut by_vector, hash(vector), row, is_same);
            let previous = std::mem::replace(&mut last_of[first.unwrap_or(row) as usize], row);
            if previous != NO_ROW {
                duplicates[previous as usize] = row;
            }
        }
        duplicates.finish()?;
        let firsts = || writer.present().filter(|&row| last_of[row as usize] != NO_ROW);
        Ok(Self { writer, by_vector, rows: collect_rows(folder, firsts)? })
    }

    /// The first row that has this very vector.
    pub fn row_with(&self, vector: &[f32]) -> Option<u32> {
        row_table::find(&self.by_vector, hash(vector), |row| self.writer.vector(row) == vector)
    }
}

fn hash(vector: &[f32]) -> u64 {
    xxh3_64(bytemuck::cast_slice(vector))
}
